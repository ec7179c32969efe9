"""What becomes of pods that have been taken off their nodes: their controllers make new ones, which are placed."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_key, cause_of
from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.groups import group_impacts
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.decision import Decision
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.sources import recreated
from kubenear.model.node import CORDON
from kubenear.model.pod import Pod
from kubenear.results.whatif import GroupImpact, Move, PodOutcome


class Unplaced(NamedTuple):
    """Why a replacement gets no node."""

    outcome: PodOutcome
    """STRANDED if it would get one but for its volumes, and otherwise PENDING."""
    detail: str | None


class Replacer:
    """Replaces the pods of one drain or outage, and keeps each one's outcome. The cluster must be inside a trial."""

    def __init__(self, context: AdviceContext, closed: set[str], before: dict[str, Pod], most_causes: int) -> None:
        """`closed` are the nodes that are being left, and `before` the placed pods as they were, by key.

        After `most_causes` different causes, an unplaced pod is given kube-scheduler's message, which is quicker.
        """
        self._context, self._cluster = context, context.cluster
        self._closed, self._before, self._most_causes = closed, before, most_causes
        self._causes: dict[object, str] = {}
        self.moves: dict[str, Move] = {}

    def record(self, pod: Pod, outcome: PodOutcome, new_node: str | None = None, detail: str | None = None) -> None:
        """Set the pod's outcome, in place of any earlier one."""
        self.moves[pod.key] = Move(pod.key, pod.node, outcome, new_node, detail)

    def has_controller(self, pod: Pod) -> bool:
        """Whether anything would make a replacement for the pod."""
        return pod.owner is not None or self._context.workload_of(pod) is not None

    def replace(self, pods: Sequence[Pod]) -> None:
        """Place a replacement for each of these pods, which have left the cluster, and then for each one's victims."""
        while pods:
            originals = {pod.key: pod for pod in pods}
            replacements = [self._replacement(pod) for pod in originals.values()]
            victims = []
            for new, decision in self._context.settle(each for each in replacements if each).decisions:
                victims += self._record_decision(originals[new.key], new, decision)
            pods = [pod for pod in victims if not pod.terminating]

    def why_unplaced(self, pod: Pod, decision: Decision) -> Unplaced:
        """Explain the decision for a replacement that got no node."""
        outcome = PodOutcome.STRANDED if self._fits_without_volumes(pod) else PodOutcome.PENDING
        key = cause_key(self._context, pod)
        if key not in self._causes and len(self._causes) < self._most_causes:
            self._causes[key] = cause_of(self._context, pod, decision.failure).summary
        return Unplaced(outcome, self._causes.get(key, decision.message))

    def ordered(self) -> tuple[Move, ...]:
        """Return the recorded moves, with the worst outcomes first and then by pod."""
        ranks = {outcome: rank for rank, outcome in enumerate(PodOutcome)}
        return tuple(sorted(self.moves.values(), key=lambda each: (ranks[each.outcome], each.pod)))

    def groups(self) -> tuple[GroupImpact, ...]:
        """Say what has become of the groups that lost members. Call it last, inside the trial."""
        return group_impacts(self._context, self._before, self.moves)

    def _replacement(self, pod: Pod) -> Pod | None:
        """Make the pod that its controller would. If there is none to schedule, record why and return None."""
        if not self.has_controller(pod):
            self.record(pod, PodOutcome.LOST, detail="it has no controller, so nothing replaces it")
            return None
        workload = self._context.workload_of(pod)
        if workload and workload.template.node:
            detail = "its template sets nodeName, which bypasses the scheduler"
            self.record(pod, PodOutcome.RETURNS, workload.template.node, detail)
            self._cluster.set_pod(pod.key, pod)
            return None
        for released in self._cluster.devices.released_by(pod):
            self._cluster.change(released)
        new = replace(recreated(pod, pod.name), health=pod.health)
        for claim in ephemeral_claims(new):
            self._cluster.change(self._context.sources.admission.claim(claim))
        return new

    def _record_decision(self, pod: Pod, new: Pod, decision: Decision) -> list[Pod]:
        """Record the decision for `new` as the outcome of `pod`. Return the pods that it preempts, as they were."""
        eviction = decision.eviction
        if eviction:
            self._record_arrival(pod, eviction.node)
            keys = tuple(sorted(each.key for each in eviction.victims if each.key in self._before))
            self.moves[pod.key] = replace(self.moves[pod.key], victims=keys)
            return [self._before[key] for key in keys]
        if decision.node is None:
            unplaced = self.why_unplaced(new, decision)
            self.record(pod, unplaced.outcome, detail=unplaced.detail)
        else:
            self._record_arrival(pod, decision.node)
        return []

    def _record_arrival(self, pod: Pod, node: str) -> None:
        if node in self._closed:
            self.record(pod, PodOutcome.RETURNS, node, "it tolerates what closes the node, and no other scores higher")
        elif self._left_cordoned_node(pod) and any(each.tolerates(CORDON) for each in pod.spec.tolerations):
            self.record(pod, PodOutcome.MOVES, node, "it tolerates the cordon, so it may come straight back")
        else:
            self.record(pod, PodOutcome.MOVES, node)

    def _left_cordoned_node(self, pod: Pod) -> bool:
        nodes = self._cluster.nodes
        return pod.node in self._closed and bool(nodes.cordoned[nodes.rows[pod.node]])

    def _fits_without_volumes(self, pod: Pod) -> bool:
        if pod.spec.volumes is None or not self._cluster.nodes:
            return False
        without_volumes = replace(pod, spec=replace(pod.spec, volumes=None))
        return bool(FilterFailures(self._context.engine, without_volumes).feasible())
