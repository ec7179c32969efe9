"""The clause about a topology spread constraint."""

from collections import Counter

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.taints import main_taints
from kubenear.advice.words import agree, domain_noun, domains_are_nodes, either, state
from kubenear.engine.plugins.node_affinity import NODE_AFFINITY, NODE_SELECTOR
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread.filtering import SPREAD
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.plugins.unschedulable import CORDONS
from kubenear.engine.queries.filter_failures import FilterFailures, Step
from kubenear.model.diagnostic import counted, some_of

_MOST_DOMAINS = 6
_WHATEVER_THE_LOAD = (TAINTS, CORDONS, NODE_SELECTOR, NODE_AFFINITY)
"""Stages that close a domain to the pod for good, though the constraint may go on counting it."""


def spread(context: CauseContext) -> Clause:
    """Give the counts behind a hard spread constraint, and say why the pod cannot go to the emptiest domains."""
    key = context.failure.subject
    noun = domain_noun(key)
    if context.failure.even_when_empty:
        return Clause(f"its spread needs the label {key}, which {context.these_with_verb('lacks', 'lack')}")
    constraint, counts = context.failures.spread_state(key)
    facts = [f"matching pods: {_listed(counts)}; maxSkew {constraint.max_skew}"]
    if len(counts) < constraint.min_domains:
        too_few = f"there {agree(len(counts), 'is', 'are')} only {counted(len(counts), noun)}"
        text = f"its {noun} spread has minDomains {constraint.min_domains} and {too_few}, so the minimum counts as 0"
        return Clause(text, facts)
    fewest = min(counts.values(), default=0)
    emptiest = [name for name, count in counts.items() if count == fewest]
    inside = context.every_node.with_label(key, emptiest)
    steps = list(context.failures.steps(inside))
    reasons = _other_reasons(context.failures, steps, key)
    if context.left or not reasons:
        return Clause(f"its {noun} spread rules out {context.these}", facts)
    domains = either(emptiest, "and")
    facts.append(f"{domains} {agree(len(emptiest), 'sets', 'set')} the minimum, {fewest}")
    verb = "still counts" if all(step.failure.stage in _WHATEVER_THE_LOAD for step in steps) else "leaves only"
    whose = f"which {agree(len(inside), 'is', 'are')}" if domains_are_nodes(key) else "whose nodes are all"
    return Clause(f"its {noun} spread {verb} {domains}, {whose} {either(reasons)}", facts)


def _listed(counts: dict[str, int]) -> str:
    """List the domains with their counts: by name if all can be shown, and otherwise the emptiest first."""
    order = sorted(counts) if len(counts) <= _MOST_DOMAINS else sorted(counts, key=counts.__getitem__)
    return some_of([f"{name} {counts[name]}" for name in order[:_MOST_DOMAINS]], len(order))


def _other_reasons(failures: FilterFailures, steps: list[Step], key: str) -> list[str]:
    """The three commonest reasons for which the steps rule nodes out, apart from the spread over this key."""
    nodes_by_reason: Counter[str] = Counter()
    for step in steps:
        failure = step.failure
        if failure.stage is TAINTS:
            for taint, count in main_taints(failures, step.failed).items():
                nodes_by_reason[state(taint)] += count
        elif failure.stage is RESOURCES:
            nodes_by_reason[f"short of {failure.subject}"] += len(step.failed)
        elif failure.stage is CORDONS:
            nodes_by_reason["cordoned"] += len(step.failed)
        elif not (failure.stage is SPREAD and failure.subject == key):
            nodes_by_reason[f"ruled out by {failure.check.title}"] += len(step.failed)
    return [reason for reason, _ in nodes_by_reason.most_common(3)]
