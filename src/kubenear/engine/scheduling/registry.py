"""Every rule, and the cache that lets pods share them."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from kubenear.engine.framework.plugin import Extension, Filter, Scorer
from kubenear.engine.plugins import (
    balance,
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
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

R = TypeVar("R", bound=Extension)

_PREFILTERS: tuple[type[Filter], ...] = (
    node_affinity.NodeAffinityPreFilter,
    volume_restrictions.VolumeRestrictionsFilter,
    volume_binding.VolumeBindingFilter,
    volume_zone.VolumeZoneFilter,
)
_FILTERS: tuple[type[Filter], ...] = (
    unschedulable.NodeUnschedulableFilter,
    taints.TaintTolerationFilter,
    node_affinity.NodeAffinityFilter,
    ports.NodePortsFilter,
    resources.NodeResourcesFitFilter,
    volume_restrictions.VolumeRestrictionsFilter,
    volume_limits.NodeVolumeLimitsFilter,
    volume_binding.VolumeBindingFilter,
    volume_zone.VolumeZoneFilter,
    spread.PodTopologySpreadFilter,
    pod_affinity.InterPodAffinityFilter,
    network.NetworkTopologyFilter,
)
_SCORERS: tuple[type[Scorer], ...] = (
    taints.TaintTolerationScore,
    node_affinity.NodeAffinityScore,
    resources.NodeResourcesFitScore,
    spread.PodTopologySpreadScore,
    pod_affinity.InterPodAffinityScore,
    balance.BalancedAllocationScore,
    images.ImageLocalityScore,
)
PREFILTERS = {rule.name: rule for rule in _PREFILTERS}
FILTERS = {rule.name: rule for rule in _FILTERS}
SCORERS = {rule.name: rule for rule in _SCORERS}


def cache_size(cluster: Cluster) -> int:
    """How many things with an array over the nodes are worth keeping."""
    return min(512, max(64, 2_000_000 // (len(cluster.nodes) + 1)))


class Registry:
    """Valid for one epoch of the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # Static rules have a cache of their own, or a run of pods of ever new sizes would push them out.
        self._shared: list[Callable[..., Any]] = [lru_cache(cache_size(cluster))(self._build) for _ in range(2)]

    def prefilters(self, pod: Pod, profile: Profile) -> list[Filter]:
        """The rules that can refuse the pod outright, even where their filters are switched off."""
        return [rule for name in profile.prefilters if (rule := self._rule(PREFILTERS[name], pod, profile))]

    def filters(self, pod: Pod, profile: Profile) -> list[Filter]:
        """In the profile's order."""
        return [rule for name in profile.filters if (rule := self._rule(FILTERS[name], pod, profile))]

    def scorers(self, pod: Pod, profile: Profile) -> list[tuple[Scorer, int]]:
        """Each with its weight."""
        return [(rule, weight) for name, weight in profile.weights if (rule := self._rule(SCORERS[name], pod, profile))]

    def _rule(self, kind: type[R], pod: Pod, profile: Profile) -> R | None:
        key = kind.key(pod, self._cluster, profile)
        rule: R | None = None if key is None else self._shared[kind.static](kind, key)
        return rule

    def _build(self, kind: Any, key: tuple[Hashable, ...]) -> Any:
        rule = kind(self._cluster, *key)
        if rule.static:
            rule.sync()
        return rule
