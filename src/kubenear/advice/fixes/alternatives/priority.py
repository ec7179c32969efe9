"""Whether a higher priority would let a pod in, and whom it would then evict."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.words import names
from kubenear.engine.scheduling.decision import NoPreemption
from kubenear.model.pod import Pod
from kubenear.results.placement import Alternative

_HIGHEST_PRIORITY = 10**9
"""The highest value that a user's PriorityClass may have."""


class _Preemption(NamedTuple):
    node: str | None
    victims: Sequence[Pod]
    gave_up: bool = False


def raise_priority(context: AlternativeContext) -> Finding:
    """Try the highest priority and, if that evicts pods, one that is just above theirs."""
    pod = context.pod
    node, victims, gave_up = _at_priority(context, max(_HIGHEST_PRIORITY, pod.priority))
    if gave_up:
        return Finding()
    if node is None:
        return Finding(useless="a higher priority")
    if any(is_older(each, pod) or _is_sibling(each, pod) for each in victims):
        return Finding(useless="a higher priority (it would evict its own replicas)")
    if context.companions:
        return Finding(Alternative("give the group a higher priority", node, "it takes the room of other pods"))
    if not victims:
        return Finding(Alternative("give it a higher priority", node, "it takes room that is held for a nominated pod"))
    above = max(each.priority for each in victims)
    modest = _at_priority(context, max(above + 1, pod.priority))
    if modest.node and modest.victims:
        summary = "let it preempt" if above < pod.priority else f"give it a priority above {above:,}"
        return Finding(Alternative(summary, modest.node, f"it evicts {names(modest.victims)}"))
    return Finding(Alternative("give it a much higher priority", node, f"it evicts {names(victims)}"))


def _at_priority(context: AlternativeContext, priority: int) -> _Preemption:
    """Decide the pod as if it and its group had this priority and were allowed to preempt."""
    pod, *companions = (
        replace(each, spec=replace(each.spec, priority=priority, preemption_policy=""))
        for each in (context.pod, *context.companions)
    )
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
