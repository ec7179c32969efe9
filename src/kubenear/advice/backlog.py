"""All the pending pods of a cluster, sorted by why they are pending."""

from collections.abc import Hashable

from msgspec.structs import replace

from kubenear.advice.after_scheduling import AWAITS_NODE, cause_from, with_claim_facts
from kubenear.advice.causes.pending import cause_key, cause_of, unserved
from kubenear.advice.context import AdviceContext
from kubenear.advice.new_nodes.awaited import outlook
from kubenear.advice.starting.checks import why_not_start
from kubenear.advice.starting.provisioners import unanswered
from kubenear.results.placement import Backlog, Cause, PodsWithCause, Progress


def backlog_of(context: AdviceContext, progress: Progress | None) -> Backlog:
    """Place the pending pods, and list each that gets no node, preempts or would not start, under its cause.

    The cluster keeps the placements. A cause is worked out once for all the pods that share its `cause_key`.
    """
    causes: dict[str, Cause] = {}
    served = []
    for pod in context.pods:
        if not pod.pending:
            continue
        if cause := unserved(context, pod):
            causes[pod.key] = cause
        elif waiting := unanswered(context.cluster.storage, pod):
            causes[pod.key] = cause_from(waiting)
        else:
            served.append(pod)
    decisions = context.settle(served, progress).decisions
    awaited, refusals = outlook(context.engine, [pod for pod, each in decisions if not (each.node or each.eviction)])
    known: dict[Hashable, Cause] = {}
    for done, (pod, decision) in enumerate(decisions):
        if decision.eviction:
            causes[pod.key] = Cause("preemption", "it fits only by evicting pods of lower priority")
        elif decision.node:
            if obstacle := why_not_start(context.cluster, pod, decision.node):
                causes[pod.key] = cause_from(obstacle)
        elif pod.key in awaited:
            causes[pod.key] = Cause(AWAITS_NODE, awaited[pod.key].summary, awaited[pod.key].facts)
        else:
            key = cause_key(context, pod)
            if key not in known:
                if progress:
                    progress("Finding causes", done, len(decisions))
                known[key] = with_claim_facts(context, pod, cause_of(context, pod, decision.failure))
            causes[pod.key] = replace(known[key], facts=(*refusals.get(pod.key, ())[:1], *known[key].facts))
    return Backlog(causes=_by_cause(causes), fitting=tuple(pod.key for pod, _ in decisions if pod.key not in causes))


def _by_cause(causes: dict[str, Cause]) -> tuple[PodsWithCause, ...]:
    """The commonest first. Causes that differ only in their facts count as one, with the facts of its first pod."""
    alike: dict[tuple[str, str], list[str]] = {}
    for pod_key, cause in causes.items():
        alike.setdefault((cause.kind, cause.summary), []).append(pod_key)
    commonest_first = sorted(alike.values(), key=len, reverse=True)
    return tuple(PodsWithCause(causes[pod_keys[0]], tuple(pod_keys)) for pod_keys in commonest_first)
