"""What becomes of pods that have been taken off their nodes: their controllers make new ones, which are placed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_key, cause_of
from kubenear.advice.context import AdviceContext
from kubenear.advice.unknown import hidden_kind, why_unknown
from kubenear.advice.whatif.groups import group_impacts
from kubenear.advice.whatif.ordered_sets import awaited_pods
from kubenear.advice.whatif.rollout import made_again
from kubenear.advice.whatif.unstarted import UnstartedPods
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.decision import Decision
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.gaps import supply
from kubenear.model.node import CORDON
from kubenear.model.pod import Pod
from kubenear.results.whatif import GroupImpact, Move, PodOutcome


class Unplaced(NamedTuple):
    """Why a replacement gets no node."""

    outcome: PodOutcome
    """STRANDED if it would get one but for its volumes, UNKNOWN if the input cannot tell, and otherwise PENDING."""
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
        self._unplaced: dict[str, Pod] = {}
        """The pods whose replacements have no node yet, or have not been made."""
        self._unstarted = UnstartedPods(self._cluster)
        self.moves: dict[str, Move] = {}

    def begin(self, closed: set[str], before: dict[str, Pod]) -> None:
        """Go on to the next drain. Earlier replacements that have no node still wait, but get no further outcome."""
        self._closed, self._before, self.moves = closed, before, {}
        self._most_causes -= len(self._causes)
        self._causes = {}

    def record(self, pod: Pod, outcome: PodOutcome, new_node: str | None = None, detail: str | None = None) -> None:
        """Set the pod's outcome, in place of any earlier one."""
        if original := self._before.get(pod.key):
            self.moves[pod.key] = Move(pod.key, original.node, outcome, new_node, detail)

    def has_controller(self, pod: Pod) -> bool:
        """Whether anything would make a replacement for the pod."""
        return pod.owner is not None or self._context.workload_of(pod) is not None

    def replace(self, pods: Sequence[Pod], pending: Iterable[Pod] = ()) -> list[Pod]:
        """Place a replacement for each of these pods, which have left the cluster, and then for each one's victims.

        The `pending` pods compete with them for the room. Return the victims, as they were.
        """
        victims: list[Pod] = []
        missing, others = self._gone(pods), list(pending)
        while True:
            awaited = awaited_pods(self._context, missing)
            made = [pod for pod in missing if pod.key not in awaited]
            if not (made or others):
                break
            preempted = self._place(made, others)
            victims += preempted
            missing, others = [*self._gone(preempted), *(pod for pod in missing if pod.key in awaited)], []
        for pod in missing:
            detail = f"its StatefulSet makes it again only once {awaited[pod.key]} is ready"
            self.record(pod, PodOutcome.STUCK, detail=detail)
        return victims

    def retry(self, pending: Iterable[Pod] = ()) -> list[Pod]:
        """Do as `replace`, for the pods whose replacements have no node yet."""
        waited = list(self._unplaced.values())
        victims = self.replace(waited, pending)
        for pod in waited:
            move = self.moves.get(pod.key)
            if move and move.outcome is PodOutcome.MOVES:
                self.moves[pod.key] = replace(move, detail="it has no node until a drained one has been replaced")
        return victims

    def why_unplaced(self, pod: Pod, decision: Decision) -> Unplaced:
        """Explain the decision for a replacement that got no node."""
        gaps = self._context.sources.gaps
        if kind := hidden_kind(gaps, self._cluster, pod):
            known_part = self._context.engine.decide(_without_claims(pod))
            if known_part.node or known_part.eviction or pod.spec.unsupported:
                return Unplaced(PodOutcome.UNKNOWN, f"{why_unknown(gaps, kind)}; {supply(gaps, kind)}")
            pod, decision = _without_claims(pod), known_part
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

    def _place(self, pods: list[Pod], others: list[Pod]) -> list[Pod]:
        """Place the replacements of `pods` along with the `others`. Return the pods that are preempted."""
        originals = {pod.key: pod for pod in pods}
        replacements = [new for new in map(self._replacement, pods) if new]
        victims: list[Pod] = []
        for new, decision in self._context.settle([*others, *replacements]).decisions:
            if new.key in originals:
                self._record_decision(originals[new.key], new, decision)
            if decision.eviction:
                victims += [each for each in decision.eviction.victims if not each.terminating]
        for key in originals.keys() & self._cluster.pods.by_key.keys():
            self._unplaced.pop(key, None)
        for key, obstacle in self._unstarted.check(originals).items():
            placed = self._cluster.pods.by_key[key]
            if obstacle:
                self.record(placed, PodOutcome.STUCK, detail=f"its replacement does not start: {obstacle}")
            elif key in self.moves:
                self.record(placed, PodOutcome.MOVES, placed.node)
        return victims

    def _gone(self, pods: Sequence[Pod]) -> list[Pod]:
        """Note that these pods have left the cluster, and return them."""
        gone = [self._unstarted.as_if_started(pod) for pod in pods]
        for pod in gone:
            self._context.sources.quotas.delete(pod)
            if self.has_controller(pod):
                self._unplaced[pod.key] = pod
        return gone

    def _replacement(self, pod: Pod) -> Pod | None:
        """Make the pod that its controller would. If there is none to schedule, record why and return None."""
        if not self.has_controller(pod):
            self.record(pod, PodOutcome.LOST, detail="it has no controller, so nothing replaces it")
            return None
        workload = self._context.workload_of(pod)
        if workload and workload.template.node and workload.template.node not in self._cluster.nodes.rows:
            detail = f"its template sets nodeName to {workload.template.node}, which is gone"
            self.record(pod, PodOutcome.STUCK, detail=detail)
            return None
        if workload and workload.template.node:
            detail = "its template sets nodeName, which bypasses the scheduler"
            self.record(pod, PodOutcome.RETURNS, workload.template.node, detail)
            self._cluster.set_pod(pod.key, pod)
            return None
        for released in self._cluster.devices.released_by(pod):
            self._cluster.change(released)
        new = self._created(replace(made_again(self._context, pod), health=pod.health))
        if new.spec.refusal:
            self.record(pod, PodOutcome.STUCK, detail=f"its replacement is not created: {new.spec.refusal.summary}")
            return None
        for claim in ephemeral_claims(new):
            self._cluster.change(self._context.sources.admission.claim(claim))
        return new

    def _created(self, new: Pod) -> Pod:
        """Put a pod through the LimitRanges and the quotas, which may be newer than the one that it replaces."""
        sources = self._context.sources
        if not sources.admission.has_bounds(new.namespace):
            return new
        admitted = (sources.admitted(new) or new).spec
        spec = replace(new.spec, resources=admitted.resources, refusal=admitted.refusal)
        return sources.quotas.create(replace(new, spec=spec))

    def _record_decision(self, pod: Pod, new: Pod, decision: Decision) -> None:
        """Record the decision for `new` as the outcome of `pod`."""
        eviction = decision.eviction
        if eviction:
            self._record_arrival(pod, eviction.node)
            keys = tuple(sorted(each.key for each in eviction.victims if each.key in self._before))
            if pod.key in self.moves:
                self.moves[pod.key] = replace(self.moves[pod.key], victims=keys)
        elif decision.node:
            self._record_arrival(pod, decision.node)
        elif pod.key in self._before:
            unplaced = self.why_unplaced(new, decision)
            self.record(pod, unplaced.outcome, detail=unplaced.detail)
            if unplaced.outcome is PodOutcome.UNKNOWN:
                self._assume_placed(new)

    def _assume_placed(self, new: Pod) -> None:
        """Let a pod whose fate is unknown take room and count as ready, so that no other is said to wait for it."""
        if node := self._context.engine.decide(_without_claims(new), preempt=False).node:
            self._cluster.set_pod(new.key, replace(new, node=node))

    def _record_arrival(self, pod: Pod, node: str) -> None:
        if node in self._closed:
            self.record(pod, PodOutcome.RETURNS, node, "it tolerates what closes the node, and no other scores higher")
        elif self._left_cordoned_node(pod) and any(each.tolerates(CORDON) for each in pod.spec.tolerations):
            self.record(pod, PodOutcome.MOVES, node, "it tolerates the cordon, so it may come straight back")
        else:
            self.record(pod, PodOutcome.MOVES, node)

    def _left_cordoned_node(self, pod: Pod) -> bool:
        nodes = self._cluster.nodes
        return pod.node in self._closed and pod.node in nodes.rows and bool(nodes.cordoned[nodes.rows[pod.node]])

    def _fits_without_volumes(self, pod: Pod) -> bool:
        if pod.spec.volumes is None or not self._cluster.nodes:
            return False
        without_volumes = replace(pod, spec=replace(pod.spec, volumes=None))
        return bool(FilterFailures(self._context.engine, without_volumes).feasible())


def _without_claims(pod: Pod) -> Pod:
    return replace(pod, spec=replace(pod.spec, volumes=None, device_claims=()))
