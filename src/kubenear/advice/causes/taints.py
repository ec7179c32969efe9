"""Clauses about nodes that keep a pod off: cordons and taints."""

from collections import Counter

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.node_life import reserves, transition_of, transition_of_node
from kubenear.advice.words import either, state
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.queries.node_list import NodeList
from kubenear.model.diagnostic import quoted
from kubenear.model.node import Taint, Toleration


def cordons(context: CauseContext) -> Clause:
    """Name the nodes that are cordoned, and the first that is so because it is being removed."""
    leaving = [(node, each) for node, _ in context.failed.by_taints() if (each := transition_of_node(node))]
    facts = [f"{node.name} is {each.state}: {each.meaning}" for node, each in leaving[:1]]
    return Clause(f"{context.these_with_verb('is', 'are')} cordoned", facts)


def taints(context: CauseContext) -> Clause:
    """Name the failed nodes' taints, the commonest first, and the pod's tolerations that have the right key."""
    commonest = [taint for taint, _ in main_taints(context.failures, context.failed).most_common()]
    states = list(dict.fromkeys(map(state, commonest)))
    text = f"{context.these_with_verb('is', 'are')} {either(states)}"
    facts = list(dict.fromkeys(each.meaning for each in map(transition_of, commonest[:2]) if each))
    if not any(map(reserves, commonest)):
        return Clause(text, facts)
    for taint in commonest[:2]:
        if reserves(taint):
            facts += [_mismatch(each, taint) for each in context.pod.spec.tolerations if each.key == taint.key]
    return Clause(f"{text}, which it does not tolerate", facts)


def main_taints(failures: FilterFailures, nodes: NodeList) -> Counter[Taint]:
    """Count nodes that have untolerated taints by the one to name for each. One for its state comes first."""
    counts: Counter[Taint] = Counter()
    for node, count in nodes.by_taints():
        untolerated = failures.taints(node)
        counts[next((each for each in untolerated if not reserves(each)), untolerated[0])] += count
    return counts


def _mismatch(toleration: Toleration, taint: Taint) -> str:
    """Say why a toleration that has the key of a taint does not tolerate it."""
    if toleration.accepts_value(taint.value):
        differing = f"effect {toleration.effect}"
    elif toleration.comparison:
        differing = f"whole numbers {'above' if toleration.comparison == 'Gt' else 'below'} {toleration.value}"
    else:
        differing = f"value {quoted(toleration.value or '')}"
    return f"its toleration of {toleration.key} is for {differing}, but the taint is {taint}"
