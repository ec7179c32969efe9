"""What stands between one pod and each node, in a form that advice can reason about. It is all read off the rules."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.plugin import Check, Stage
from kubenear.engine.plugins.pod_affinity import IncomingPod
from kubenear.engine.plugins.resources import NodeResourcesFitFilter
from kubenear.engine.plugins.spread import PodTopologySpreadFilter
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.nodes import untolerated
from kubenear.model.affinity import PodTerm, Spread
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.node import Node, Taint
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS
from kubenear.model.resources import demand_of

_ORDER = list(Stage)


class FilterFailure(Struct, frozen=True, eq=False):
    check: Check
    failed: Mask
    even_when_empty: bool
    """For a resource, that the node is too small even when empty. For spread, that it lacks the label."""

    @property
    def stage(self) -> Stage:
        return self.check.stage

    @property
    def subject(self) -> str:
        return self.check.subject


class Step(Struct, frozen=True):
    """What one obstacle does to the nodes that those before it have left."""

    failure: FilterFailure
    failed: list[Node]
    left: list[Node]


class FilterFailures:
    """Valid until the cluster changes."""

    def __init__(self, engine: Engine, pod: Pod) -> None:
        self.pod, self._cluster, self._nodes = pod, engine.cluster, engine.cluster.nodes
        self._cycle = cycle = engine.cycle(pod)
        self._feasible = cycle.feasible(pod)
        self.rejection = cycle.rejection
        self.scoring_fault = cycle.scoring_fault
        self.needs = {PODS: 1, **dict(demand_of(pod.spec.resources).requests)}

    @cached_property
    def all(self) -> list[FilterFailure]:
        """Those that some node fails, in the order in which a cause is told."""
        found = []
        for outcome in self._cycle.outcomes(self.pod):
            check, failed = outcome.check, ~outcome.passed
            if check.stage is Stage.RESOURCES:
                small = self._nodes.offered(check.subject) < self.needs[check.subject]
                found += [FilterFailure(check, failed & small, True), FilterFailure(check, failed & ~small, False)]
            else:
                found.append(FilterFailure(check, failed, check.stage is Stage.SPREAD and not check.resolvable))
        early = _ORDER.index(Stage.CORDONS) - 0.5
        ordered = sorted(found, key=lambda each: early if each.even_when_empty else _ORDER.index(each.stage))
        return [each for each in ordered if each.failed.any()]

    def passes(self, node: Node) -> bool:
        return bool(self._feasible[self._nodes.rows[node.name]])

    def feasible(self) -> list[Node]:
        return self._picked(self._feasible)

    def at(self, node: Node) -> list[FilterFailure]:
        row = self._nodes.rows[node.name]
        return [each for each in self.all if each.failed[row]]

    def passing(self, failure: FilterFailure) -> list[Node]:
        return self._picked(~failure.failed)

    def detail(self, failure: FilterFailure, node: Node) -> str:
        return failure.check.detail(self._nodes.rows[node.name])

    def steps(self, among: list[Node] | None = None) -> Iterator[Step]:
        left = self._nodes.constant(True) if among is None else self._nodes.named(node.name for node in among)
        for each in self.all:
            if (failed := left & each.failed).any():
                left = left & ~failed
                yield Step(each, self._picked(failed), self._picked(left))

    def taints(self, node: Node) -> list[Taint]:
        return untolerated(node.taints, self.pod.spec.tolerations, hard=True)

    def free(self, resource: str, node: Node) -> int:
        """Less the room that is held for nominated pods."""
        row = self._nodes.rows[node.name]
        held = sum(dict(demand_of(each.spec.resources).charges).get(resource, 0) for each in self._held.get(row, ()))
        return max(0, int(self._nodes.offered(resource)[row] - self._cluster.pods.used(resource)[row]) - held)

    def distance(self, node: Node) -> float | None:
        return self._cycle.near.distance(self._nodes.rows[node.name]) if self._cycle.near else None

    def spread(self, key: str) -> tuple[Spread, dict[str, int]]:
        """The hard constraint on that key, and the matching pods in each domain that it counts."""
        return next(rule for rule in self._cycle.dynamic if isinstance(rule, PodTopologySpreadFilter)).census(key)

    def sought(self, term: PodTerm) -> list[Pod]:
        """The placed pods that one of the pod's terms matches."""
        incoming = IncomingPod(self._cluster, self.pod.namespace, self.pod.labels)
        near = self._on({name for by_node in incoming.sought([term]) for name in by_node})
        return [each for each in near if incoming.seeks(term, each.namespace, each.labels)]

    def objectors(self) -> list[tuple[Pod, PodTerm]]:
        """The placed pods whose required anti-affinity matches the pod."""
        incoming = IncomingPod(self._cluster, self.pod.namespace, self.pod.labels)
        return [
            (each, term)
            for each in self._on({name for _, by_node in incoming.seekers() for name in by_node})
            for term in each.spec.pod_terms
            if term.anti and not term.weight and incoming.is_sought_by(term, each.namespace)
        ]

    def headroom(self) -> tuple[int, Counter[str]] | None:
        """How many such pods fit, and on how many nodes each resource runs out. None if their order would matter."""
        spec, moving = self.pod.spec, self._cycle.dynamic
        entangled = spec.volumes or spec.host_ports or self.pod.network != NO_ANNOTATIONS or self._cluster.nominees
        if entangled or self.scoring_fault or any(not term.weight for term in spec.pod_terms):
            return None
        fits = next((rule for rule in moving if isinstance(rule, NodeResourcesFitFilter)), None)
        if fits is None or any(rule.helped_by_arrivals for rule in moving):
            return None
        counts = {name: count[self._feasible] for name, count in fits.counts().items()}
        least = np.minimum.reduce(list(counts.values()))
        return sum(least.tolist()), +Counter({name: int((count == least).sum()) for name, count in counts.items()})

    @cached_property
    def _held(self) -> dict[int, list[Pod]]:
        held: dict[int, list[Pod]] = {}
        for row, other in self._cycle.nominees(self.pod):
            held.setdefault(row, []).append(other)
        return held

    def _on(self, names: set[str]) -> list[Pod]:
        by_node = self._cluster.pods.by_node
        return [pod for name in sorted(names) if name in self._nodes.rows for _, pod in sorted(by_node[name].items())]

    def _picked(self, mask: Mask) -> list[Node]:
        return list(map(self._nodes.nodes.__getitem__, mask.nonzero()[0].tolist()))
