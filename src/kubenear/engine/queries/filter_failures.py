"""What stands between one pod and each node, in a form that advice can reason about. It is all read off the filters."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.plugins.pod_affinity.terms import IncomingPod
from kubenear.engine.plugins.resources import charge
from kubenear.engine.plugins.spread.filtering import PodTopologySpreadFilter, SpreadState
from kubenear.engine.queries.node_list import NodeList
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.nominees import nominees_before
from kubenear.engine.state.nodes import untolerated
from kubenear.engine.state.pods import PlacedTerm
from kubenear.model.affinity import PodTerm
from kubenear.model.node import Node, Taint
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS
from kubenear.model.resources import demand_of

F = TypeVar("F", bound=Filter)


class FilterFailure(Struct, frozen=True, eq=False):
    """One check, and nodes that fail it."""

    check: Check
    failed: Mask
    even_when_empty: bool
    """For a stage whose role is OCCUPIED, whether these nodes would fail with no pod on them."""

    @property
    def stage(self) -> Stage:
        return self.check.stage

    @property
    def subject(self) -> str:
        return self.check.subject


class Step(Struct, frozen=True):
    """What one failure does to the nodes that those before it have left."""

    failure: FilterFailure
    failed: NodeList
    left: NodeList


class Headroom(NamedTuple):
    replicas: int
    runs_out: Counter[str]
    """On how many nodes each thing is the first to run out."""


def _place_in_cause(failure: FilterFailure) -> tuple[int, int]:
    """A node that could never take the pod comes before one that is only tainted or cordoned."""
    return (StageRole.EXCLUDES, -1) if failure.even_when_empty else (failure.stage.role, failure.stage.rank)


class FilterFailures:
    """Valid until the cluster changes."""

    def __init__(self, engine: Engine, pod: Pod) -> None:
        self.pod, self._cluster, self._nodes = pod, engine.cluster, engine.cluster.nodes
        self._cycle = cycle = engine.cycle(pod)
        self._feasible = cycle.feasible(pod)
        self._incoming = IncomingPod(self._cluster, pod.namespace, pod.labels)
        self.rejection = cycle.rejection
        self.scoring_fault = cycle.scoring_fault
        self.needs = {PODS: 1, **dict(demand_of(pod.spec.resources).requests)}

    @cached_property
    def all(self) -> list[FilterFailure]:
        """Those that some node has, in the order in which a cause goes through them."""
        found = []
        for result in self._cycle.check_results(self.pod):
            failed = ~result.passed
            even_when_empty = failed & result.check.even_when_empty
            found.append(FilterFailure(result.check, even_when_empty, True))
            found.append(FilterFailure(result.check, failed & ~even_when_empty, False))
        return sorted((each for each in found if each.failed.any()), key=_place_in_cause)

    def filter(self, of_class: type[F]) -> F:
        """The pod's filter of that class, for what only it knows. There is one if any node fails its stages."""
        return next(each for each in self._cycle.filters if isinstance(each, of_class))

    def row(self, node: Node) -> int:
        return self._nodes.rows[node.name]

    def passes(self, node: Node) -> bool:
        return bool(self._feasible[self.row(node)])

    def feasible(self) -> NodeList:
        return self._picked(self._feasible)

    def at(self, node: Node) -> list[FilterFailure]:
        row = self.row(node)
        return [each for each in self.all if each.failed[row]]

    def passing(self, failure: FilterFailure) -> NodeList:
        return self._picked(~failure.failed)

    def detail(self, failure: FilterFailure, node: Node) -> str:
        return failure.check.detail(self.row(node))

    def steps(self, among: NodeList | None = None) -> Iterator[Step]:
        """One for each failure that rules out a further node."""
        left = self._nodes.constant(True) if among is None else among.mask
        for each in self.all:
            if (failed := left & each.failed).any():
                left = left & ~failed
                yield Step(each, self._picked(failed), self._picked(left))

    def taints(self, node: Node) -> list[Taint]:
        return untolerated(node.taints, self.pod.spec.tolerations, hard=True)

    def nominees(self, node: Node) -> list[Pod]:
        """Those whose room on the node the pod has to leave free."""
        return self._nominees_by_row.get(self.row(node), [])

    def occupants(self, node: Node) -> list[Pod]:
        """The pods that are placed on the node, and then its nominees."""
        placed = sorted(self._cluster.pods.by_node.get(node.name, {}).items())
        return [*(pod for _, pod in placed), *self.nominees(node)]

    def free(self, resource: str, node: Node) -> int:
        """Less the room that is held for nominees."""
        row, held = self.row(node), sum(charge(each, resource) for each in self.nominees(node))
        return max(0, int(self._nodes.offered(resource)[row] - self._cluster.pods.used(resource)[row]) - held)

    def with_most_free(self, resource: str, nodes: NodeList) -> Node:
        """The first of the nodes for which `free` is greatest."""
        free = self._nodes.offered(resource) - self._cluster.pods.used(resource)
        for row in self._nominees_by_row:
            free[row] = self.free(resource, self._nodes.nodes[row])
        return nodes[int(free[nodes.rows].clip(min=0).argmax())]

    def nearest(self, nodes: NodeList) -> Node:
        """The first of the nodes for which `distance` is least. An unknown distance is the greatest."""
        near = self._cycle.near
        return nodes[int(near.distances()[nodes.rows].argmin()) if near else 0]

    def distance(self, node: Node) -> float | None:
        return self._cycle.near.distance(self.row(node)) if self._cycle.near else None

    def spread_state(self, topology_key: str) -> SpreadState:
        return self.filter(PodTopologySpreadFilter).state_of(topology_key)

    def matched_by(self, term: PodTerm) -> list[Pod]:
        """The placed pods that one of the pod's terms matches."""
        names = {name for by_node in self._incoming.matching_pods([term]) for name in by_node}
        return self._pods_on(names, partial(self.matches, term))

    def matches(self, term: PodTerm, other: Pod) -> bool:
        """Whether one of the pod's terms matches another pod."""
        return self._incoming.term_matches(term, other.namespace, other.labels)

    def terms_against_it(self) -> frozenset[PlacedTerm]:
        """The required anti-affinity terms of placed pods that match the pod."""
        selecting = self._cluster.pods.terms_by_selector.matching(self.pod.labels)
        return frozenset(
            (term, home)
            for term, home in selecting
            if term.is_required_anti_affinity and self._incoming.is_matched_by(term, home)
        )

    def anti_affinities_to_it(self) -> list[tuple[Pod, PodTerm]]:
        """The placed pods whose required anti-affinity matches the pod, each with that term."""
        terms = self.terms_against_it()
        names = {name for each in terms for name in self._cluster.pods.terms[each]}
        return [
            (each, term)
            for each in self._pods_on(names, lambda pod: bool(pod.spec.pod_terms))
            for term in each.spec.pod_terms
            if (term, each.namespace) in terms
        ]

    def headroom(self) -> Headroom | None:
        """How many such pods fit. None if they have to be placed one by one to tell."""
        if self._cluster.nominees or self.scoring_fault:
            return None
        limits: dict[str, Ints] = {}
        for each in self._cycle.filters:
            own = each.replica_limits()
            if own is None:
                return None
            limits |= {name: counts[self._feasible] for name, counts in own.items()}
        if not limits:
            return None
        least = np.minimum.reduce(list(limits.values()))
        runs_out = Counter({name: int((counts == least).sum()) for name, counts in limits.items()})
        return Headroom(sum(least.tolist()), +runs_out)

    @cached_property
    def _nominees_by_row(self) -> dict[int, list[Pod]]:
        found = defaultdict(list)
        for row, other in nominees_before(self._cluster, self.pod):
            found[row].append(other)
        return found

    def _pods_on(self, names: set[str], wanted: Callable[[Pod], bool]) -> list[Pod]:
        """The wanted pods on those of these nodes that are known, by node and then key."""
        by_node, known = self._cluster.pods.by_node, filter(self._nodes.rows.__contains__, names)
        found = [pod for name in known for pod in filter(wanted, by_node[name].values())]
        return sorted(found, key=lambda pod: (pod.node, pod.key))

    def _picked(self, mask: Mask) -> NodeList:
        return NodeList(self._nodes, mask)


def awaited_pods(engine: Engine, pod: Pod) -> list[Pod]:
    """The terminating pods of lower priority on the pod's nominated node, if it fits there once they have left."""
    cluster = engine.cluster
    there = cluster.pods.by_node.get(pod.nominated_node, {}).values()
    leaving = [each for each in there if each.terminating and each.priority < pod.priority]
    if not leaving or pod.nominated_node not in cluster.nodes.rows:
        return []
    with cluster.trial():
        for each in leaving:
            cluster.set_pod(each.key, None)
        fits = engine.cycle(pod).feasible(pod)[cluster.nodes.rows[pod.nominated_node]]
    return leaving if fits else []
