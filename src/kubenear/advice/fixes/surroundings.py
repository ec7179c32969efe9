"""Patches to other objects than the pod's own template: to a node, or to the strategy of a stuck rollout."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubenear.advice.causes.nearness import Cohort
from kubenear.advice.causes.neighbours import is_older
from kubenear.advice.fixes.edits import Cost, Edit, apply, removing, setting
from kubenear.advice.fixes.offers import Offer
from kubenear.advice.situation import Situation
from kubenear.advice.whatif.rollout import leaving_order
from kubenear.advice.words import shown
from kubenear.engine.obstacles import Obstacles
from kubenear.engine.rule import Stage
from kubenear.manifests.expansion import key_of
from kubenear.manifests.kinds import display
from kubenear.manifests.sources import read_again
from kubenear.model.labels import HOSTNAME, Labels
from kubenear.model.node import CORDON, Node
from kubenear.model.pod import Pod

_NODE_STAGES = {Stage.CORDONS, Stage.TAINTS, Stage.NODE_SELECTOR}


def node_offers(situation: Situation, pod: Pod, cohorts: Sequence[Cohort], only: Node | None) -> Iterator[Offer]:
    fitting = [each for each in cohorts if each.obstacles and {one.stage for one in each.obstacles} <= _NODE_STAGES]
    for cohort in [each for each in fitting if not (each.down or each.control_plane)][:4]:
        node = cohort.nodes[0]
        edits = _node_edits(Obstacles(situation.engine, pod), node)
        written = situation.sources.written(("Node", "", node.name))
        if not (edits and written and (result := apply(written, edits)) and (read := read_again(result[0], ""))):
            continue
        changed = replace(node, labels=Labels(node.labels | read.labels), taints=read.taints, cordoned=read.cordoned)
        with situation.cluster.trial():
            situation.cluster.set_node(node.name, changed)
            passes = Obstacles(situation.engine, pod).passes(changed)
            then = situation.decide(pod, situation.companions(pod)).node if passes or not only else None
        if then:
            yield Offer(f"Node/{node.name}", edits, result[1], then)


def _node_edits(obstacles: Obstacles, node: Node) -> list[Edit] | None:
    """A label is added, but never changed: other pods may rely on it."""
    edits, taints = [], obstacles.taints(node)
    stages = {each.stage for each in obstacles.at(node)}
    changes = [
        change
        for index, taint in enumerate(node.taints)
        if taint == CORDON and taint in taints
        for change in removing(("spec", "taints", index))
    ]
    changes += setting(("spec", "unschedulable"), False) if Stage.CORDONS in stages else ()
    if changes:
        edits.append(Edit(f"uncordon {node.name}", "only if its maintenance is over", Cost.SLIP + 5, tuple(changes)))
    for index, taint in enumerate(node.taints):
        if taint in taints and taint != CORDON:
            edits.append(
                Edit(
                    f"take the taint {taint} off {node.name}",
                    "any pod may then run there",
                    Cost.SOFTEN + 5,
                    removing(("spec", "taints", index)),
                )
            )
    for key, value in obstacles.pod.spec.node_selector.items():
        if key == HOSTNAME or key.startswith("node-role.") or node.labels.get(key, value) != value:
            if node.labels.get(key) != value:
                return None
        elif key not in node.labels:
            edits.append(
                Edit(
                    f"label {node.name} {key}={shown(value)}",
                    "only if that is true of the node",
                    Cost.NODE,
                    setting(("metadata", "labels", key), value),
                )
            )
    return edits


def after_one_leaves(situation: Situation, pod: Pod) -> str | None:
    """The node that a rollout's pod gets once the controller has taken down one old replica."""
    cluster = situation.cluster
    old = [each for each in cluster.pods.by_key.values() if is_older(each, pod)]
    if not old or any(each.terminating for each in old):
        return None
    with cluster.trial():
        cluster.set_pod(leaving_order(old)[0].key, None)
        return situation.decide(pod, situation.companions(pod)).node


def strategy_offers(situation: Situation, pod: Pod) -> Iterator[Offer]:
    workload = situation.sources.maker(pod)
    if not (workload and workload.kind == "Deployment" and workload.rolling):
        return
    share = workload.rolling.unavailable.rounded_down(workload.replicas) + 1
    written = situation.sources.written(key_of(workload))
    path = "spec", "strategy", "rollingUpdate", "maxUnavailable"
    edit = Edit(
        f"set maxUnavailable: {share}",
        f"{workload.replicas - share} of {workload.replicas} replicas serve during a rollout",
        Cost.SLIP,
        setting(path, share),
    )
    serving = sum(bool(each.node) and each.health == "ready" for each in situation.family(workload))
    if (
        written
        and serving > workload.replicas - share
        and (node := after_one_leaves(situation, pod))
        and (result := apply(written, [edit]))
    ):
        yield Offer(display(key_of(workload)), [edit], result[1], node)
