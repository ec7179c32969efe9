"""Which nodes come closest to taking a pod, and which were never meant for it."""

from functools import cache

from msgspec import Struct

from kubenear.engine.framework.checks import StageRole
from kubenear.engine.plugins.network import MAX_DISTANCE
from kubenear.engine.plugins.node_affinity import NODE_AFFINITY, NODE_SELECTOR
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread import SPREAD
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.model.diagnostic import closest
from kubenear.model.labels import Operator, Requirement, Selector
from kubenear.model.node import Node
from kubenear.model.quantity import is_extended


class SimilarNodes(Struct):
    """Nodes with the same obstacles and untolerated taints, the nearest miss first."""

    failures: tuple[FilterFailure, ...]
    nodes: list[Node]
    foreign: bool
    """The pod's selectors, its devices or the nodes' own taints say that they are another pool."""
    down: bool
    control_plane: bool
    gap: float


def similar_nodes(failures: FilterFailures, nodes: list[Node]) -> list[SimilarNodes]:
    """The closest first. If every node seems to be of another pool, the closest are not."""
    alike: dict[object, SimilarNodes] = {}
    gaps, gap_of = dict[str, float](), _Gap(failures)
    for node in nodes:
        found = tuple(failures.at(node))
        if (similar := alike.get(key := (found, node.taints))) is None:
            taints = failures.taints(node) if any(each.stage is TAINTS for each in found) else []
            foreign = any(each.stage.role is StageRole.SELECTS for each in found) or any(
                not each.condition for each in taints
            )
            foreign |= any(
                each.even_when_empty and is_extended(each.subject) and each.stage is RESOURCES for each in found
            )
            down = any(each.condition not in (None, "unschedulable") for each in taints)
            similar = alike[key] = SimilarNodes(
                found, [], foreign, down, any(each.guards_control_plane for each in taints), 0
            )
        similar.nodes.append(node)
        gaps[node.name] = sum(gap_of(each, node) for each in found)
    for similar in alike.values():
        similar.nodes.sort(key=lambda node: gaps[node.name])
        similar.gap = gaps[similar.nodes[0].name]
    ordered = sorted(alike.values(), key=lambda each: (each.down or each.control_plane, each.foreign, each.gap))
    for similar in ordered:
        similar.foreign &= {each.stage for each in similar.failures} != {
            each.stage for each in ordered[0].failures
        } or similar.control_plane
    return ordered


class _Gap:
    """How far a node is from clearing one obstacle: from 1 for nearly to 3 for not at all."""

    def __init__(self, failures: FilterFailures) -> None:
        self._failures, spec = failures, failures.pod.spec
        self._terms = {
            NODE_SELECTOR: [Selector.of(spec.node_selector).requirements],
            NODE_AFFINITY: [term.labels for term in spec.node_affinity.required or ()],
        }
        self._miss = cache(miss)
        self._spread = cache(failures.spread_state)

    def __call__(self, failure: FilterFailure, node: Node) -> float:
        stage, subject = failure.stage, failure.subject
        if stage is RESOURCES:
            return 2 + failure.even_when_empty - self._failures.free(subject, node) / self._failures.needs[subject]
        if stage in self._terms:
            sums = (sum(self._miss(each, node.labels.get(each.key)) for each in term) for term in self._terms[stage])
            return 1.5 + min(1.5, min(sums, default=0))
        if stage is MAX_DISTANCE:
            distance = self._failures.distance(node)
            return 3 if distance is None else 2 - 1 / (1 + distance)
        if stage is SPREAD and not failure.even_when_empty:
            return 2 - 1 / (1 + self._spread(subject).counts.get(node.labels.get(subject, ""), 0))
        return 3 if stage.role is StageRole.SELECTS else 2


def miss(requirement: Requirement, value: str | None) -> float:
    """0 if the value will do, and little if the requirement looks like a slip for it."""
    if requirement.accepts(value):
        return 0
    if value is None:
        return 1
    wanted = requirement.values if requirement.operator is Operator.IN else ()
    return 0.1 if "" in wanted or closest(value, wanted, 0.85) else 0.7
