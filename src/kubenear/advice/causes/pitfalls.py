"""Where a decision is by the rules, and still probably not what the pod's author meant."""

from collections.abc import Iterator
from itertools import compress

from msgspec.structs import replace

from kubenear.advice.causes.chosen_node import compare_scores, total_score, verdict_on
from kubenear.advice.context import AdviceContext
from kubenear.advice.node_life import reserves
from kubenear.advice.terms import ored_exclusions
from kubenear.advice.words import agree, all_asked, either, names, shown
from kubenear.engine.plugins import node_affinity, spread
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.state.nodes import untolerated
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import counted, some
from kubenear.model.labels import HOSTNAME, Labels, Selector
from kubenear.model.node import CORDON, Node, Taint
from kubenear.model.pod import Pod
from kubenear.results.placement import Explanation


def pitfalls(context: AdviceContext, pod: Pod, explanation: Explanation) -> Iterator[str]:
    """Notes on the node that the pod has or would get, each with what to do. The pod must not be in the cluster."""
    if explanation.preemption and context.cluster.budgets:
        from kubenear.advice.broken_budgets import eviction_notes  # Most explanations start sooner without it.

        yield from eviction_notes(context, explanation.preemption.victims)
    if explanation.preemption and not explanation.group:
        yield from _preemption_ignores_scores(context, pod, explanation.preemption.node)
    node = context.cluster.nodes.get(explanation.current_node or explanation.node or "")
    if node is None:
        return
    failures = FilterFailures(context.engine, pod)
    yield from _anti_affinity_without_label(context, failures, node)
    yield from _tolerated_cordon(context, pod, node, explanation)
    yield from _ored_terms(context, pod, node)
    yield from _outvoted_preference(pod, explanation)
    yield from _toleration_without_selector(context, failures, node)


def _anti_affinity_without_label(context: AdviceContext, failures: FilterFailures, node: Node) -> Iterator[str]:
    """Required anti-affinity ignores a node that lacks its topology key, and the pods on such a node."""
    nodes = context.cluster.nodes
    for term in failures.pod.spec.pod_terms:
        if not term.is_required_anti_affinity:
            continue
        key = term.topology_key
        hidden = [pod for pod in failures.matched_by(term) if key not in nodes.labels_of(pod.node)]
        places = some(sorted({pod.node for pod in hidden}), 2)
        unseen = f"{names(hidden)} on {places} {agree(len(hidden), 'is', 'are')} invisible to it"
        fix = f"Label the node, and require the key with node affinity ({key} Exists)."
        if key not in node.labels:
            also = f", and {unseen}" if hidden else ""
            yield f"{node.name} has no label {key}, so its pod anti-affinity does not apply there{also}. {fix}"
        elif hidden:
            yield f"Its pod anti-affinity needs the label {key}, so {unseen}. {fix}"


def _tolerated_cordon(context: AdviceContext, pod: Pod, node: Node, explanation: Explanation) -> Iterator[str]:
    """A pod that tolerates the cordon can go to a node that is being drained."""
    toleration = next((each for each in pod.spec.tolerations if each.tolerates(CORDON)), None)
    if toleration is None or not node.cordoned or pod.belongs_to_node:
        return
    which = f"toleration of {toleration.key}" if toleration.key else "keyless Exists toleration also"
    note = f"{node.name} is cordoned, but the pod's {which} tolerates the cordon"
    pod_counts = {name: len(context.cluster.pods.by_node.get(name, ())) for name in context.cluster.nodes.names}
    fewest, most = min(pod_counts.values()), max(pod_counts.values())
    if fewest < most and pod_counts[node.name] == fewest and node.name in explanation.best:
        note += ", and draining has made it the emptiest node, which scores best"
    yield f"{note}. List only the taints that it needs."


def _ored_terms(context: AdviceContext, pod: Pod, node: Node) -> Iterator[str]:
    """Exclusions in separate terms of a node affinity let in the nodes that they were meant to keep out."""
    terms, nodes = pod.spec.node_affinity.required or (), context.cluster.nodes
    exclusions = ored_exclusions(terms)
    if not exclusions:
        return
    first_term_passed: dict[str, int] = {}
    for number, term in enumerate(terms, 1):
        for name in compress(nodes.names, nodes.in_term(term)):
            first_term_passed.setdefault(name, number)
    not_excluded = compress(nodes.names, nodes.selected(Selector(tuple(exclusions))))
    meant = [name for name in not_excluded if name in first_term_passed]
    unwanted = sorted(first_term_passed.keys() - meant, key=lambda name: (name != node.name, name))
    if not unwanted:
        return
    passes = either([f"{name} passes term {first_term_passed[name]}" for name in unwanted[:2]], "and")
    remains = f"only {some(meant)} then {agree(len(meant), 'remains', 'remain')}" if meant else "none then remains"
    yield (
        f"The terms of its node affinity are ORed: {passes}, so {len(nodes) - len(first_term_passed):,} of "
        f"{counted(len(nodes), 'node')} are excluded. Put {all_asked(exclusions)} in one term; {remains}."
    )


def _outvoted_preference(pod: Pod, explanation: Explanation) -> Iterator[str]:
    """Preferred node affinity is one score among several, and the others can outweigh it."""
    affinity_score, spread_score = node_affinity.PLUGIN.name, spread.PLUGIN.name
    winner = verdict_on(explanation, explanation.node)
    if winner is None or affinity_score not in winner.scores:
        return
    scored = [each for each in explanation.nodes if affinity_score in each.scores]
    preferred = max(scored, key=lambda each: (each.scores[affinity_score], total_score(each)))
    if preferred.scores[affinity_score] <= winner.scores[affinity_score] or preferred.name in explanation.best:
        return
    sentences = [f"{compare_scores(preferred, winner)}."]
    if len(pod.spec.node_affinity.preferred) == 1:
        sentences.append("A lone weight is normalised, so 1 and 100 are the same.")
    if pod.spec.spread and preferred.scores.get(spread_score, 0) < winner.scores.get(spread_score, 0):
        sentences.append("Require the affinity, or drop the soft spread.")
    else:
        sentences.append("Require the affinity.")
    yield " ".join(sentences)


def _toleration_without_selector(context: AdviceContext, failures: FilterFailures, node: Node) -> Iterator[str]:
    """A toleration lets a pod onto a tainted pool, but does not keep it there."""
    pod = failures.pod
    taint = _taint_of_unused_pool(failures, node)
    if taint is None:
        return
    nodes = context.cluster.nodes.nodes
    pool = [each for each in nodes if taint in each.taints]
    fix = "To keep it there, label those nodes and add a nodeSelector."
    if labels := _labels_of_pool(taint, pool, nodes):
        key, value = labels[0]
        node_selector = Labels({**pod.spec.node_selector, key: value})
        decision = context.decide(replace(pod, spec=replace(pod.spec, node_selector=node_selector)))
        if decision.node:
            fix = f"To keep it there, add the nodeSelector {key}={shown(value)}, which gives {decision.node}."
    why = "a toleration attracts nothing and gives no points"
    yield f"Its toleration of {taint} permits {names(pool)}, but {why}. {fix}"


def _taint_of_unused_pool(failures: FilterFailures, node: Node) -> Taint | None:
    """The first taint of a feasible node that the pod tolerates by its key, and that the pod's own node lacks."""
    keyed = tuple(each for each in failures.pod.spec.tolerations if each.key)
    for feasible in failures.feasible():
        for taint in untolerated(feasible.taints, (), hard=True):
            marks_pool = reserves(taint) and not taint.guards_control_plane
            if marks_pool and taint not in node.taints and not untolerated([taint], keyed, hard=True):
                return taint
    return None


def _labels_of_pool(taint: Taint, pool: list[Node], nodes: list[Node]) -> list[tuple[str, str]]:
    """The labels that every node of the pool has and no other does. Those that resemble the taint come first."""
    shared = set.intersection(*(set(node.labels.items()) for node in pool))
    for node in nodes:
        if taint not in node.taints:
            shared.difference_update(node.labels.items())
    labels = sorted((key, value) for key, value in shared if key != HOSTNAME)
    resembling = [(key, value) for key, value in labels if key == taint.key or value == taint.value]
    return resembling + [each for each in labels if each not in resembling]


def _preemption_ignores_scores(context: AdviceContext, pod: Pod, chosen: str) -> Iterator[str]:
    """Preemption picks a node by its victims, whatever the pod's preferred node affinity says."""
    nodes = context.cluster.nodes
    heaviest_first = sorted(pod.spec.node_affinity.preferred, key=lambda each: -each[0])
    unmet = [term for _, term in heaviest_first if not nodes.in_term(term)[nodes.rows[chosen]]]
    if not unmet:
        return
    actual = context.decide(pod, preempt=True).eviction
    if_required = context.decide(_requiring(pod, unmet[0]), preempt=True).eviction
    if not (actual and if_required):
        return
    low = max(victim.priority for victim in actual.victims)
    high = max(victim.priority for victim in if_required.victims)
    if low < high:
        picks = f"the lower-priority victim ({low} against {high} on {if_required.node})"
        fix = "Require the affinity, or swap the victims' priorities."
    else:
        picks = f"the node where it does least harm, not {if_required.node}"
        fix = "Require the affinity."
    yield f"Preemption ignores scores, and so its preferred node affinity: it picks {picks}. {fix}"


def _requiring(pod: Pod, wanted: NodeTerm) -> Pod:
    """The pod with a term added to each term of its required node affinity."""
    affinity = pod.spec.node_affinity
    terms = affinity.required or (NodeTerm(),)
    required = tuple(NodeTerm(term.labels + wanted.labels, term.names + wanted.names) for term in terms)
    return replace(pod, spec=replace(pod.spec, node_affinity=replace(affinity, required=required)))
