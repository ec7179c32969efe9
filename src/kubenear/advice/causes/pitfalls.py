"""Where a decision is by the rules, and still probably not what the pod's author meant."""

from collections.abc import Iterator
from itertools import compress

from msgspec.structs import replace

from kubenear.advice.causes.chosen_node import trade
from kubenear.advice.context import AdviceContext
from kubenear.advice.terms import ored_exclusions
from kubenear.advice.words import agree, asked, either, names, shown
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.state.nodes import untolerated
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import counted, some
from kubenear.model.labels import HOSTNAME, Labels, Selector
from kubenear.model.node import CORDON, Node
from kubenear.model.pod import Pod
from kubenear.results.placement import Explanation


def pitfalls(context: AdviceContext, pod: Pod, explanation: Explanation) -> Iterator[str]:
    nodes = context.cluster.nodes
    if explanation.preemption and not explanation.group:
        yield from _preemption_ignores_scores(context, pod, explanation.preemption.node)
    if (node := nodes.get(explanation.current_node or explanation.node or "")) is None:
        return
    failures = FilterFailures(context.engine, pod)
    yield from _unlabelled(context, failures, node)
    yield from _tolerated_cordon(context, pod, node, explanation)
    yield from _ored(context, pod, node)
    yield from _outvoted(pod, explanation)
    yield from _unattracted(context, failures, node)


def _unlabelled(context: AdviceContext, failures: FilterFailures, node: Node) -> Iterator[str]:
    nodes = context.cluster.nodes
    for term in failures.pod.spec.pod_terms:
        if not term.anti or term.weight:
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
    blanket = next((each for each in pod.spec.tolerations if each.tolerates(CORDON)), None)
    if node.cordoned and blanket and not pod.belongs_to_node:
        which = f"toleration of {blanket.key}" if blanket.key else "keyless Exists toleration also"
        loads = [len(context.cluster.pods.by_node.get(name, ())) for name in (node.name, *context.cluster.nodes.names)]
        emptiest = loads[0] == min(loads) < max(loads) and node.name in explanation.best
        drained = ", and draining has made it the emptiest node, which scores best" if emptiest else ""
        fix = "List only the taints that it needs."
        yield f"{node.name} is cordoned, but the pod's {which} tolerates the cordon{drained}. {fix}"


def _ored(context: AdviceContext, pod: Pod, node: Node) -> Iterator[str]:
    terms, nodes = pod.spec.node_affinity.required or (), context.cluster.nodes
    if not (exclusions := ored_exclusions(terms)):
        return
    passed = {
        name: number
        for number, term in reversed(list(enumerate(terms, 1)))
        for name in compress(nodes.names, nodes.in_term(term))
    }
    meant = [name for name in compress(nodes.names, nodes.selected(Selector(tuple(exclusions)))) if name in passed]
    if unwanted := sorted(passed.keys() - meant, key=lambda name: (name != node.name, name)):
        passes = either([f"{name} passes term {passed[name]}" for name in unwanted[:2]], "and")
        remains = f"only {some(meant)} then {agree(len(meant), 'remains', 'remain')}" if meant else "none then remains"
        yield (
            f"The terms of its node affinity are ORed: {passes}, so {len(nodes) - len(passed):,} of "
            f"{counted(len(nodes), 'node')} are excluded. "
            f"Put {either(list(map(asked, exclusions)), 'and')} in one term; {remains}."
        )


def _outvoted(pod: Pod, explanation: Explanation) -> Iterator[str]:
    winner = next((each for each in explanation.nodes if each.name == explanation.node), None)
    scored = [each for each in explanation.nodes if "NodeAffinity" in each.scores]
    if winner is None or winner not in scored:
        return
    liked = max(scored, key=lambda each: (each.scores["NodeAffinity"], sum(each.scores.values())))
    if liked.scores["NodeAffinity"] > winner.scores["NodeAffinity"] and liked.name not in explanation.best:
        lone = (
            " A lone weight is normalised, so 1 and 100 are the same."
            if len(pod.spec.node_affinity.preferred) == 1
            else ""
        )
        spread = liked.scores.get("PodTopologySpread", 0) < winner.scores.get("PodTopologySpread", 0)
        fix = "Require the affinity" + (", or drop the soft spread" if spread and pod.spec.spread else "")
        numbers = "" if (told := trade(liked, winner)) in (explanation.why or "") else f"{told}."
        yield f"{numbers}{lone} {fix}.".strip()


def _unattracted(context: AdviceContext, failures: FilterFailures, node: Node) -> Iterator[str]:
    pod, nodes = failures.pod, context.cluster.nodes.nodes
    keyed = tuple(each for each in pod.spec.tolerations if each.key)
    taints = dict.fromkeys(taint for each in failures.feasible() for taint in untolerated(each.taints, (), hard=True))
    for taint in taints:
        if (
            taint.condition
            or taint.guards_control_plane
            or taint in node.taints
            or untolerated([taint], keyed, hard=True)
        ):
            continue
        pool, rest = (
            [each for each in nodes if taint in each.taints],
            [each for each in nodes if taint not in each.taints],
        )
        shared = set.intersection(*(set(each.labels.items()) for each in pool)) - {
            item for each in rest for item in each.labels.items()
        }
        marks = sorted(
            (value != taint.value and key != taint.key, key, value) for key, value in shared if key != HOSTNAME
        )
        fix = "To keep it there, label those nodes and add a nodeSelector."
        if marks:
            _, key, value = marks[0]
            selecting = replace(
                pod, spec=replace(pod.spec, node_selector=Labels({**pod.spec.node_selector, key: value}))
            )
            if then := context.decide(selecting).node:
                fix = f"To keep it there, add the nodeSelector {key}={shown(value)}, which gives {then}."
        why = "a toleration attracts nothing and gives no points"
        yield f"Its toleration of {taint} permits {names(pool)}, but {why}. {fix}"
        return


def _preemption_ignores_scores(context: AdviceContext, pod: Pod, chosen: str) -> Iterator[str]:
    nodes, affinity = context.cluster.nodes, pod.spec.node_affinity
    wishes = [
        term
        for _, term in sorted(affinity.preferred, key=lambda each: -each[0])
        if not nodes.in_term(term)[nodes.rows[chosen]]
    ]
    for wish in wishes[:1]:
        terms = tuple(
            NodeTerm(term.labels + wish.labels, term.names + wish.names) for term in affinity.required or [NodeTerm()]
        )
        insisting = replace(pod, spec=replace(pod.spec, node_affinity=replace(affinity, required=terms)))
        cheap, dear = (context.decide(each, preempt=True).eviction for each in (pod, insisting))
        if cheap and dear:
            low, high = (max(victim.priority for victim in each.victims) for each in (cheap, dear))
            picks = (
                f"the lower-priority victim ({low} against {high} on {dear.node})"
                if low < high
                else f"the node where it does least harm, not {dear.node}"
            )
            swap = ", or swap the victims' priorities" if low < high else ""
            yield (
                f"Preemption ignores scores, and so its preferred node affinity: it picks {picks}. "
                f"Require the affinity{swap}."
            )
