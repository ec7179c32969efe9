"""Whether a higher priority would let a pod in, and whom it would then evict."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.broken_budgets import broken_by, keys_of
from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.fixes.patch_target import keeps_pods_running
from kubenear.advice.fixes.presenting import with_forecast
from kubenear.advice.fixes.steps import steps_after
from kubenear.advice.words import names
from kubenear.engine.scheduling.decision import NoPreemption
from kubenear.model.pod import Pod
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative

_HIGHEST_PRIORITY = 10**9
"""The highest value that a user's PriorityClass may have."""


class _Preemption(NamedTuple):
    node: str | None
    victims: Sequence[Pod]
    gave_up: bool = False


def raise_priority(context: AlternativeContext) -> Finding:
    """Try the highest priority and, if that evicts pods, one that is just above theirs."""
    pod = context.pod
    highest = max(_HIGHEST_PRIORITY, pod.priority)
    node, victims, gave_up = _at_priority(context, highest)
    if gave_up:
        return Finding()
    if node is None:
        return Finding(useless="a higher priority")
    if any(is_older(each, pod) or _is_sibling(each, pod) for each in victims):
        return Finding(useless="a higher priority (it would evict its own replicas)")
    if context.companions:
        return _offered(context, "give the group a higher priority", highest, node, victims)
    if not victims:
        return _offered(context, "give it a higher priority", highest, node, victims)
    above = max(each.priority for each in victims)
    enough = max(above + 1, pod.priority)
    modest = _at_priority(context, enough)
    if modest.node and modest.victims:
        summary = "let it preempt" if above < pod.priority else f"give it a priority above {above:,}"
        return _offered(context, summary, enough, modest.node, modest.victims)
    return _offered(context, "give it a much higher priority", highest, node, victims)


def _offered(context: AlternativeContext, summary: str, priority: int, node: str, victims: Sequence[Pod]) -> Finding:
    """The alternative with all that the workload then evicts. Unlike a fix, it may stop more pods than it starts."""
    replicas, workload = context.replicas, context.replicas.workload
    if context.companions:
        gives_up = "it takes the room of other pods"
    else:
        gives_up = "" if victims else "it takes room that is held for a nominated pod"
    if not (replicas.can_forecast and replicas.has_time):
        if victims and not gives_up:
            gives_up = f"it evicts {names(victims)}, and other replicas may evict more"
        budgets = keys_of(broken_by(context.advice, victims))
        return Finding(Alternative(summary, node, gives_up, breaks_budgets=budgets))
    if workload and keeps_pods_running(workload):
        forecast = replicas.with_template(replace(workload, template=_with_priority(workload.template, priority)))
    else:
        forecast = replicas.with_pods([_with_priority(each, priority) for each in replicas.pods if not each.node])
    if forecast.running < replicas.before.running or not forecast.helps(replicas.before):
        return Finding()
    if hazard_of(context.advice, context.pod, node, forecast):
        return Finding()
    then = steps_after(replicas, workload.identity, forecast) if workload else ()
    alternative = Alternative(summary, node, gives_up or GIVES_UP_NOTHING, then=then)
    return Finding(with_forecast(alternative, replicas, forecast))


def _with_priority(pod: Pod, priority: int) -> Pod:
    return replace(pod, spec=replace(pod.spec, priority=priority, priority_class="", preemption_policy=""))


def _at_priority(context: AlternativeContext, priority: int) -> _Preemption:
    """Decide the pod as if it and its group had this priority and were allowed to preempt."""
    pod, *companions = (_with_priority(each, priority) for each in (context.pod, *context.companions))
    decision = context.advice.decide(pod, companions, preempt=True)
    if decision.eviction:
        return _Preemption(decision.eviction.node, decision.eviction.victims)
    return _Preemption(decision.node, (), decision.no_preemption is NoPreemption.SEARCH_GAVE_UP)


def _is_sibling(other: Pod, pod: Pod) -> bool:
    if other.namespace != pod.namespace:
        return False
    if pod.owner:
        return other.owner == pod.owner
    return bool(pod.labels) and other.labels == pod.labels
