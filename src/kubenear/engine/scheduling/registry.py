"""Every plugin, and the cache that lets pods share their filters and scorers."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.engine.framework.extensions import NODE_RULES, Extension, Filter, Scorer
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
from kubenear.model.pod import Pod, PodSpec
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

_node_rules = attrgetter(*NODE_RULES)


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


class _Step(Struct, gc=False):
    """One extension that a profile runs."""

    name: str
    """Its plugin's."""
    extension: type[Extension]
    weight: int
    """For a filter, 1 if it tests nodes. A pre-filter that is its plugin's filter too only rejects, and has 0."""
    built: Any = None
    """The extension itself, if it follows from the node rules."""


class _Phases(NamedTuple):
    """In the order in which they run."""

    filters: list[_Step]
    scorers: list[_Step]


class Registry:
    """Gives each pod its extensions. It is valid for one epoch of the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.plugins = {plugin.name: plugin for plugin in PLUGINS}
        # Static extensions have a cache of their own, or a run of pods of ever new sizes would push them out.
        self._static: Callable[..., Any] = lru_cache(cache_size(cluster))(self._build)
        self._dynamic: Callable[..., Any] = lru_cache(cache_size(cluster))(self._build)
        self.static_part = lru_cache(cache_size(cluster))(self._static_part)
        self._phases = lru_cache(cache_size(cluster))(self._phases_of)

    def filters(self, pod: Pod, profile: Profile) -> tuple[list[Filter], PreFilterRejection | None]:
        """The filters that test nodes for this pod, in their order, and the first outright rejection."""
        if self._cluster.unreadable and (unreadable := self._unreadable_kind(pod, profile)):
            return [], unreadable
        filters, rejection = [], None
        for found, tests_nodes in self._extensions(self._phases_for(pod, profile).filters, pod, profile):
            if found.rejection:
                rejection = rejection or found.rejection
            elif tests_nodes:
                filters.append(found)
        return filters, rejection

    def scorers(self, pod: Pod, profile: Profile) -> list[tuple[Scorer, int]]:
        """Each with its weight."""
        return self._extensions(self._phases_for(pod, profile).scorers, pod, profile)

    def pre_score_fault(self, pod: Pod, profile: Profile) -> PreFilterRejection | None:
        """That of the first plugin which cannot score the pod, among those whose score is switched off."""
        phases = [(name, self.plugins[name].scoring) for name in profile.pre_scores_alone]
        steps = [_Step(name, scoring.scorer, 0) for name, scoring in phases if scoring and scoring.scorer.static]
        return next((each.rejection for each, _ in self._extensions(steps, pod, profile) if each.rejection), None)

    def _extensions(self, steps: list[_Step], pod: Pod, profile: Profile) -> list[tuple[Any, int]]:
        """Those that have anything to say about the pod, each with the weight of its step."""
        cluster, found = self._cluster, []
        for step in steps:
            if step.built:
                found.append((step.built, step.weight))
            elif (key := step.extension.key(pod, cluster, profile)) is not None:
                build = self._static if step.extension.static else self._dynamic
                found.append((build(step.name, step.extension, key), step.weight))
        return found

    def _phases_for(self, pod: Pod, profile: Profile) -> _Phases:
        return self._phases(profile, _node_rules(pod.spec), pod.spec.volumes is not None)

    def _phases_of(self, profile: Profile, node_rules: tuple[Any, ...], has_volumes: bool) -> _Phases:
        filters, scorers = [], []
        for name in profile.pre_filters:
            plugin = self.plugins[name]
            if plugin.pre_filter:
                filters.append(_Step(name, plugin.pre_filter, plugin.pre_filter is not plugin.filter))
        for name in profile.filters:
            plugin = self.plugins[name]
            filters += [_Step(name, each, 1) for each in (plugin.filter, plugin.later_filter) if each]
        for name, weight in profile.weights:
            if scoring := self.plugins[name].scoring:
                scorers.append(_Step(name, scoring.scorer, weight))
        pod = Pod("", "", PodSpec(**dict(zip(NODE_RULES, node_rules, strict=True))))
        if not has_volumes:
            filters = [step for step in filters if not step.extension.needs_volumes]
            scorers = [step for step in scorers if not step.extension.needs_volumes]
        return _Phases(self._built_ahead(filters, pod, profile), self._built_ahead(scorers, pod, profile))

    def _built_ahead(self, steps: list[_Step], pod: Pod, profile: Profile) -> list[_Step]:
        """The steps, with each that follows from the pod's node rules either built or left out."""
        for step in steps:
            if step.extension.by_node_rules and (found := self._extensions([step], pod, profile)):
                step.built = found[0][0]
        return [step for step in steps if step.built or not step.extension.by_node_rules]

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
