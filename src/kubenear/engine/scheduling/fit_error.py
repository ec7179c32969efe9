"""Why no node was feasible, counted as kube-scheduler counts it."""

from collections import Counter

import numpy as np

from kubenear.engine.arrays import Mask
from kubenear.engine.scheduling.cycle import CheckResult

NO_NODES = "no nodes available to schedule pods"
NEVER_PREEMPTS = "preemption: not eligible due to preemptionPolicy=Never."
AWAITS_VICTIMS = "preemption: not eligible due to a terminating pod on the nominated node."
NO_VICTIMS = "preemption: evicting pods of lower priority would not help."


def unavailable(node_count: int, why: str) -> str:
    return f"0/{node_count} nodes are available: {why}{'' if why.endswith('?') else '.'}"


def diagnose(outcomes: list[CheckResult], node_count: int) -> tuple[str, Mask]:
    """The message, in which a node counts under its first failing plugin, and the nodes that eviction may help."""
    counts: Counter[str] = Counter()
    left = np.ones(node_count, dtype=np.bool_)
    resolvable = ~left
    reached, rule = left, None
    for outcome in outcomes:
        if outcome.rule is not rule or not outcome.rule.reports_all:
            reached, rule = left, outcome.rule
        failed = reached & ~outcome.passed
        if count := int(np.count_nonzero(failed)):
            counts[outcome.check.message] += count
            resolvable |= failed & outcome.check.resolvable
            left = left & outcome.passed
    reasons = sorted(f"{count} {message}" for message, count in counts.items())
    return unavailable(node_count, ", ".join(reasons)), resolvable
