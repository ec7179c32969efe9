"""Every plugin, and the cache that lets pods share their filters and scorers."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.engine.framework.extensions import Extension, Filter, Scorer
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.plugins import (
    balance,
    calls,
    declared_features,
    dynamic_resources,
    images,
    network,
    node_affinity,
    pod_affinity,
    ports,
    resources,
    spread,
    taints,
    unschedulable,
    volume_binding,
    volume_limits,
    volume_restrictions,
    volume_zone,
)
from kubenear.engine.scheduling.scoring import LastContenders
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import PluginSchema, Profile, profile_with_all
from kubenear.topology.arrays import read_only

PLUGINS: list[Plugin] = [
    unschedulable.PLUGIN,
    taints.PLUGIN,
    node_affinity.PLUGIN,
    ports.PLUGIN,
    resources.PLUGIN,
    volume_restrictions.PLUGIN,
    volume_limits.PLUGIN,
    volume_binding.PLUGIN,
    volume_zone.PLUGIN,
    spread.PLUGIN,
    pod_affinity.PLUGIN,
    dynamic_resources.PLUGIN,
    declared_features.PLUGIN,
    balance.PLUGIN,
    images.PLUGIN,
    calls.with_calls(network.PLUGIN),
]
"""In kube-scheduler's order, which decides the reason that a node reports."""


def plugin_schemas() -> list[PluginSchema]:
    return [plugin.schema for plugin in PLUGINS]


def default_profile() -> Profile:
    """The profile of a scheduler that has no KubeSchedulerConfiguration."""
    return profile_with_all(plugin_schemas())


def score_phases() -> dict[str, Scoring]:
    """By the name of each plugin that scores."""
    return {plugin.name: plugin.scoring for plugin in PLUGINS if plugin.scoring}


def cache_size(cluster: Cluster) -> int:
    """How many things with an array over the nodes are worth keeping."""
    return min(512, max(64, 2_000_000 // (len(cluster.nodes) + 1)))


class StaticPart(NamedTuple):
    """What the pods with the same static filters and scorers share, whatever their sizes."""

    allowed: Mask
    """The nodes that pass those filters."""
    last_contenders: LastContenders


class _Phases(NamedTuple):
    """The classes of extension that one profile runs, in order, each after the name of its plugin."""

    filters: list[tuple[str, type[Filter], bool]]
    """With whether it tests nodes. At the place of a pre-filter that is its plugin's filter too, it only rejects."""
    scorers: list[tuple[str, type[Scorer], int]]
    """With its weight."""


class Registry:
    """Gives each pod its extensions. It is valid for one epoch of the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.plugins = {plugin.name: plugin for plugin in PLUGINS}
        # Static extensions have a cache of their own, or a run of pods of ever new sizes would push them out.
        self._static: Callable[..., Any] = lru_cache(cache_size(cluster))(self._build)
        self._dynamic: Callable[..., Any] = lru_cache(cache_size(cluster))(self._build)
        self.static_part = lru_cache(cache_size(cluster))(self._static_part)
        self._phases = lru_cache(maxsize=64)(self._phases_of)

    def filters(self, pod: Pod, profile: Profile) -> tuple[list[Filter], PreFilterRejection | None]:
        """The filters that test nodes for this pod, in their order, and the first outright rejection."""
        cluster = self._cluster
        if cluster.unreadable and (unreadable := self._unreadable_kind(pod, profile)):
            return [], unreadable
        filters, rejection = [], None
        for name, extension, tests_nodes in self._phases(profile).filters:
            key = extension.key(pod, cluster, profile)
            if key is not None:
                found = (self._static if extension.static else self._dynamic)(name, extension, key)
                rejection = rejection or found.rejection
                if tests_nodes and not found.rejection:
                    filters.append(found)
        return filters, rejection

    def scorers(self, pod: Pod, profile: Profile) -> list[tuple[Scorer, int]]:
        """Each with its weight."""
        scorers = []
        for name, extension, weight in self._phases(profile).scorers:
            key = extension.key(pod, self._cluster, profile)
            if key is not None:
                scorers.append(((self._static if extension.static else self._dynamic)(name, extension, key), weight))
        return scorers

    def pre_score_fault(self, pod: Pod, profile: Profile) -> PreFilterRejection | None:
        """That of the first plugin which cannot score the pod, among those whose score is switched off."""
        for name in profile.pre_scores_alone:
            scoring = self.plugins[name].scoring
            key = scoring.scorer.key(pod, self._cluster, profile) if scoring and scoring.scorer.static else None
            if scoring and key is not None and (fault := self._static(name, scoring.scorer, key).rejection):
                return cast(PreFilterRejection, fault)
        return None

    def _phases_of(self, profile: Profile) -> _Phases:
        phases = _Phases([], [])
        for name in profile.pre_filters:
            plugin = self.plugins[name]
            if plugin.pre_filter:
                phases.filters.append((name, plugin.pre_filter, plugin.pre_filter is not plugin.filter))
        for name in profile.filters:
            if extension := self.plugins[name].filter:
                phases.filters.append((name, extension, True))
            if later := self.plugins[name].later_filter:
                phases.filters.append((name, later, True))
        for name, weight in profile.weights:
            if scoring := self.plugins[name].scoring:
                phases.scorers.append((name, scoring.scorer, weight))
        return phases

    def _static_part(self, admitted: bool, filters: tuple[Filter, ...], scorers: Hashable) -> StaticPart:
        """No node is allowed unless the pod is `admitted`. The weighted scorers only tell one part from another."""
        allowed = self._cluster.nodes.constant(admitted)
        for each in filters:
            if each.passed is not None:
                allowed &= each.passed
        return StaticPart(read_only(allowed), LastContenders())

    def _unreadable_kind(self, pod: Pod, profile: Profile) -> PreFilterRejection | None:
        for name in (*profile.pre_filters, *profile.filters):
            for kind in self.plugins[name].reads(pod, self._cluster, profile):
                if kind in self._cluster.unreadable:
                    message = f"kubenear may not list {kind} objects, which {name} needs for this pod"
                    return PreFilterRejection(RejectionCode.UNREADABLE_KIND, message, plugin=name)
        return None

    def _build(self, name: str, extension: type[Extension], key: tuple[Hashable, ...]) -> Extension:
        built = extension(self._cluster, *key)
        built.name, built.identity = name, (extension, key)
        if built.rejection:
            built.rejection = replace(built.rejection, plugin=name)
        if built.static:
            built.sync()
        return built
