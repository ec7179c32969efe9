"""Where a decision is by the rules, and still probably not what the pod's author meant."""

from collections.abc import Iterator
from itertools import compress

from msgspec.structs import replace

from kubenear.advice.causes.landing import trade
from kubenear.advice.situation import Situation
from kubenear.advice.terms import ored_exclusions
from kubenear.advice.words import agree, asked, either, names, shown
from kubenear.engine.nodes import untolerated
from kubenear.engine.obstacles import Obstacles
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import counted, some
from kubenear.model.labels import HOSTNAME, Labels, Selector
from kubenear.model.node import CORDON, Node
from kubenear.model.pod import Pod
from kubenear.model.results import Explanation


def pitfalls(situation: Situation, pod: Pod, explanation: Explanation) -> Iterator[str]:
    nodes = situation.cluster.nodes
    if explanation.preemption and not explanation.group:
        yield from _preemption_ignores_scores(situation, pod, explanation.preemption.node)
    if (node := nodes.get(explanation.current_node or explanation.node or "")) is None:
        return
    obstacles = Obstacles(situation.engine, pod)
    yield from _unlabelled(situation, obstacles, node)
    yield from _tolerated_cordon(situation, pod, node, explanation)
    yield from _ored(situation, pod, node)
    yield from _outvoted(pod, explanation)
    yield from _unattracted(situation, obstacles, node)


def _unlabelled(situation: Situation, obstacles: Obstacles, node: Node) -> Iterator[str]:
    nodes = situation.cluster.nodes
    for term in obstacles.pod.spec.pod_terms:
        if not term.anti or term.weight:
            continue
        key = term.topology_key
        hidden = [pod for pod in obstacles.sought(term) if key not in nodes.labels_of(pod.node)]
        places = some(sorted({pod.node for pod in hidden}), 2)
        unseen = f"{names(hidden)} on {places} {agree(len(hidden), 'is', 'are')} invisible to it"
        mend = f"Label the node, and require the key with node affinity ({key} Exists)."
        if key not in node.labels:
            also = f", and {unseen}" if hidden else ""
            yield f"{node.name} has no label {key}, so its pod anti-affinity does not apply there{also}. {mend}"
        elif hidden:
            yield f"Its pod anti-affinity needs the label {key}, so {unseen}. {mend}"


def _tolerated_cordon(situation: Situation, pod: Pod, node: Node, explanation: Explanation) -> Iterator[str]:
    blanket = next((each for each in pod.spec.tolerations if each.tolerates(CORDON)), None)
    if node.cordoned and blanket and not pod.belongs_to_node:
        which = f"toleration of {blanket.key}" if blanket.key else "keyless Exists toleration also"
        loads = [
            len(situation.cluster.pods.by_node.get(name, ())) for name in (node.name, *situation.cluster.nodes.names)
        ]
        emptiest = loads[0] == min(loads) < max(loads) and node.name in explanation.best
        drained = ", and draining has made it the emptiest node, which scores best" if emptiest else ""
        mend = "List only the taints that it needs."
        yield f"{node.name} is cordoned, but the pod's {which} tolerates the cordon{drained}. {mend}"


def _ored(situation: Situation, pod: Pod, node: Node) -> Iterator[str]:
    terms, nodes = pod.spec.node_affinity.required or (), situation.cluster.nodes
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
        mend = "Require the affinity" + (", or drop the soft spread" if spread and pod.spec.spread else "")
        numbers = "" if (told := trade(liked, winner)) in (explanation.why or "") else f"{told}."
        yield f"{numbers}{lone} {mend}.".strip()


def _unattracted(situation: Situation, obstacles: Obstacles, node: Node) -> Iterator[str]:
    pod, nodes = obstacles.pod, situation.cluster.nodes.nodes
    keyed = tuple(each for each in pod.spec.tolerations if each.key)
    taints = dict.fromkeys(taint for each in obstacles.feasible() for taint in untolerated(each.taints, (), hard=True))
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
        mend = "To keep it there, label those nodes and add a nodeSelector."
        if marks:
            _, key, value = marks[0]
            selecting = replace(
                pod, spec=replace(pod.spec, node_selector=Labels({**pod.spec.node_selector, key: value}))
            )
            if then := situation.decide(selecting).node:
                mend = f"To keep it there, add the nodeSelector {key}={shown(value)}, which gives {then}."
        why = "a toleration attracts nothing and gives no points"
        yield f"Its toleration of {taint} permits {names(pool)}, but {why}. {mend}"
        return


def _preemption_ignores_scores(situation: Situation, pod: Pod, chosen: str) -> Iterator[str]:
    nodes, affinity = situation.cluster.nodes, pod.spec.node_affinity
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
        cheap, dear = (situation.decide(each, preempt=True).eviction for each in (pod, insisting))
        if cheap and dear:
            low, high = (max(victim.priority for victim in each.victims) for each in (cheap, dear))
            picks = (
                f"the lower-priority victim ({low} against {high} on {nodes.names[dear.row]})"
                if low < high
                else f"the node where it does least harm, not {nodes.names[dear.row]}"
            )
            swap = ", or swap the victims' priorities" if low < high else ""
            yield (
                f"Preemption ignores scores, and so its preferred node affinity: it picks {picks}. "
                f"Require the affinity{swap}."
            )
