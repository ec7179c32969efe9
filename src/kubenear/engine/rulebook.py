"""Every rule, and the cache that lets pods share them."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from kubenear.engine.cluster import Cluster
from kubenear.engine.rule import Filter, Rule, Scorer
from kubenear.engine.rules import (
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
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

R = TypeVar("R", bound=Rule)

_PREFILTERS: tuple[type[Filter], ...] = (
    node_affinity.Named,
    volume_restrictions.Unshared,
    volume_binding.Bindable,
    volume_zone.InVolumeZone,
)
_FILTERS: tuple[type[Filter], ...] = (
    unschedulable.Uncordoned,
    taints.Tolerated,
    node_affinity.Required,
    ports.FreePorts,
    resources.Fits,
    volume_restrictions.Unshared,
    volume_limits.Attachable,
    volume_binding.Bindable,
    volume_zone.InVolumeZone,
    spread.WithinSkew,
    pod_affinity.Compatible,
    network.Near,
)
_SCORERS: tuple[type[Scorer], ...] = (
    taints.FewestSoftTaints,
    node_affinity.Preferred,
    resources.Allocation,
    spread.LeastCrowded,
    pod_affinity.Attraction,
    balance.Balance,
    images.HeldImages,
)
PREFILTERS = {rule.name: rule for rule in _PREFILTERS}
FILTERS = {rule.name: rule for rule in _FILTERS}
SCORERS = {rule.name: rule for rule in _SCORERS}


def cache_size(cluster: Cluster) -> int:
    """How many things with an array over the nodes are worth keeping."""
    return min(512, max(64, 2_000_000 // (len(cluster.nodes) + 1)))


class Rulebook:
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
