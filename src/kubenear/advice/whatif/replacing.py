"""What becomes of pods that have been taken off their nodes: their controllers make new ones, which are placed."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_key, cause_of
from kubenear.advice.context import AdviceContext
from kubenear.engine.scheduling.decision import Decision
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.sources import recreated
from kubenear.model.node import CORDON
from kubenear.model.pod import Pod
from kubenear.results.whatif import Move, PodOutcome


class Replacer:
    """One scenario's. The cluster must be inside a trial."""

    def __init__(self, context: AdviceContext, closed: set[str], before: dict[str, Pod], most_causes: int) -> None:
        """`closed` are the nodes that are being left, and `before` the placed pods as they were."""
        self._context, self._cluster = context, context.cluster
        self._closed, self._before, self._most_causes = closed, before, most_causes
        self._causes: dict[object, str] = {}
        self.moves: dict[str, Move] = {}

    def note(self, pod: Pod, outcome: PodOutcome, new_node: str | None = None, detail: str | None = None) -> None:
        self.moves[pod.key] = Move(pod.key, pod.node, outcome, new_node, detail)

    def has_controller(self, pod: Pod) -> bool:
        return pod.owner is not None or self._context.workload_of(pod) is not None

    def replace(self, pods: Sequence[Pod]) -> None:
        """And then the pods that the replacements preempt."""
        while pods:
            new = {each.key: (each, pod) for pod in pods if (each := self._successor(pod))}
            victims = []
            for each, decision in self._context.settle(each for each, _ in new.values()).decisions:
                pod, eviction = new[each.key][1], decision.eviction
                node = eviction.node if eviction else decision.node
                if node is None:
                    self.note(pod, *self.failure(each, decision))
                    continue
                self._note_arrival(pod, node)
                if eviction:
                    keys = sorted(victim.key for victim in eviction.victims)
                    evicted = [self._before[key] for key in keys if key in self._before]
                    self.moves[pod.key] = replace(self.moves[pod.key], victims=tuple(one.key for one in evicted))
                    victims += evicted
            pods = [pod for pod in victims if not pod.terminating]

    def failure(self, pod: Pod, decision: Decision) -> tuple[PodOutcome, None, str | None]:
        """For a new pod that gets no node. It is stranded if it would get one but for its volumes."""
        unburdened = replace(pod, spec=replace(pod.spec, volumes=None))
        stranded = (
            pod.spec.volumes is not None
            and self._cluster.nodes
            and self._context.engine.cycle(unburdened).feasible(unburdened).any()
        )
        key = cause_key(self._context, pod)
        if key not in self._causes and len(self._causes) < self._most_causes:
            self._causes[key] = cause_of(self._context, pod, decision.failure).summary
        return PodOutcome.STRANDED if stranded else PodOutcome.PENDING, None, self._causes.get(key, decision.message)

    def _note_arrival(self, pod: Pod, node: str) -> None:
        if node in self._closed:
            self.note(pod, PodOutcome.RETURNS, node, "it tolerates what closes the node, and no other scores higher")
        elif pod.node in self._closed and self._cluster.nodes.cordoned[self._cluster.nodes.rows[pod.node]]:
            tolerant = any(each.tolerates(CORDON) for each in pod.spec.tolerations)
            self.note(
                pod,
                PodOutcome.MOVES,
                node,
                "it tolerates the cordon, so it may come straight back" if tolerant else None,
            )
        else:
            self.note(pod, PodOutcome.MOVES, node)

    def _successor(self, pod: Pod) -> Pod | None:
        if not self.has_controller(pod):
            self.note(pod, PodOutcome.LOST, detail="it has no controller, so nothing replaces it")
            return None
        workload_of = self._context.workload_of(pod)
        if workload_of and workload_of.template.node:
            self.note(
                pod,
                PodOutcome.RETURNS,
                workload_of.template.node,
                "its template sets nodeName, which bypasses the scheduler",
            )
            self._cluster.set_pod(pod.key, pod)
            return None
        new = recreated(pod, pod.name)
        for claim in ephemeral_claims(new) if new.spec.volumes else ():
            self._cluster.change(self._context.sources.admission.claim(claim))
        return new

    def ordered(self) -> tuple[Move, ...]:
        """The worst first."""
        ranks = {fate: rank for rank, fate in enumerate(PodOutcome)}
        return tuple(sorted(self.moves.values(), key=lambda each: (ranks[each.outcome], each.pod)))
