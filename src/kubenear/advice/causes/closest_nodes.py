"""Which nodes come closest to taking a pod, and which were never meant for it."""

from collections import defaultdict
from functools import cache

from msgspec import Struct

from kubenear.advice.node_life import reserves
from kubenear.engine.framework.checks import Stage, StageRole
from kubenear.engine.plugins.network import MAX_DISTANCE
from kubenear.engine.plugins.node_affinity import NODE_AFFINITY, NODE_SELECTOR
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread.filtering import SPREAD
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.model.diagnostic import closest
from kubenear.model.labels import Operator, Requirement, Selector
from kubenear.model.node import CORDON, Node, Taint
from kubenear.model.quantity import is_extended


class SimilarNodes(Struct):
    """Nodes that fail the same checks and have the same taints."""

    failures: tuple[FilterFailure, ...]
    nodes: list[Node]
    """The one that comes closest to passing is first."""
    foreign: bool
    """The pod's selectors, its devices or the nodes' own taints say that they are another pool."""
    down: bool
    """They have an untolerated taint for a condition other than a cordon, or as they are starting or leaving."""
    control_plane: bool
    """They have a control-plane taint that the pod does not tolerate."""
    gap: float
    """How far the first node is from passing. Each failed check adds about 1 for nearly, up to 3 for not at all."""

    @property
    def stages(self) -> set[Stage]:
        """The stages that these nodes fail."""
        return {each.stage for each in self.failures}


def similar_nodes(failures: FilterFailures, nodes: list[Node]) -> list[SimilarNodes]:
    """Sort nodes into sets that fail alike, and return the set that is closest to taking the pod first.

    Nodes that fail the same stages as the closest ones are not of another pool, unless they are the control plane.
    """
    alike: defaultdict[tuple[tuple[FilterFailure, ...], tuple[Taint, ...]], list[Node]] = defaultdict(list)
    for node in nodes:
        alike[tuple(failures.at(node)), node.taints].append(node)
    gaps = _Gaps(failures)
    found = [_described(failures, failed, members, gaps) for (failed, _), members in alike.items()]
    found.sort(key=lambda each: (each.down or each.control_plane, each.foreign, each.gap))
    for similar in found:
        if similar.stages == found[0].stages and not similar.control_plane:
            similar.foreign = False
    return found


def _described(
    failures: FilterFailures, failed: tuple[FilterFailure, ...], nodes: list[Node], gaps: "_Gaps"
) -> SimilarNodes:
    """Describe nodes that all have the same taints, and all fail the checks in `failed`."""
    untolerated = failures.taints(nodes[0]) if any(each.stage is TAINTS for each in failed) else []
    gap_of = {node.name: sum(gaps.of(each, node) for each in failed) for node in nodes}
    return SimilarNodes(
        failures=failed,
        nodes=sorted(nodes, key=lambda node: gap_of[node.name]),
        foreign=any(map(marks_other_pool, failed)) or any(map(reserves, untolerated)),
        down=any(not reserves(each) and each.key != CORDON.key for each in untolerated),
        control_plane=any(each.guards_control_plane for each in untolerated),
        gap=min(gap_of.values()),
    )


def marks_other_pool(failure: FilterFailure) -> bool:
    """Whether the pod does not select the failing nodes, or needs more of a device than they have."""
    if failure.stage is RESOURCES:
        return failure.even_when_empty and is_extended(failure.subject)
    return failure.stage.role is StageRole.SELECTS


class _Gaps:
    """Measures how far nodes are from passing the checks of one pod."""

    def __init__(self, failures: FilterFailures) -> None:
        spec = failures.pod.spec
        self._failures = failures
        self._terms = {
            NODE_SELECTOR: [Selector.of(spec.node_selector).requirements],
            NODE_AFFINITY: [term.labels for term in spec.node_affinity.required or ()],
        }
        self._miss = cache(miss)
        self._spread_state = cache(failures.spread_state)

    def of(self, failure: FilterFailure, node: Node) -> float:
        """How far a node is from passing a check that it fails: from 1 for nearly to 3 for not at all."""
        stage, subject = failure.stage, failure.subject
        if stage is RESOURCES:
            worst = 3 if failure.even_when_empty else 2
            return worst - self._failures.free(subject, node) / self._failures.needs[subject]
        if stage in self._terms:
            least_miss = min((self._term_miss(term, node) for term in self._terms[stage]), default=0)
            return 1.5 + min(1.5, least_miss)
        if stage is MAX_DISTANCE:
            distance = self._failures.distance(node)
            return 3 if distance is None else 2 - 1 / (1 + distance)
        if stage is SPREAD and not failure.even_when_empty:
            pods_in_domain = self._spread_state(subject).counts.get(node.labels.get(subject, ""), 0)
            return 2 - 1 / (1 + pods_in_domain)
        return 3 if stage.role is StageRole.SELECTS else 2

    def _term_miss(self, term: tuple[Requirement, ...], node: Node) -> float:
        return sum(self._miss(each, node.labels.get(each.key)) for each in term)


def miss(requirement: Requirement, value: str | None) -> float:
    """How far a label's value is from meeting a requirement, from 0 if it does to 1 if the label is absent.

    It is small if the requirement looks like a typing mistake for the value.
    """
    if requirement.accepts(value):
        return 0
    if value is None:
        return 1
    wanted = requirement.values if requirement.operator is Operator.IN else ()
    if "" in wanted or closest(value, wanted, 0.85):
        return 0.1
    return 0.7
