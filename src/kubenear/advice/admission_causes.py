"""The causes that lie before any scheduler: the API server would not create the pod, or one of its claims."""

from kubenear.advice.causes.pre_filter import cause_of_rejection
from kubenear.advice.context import AdviceContext
from kubenear.advice.unknown import unknown_cause
from kubenear.model.identity import NODE
from kubenear.model.pod import Pod
from kubenear.results.placement import Cause


def cause_before_scheduling(context: AdviceContext, pod: Pod) -> Cause | None:
    """Why the pod gets no node whatever the nodes are like, or why that is not known. Otherwise None."""
    if refusal := pod.spec.refusal:
        facts = [f"to have it created, {refusal.fix}"]
        if pod.owner:
            facts.append("no pod would show as Pending; its controller would report FailedCreate")
        return Cause(refusal.kind, refusal.summary, tuple(facts))
    for name in pod.claims:
        if refusal := context.sources.creation.refused_claims.get((pod.namespace, name)):
            summary = f"its PersistentVolumeClaim {name} would not be created: {refusal.summary}"
            return Cause("claim", summary, (f"to have it created, {refusal.fix}",))
    if cause := unknown_cause(context, pod):
        return cause
    if context.sources.gaps.hides(NODE) and (rejection := context.engine.cycle(pod).rejection):
        # It takes no nodes to know this, and it is not true that there are none.
        return cause_of_rejection(context, pod, rejection)
    return None
