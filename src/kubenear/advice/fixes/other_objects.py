"""Patches to other objects than the pod's own template: to a node, or to the strategy of a stuck rollout."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost, Edit, apply, removing, setting
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.whatif.rollout import leaving_order
from kubenear.advice.words import shown
from kubenear.engine.plugins.node_affinity import NODE_SELECTOR
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.plugins.unschedulable import CORDONS
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.sources import read_again
from kubenear.model.identity import NODE, Identity
from kubenear.model.labels import HOSTNAME, Labels
from kubenear.model.node import CORDON, Node
from kubenear.model.pod import Pod

_NODE_STAGES = {CORDONS, TAINTS, NODE_SELECTOR}


def node_offers(
    context: AdviceContext, pod: Pod, similar_nodes: Sequence[SimilarNodes], only: Node | None
) -> Iterator[Offer]:
    fitting = [each for each in similar_nodes if each.failures and {one.stage for one in each.failures} <= _NODE_STAGES]
    for similar in [each for each in fitting if not (each.down or each.control_plane)][:4]:
        node = similar.nodes[0]
        edits = _node_edits(FilterFailures(context.engine, pod), node)
        written = context.sources.written(Identity(NODE, "", node.name))
        if not (edits and written and (result := apply(written, edits)) and (read := read_again(result[0], ""))):
            continue
        changed = replace(node, labels=Labels(node.labels | read.labels), taints=read.taints, cordoned=read.cordoned)
        with context.cluster.trial():
            context.cluster.set_node(node.name, changed)
            passes = FilterFailures(context.engine, pod).passes(changed)
            then = context.decide(pod, context.companions(pod)).node if passes or not only else None
        if then:
            yield Offer(f"Node/{node.name}", edits, result[1], then)


def _node_edits(failures: FilterFailures, node: Node) -> list[Edit] | None:
    """A label is added, but never changed: other pods may rely on it."""
    edits, taints = [], failures.taints(node)
    stages = {each.stage for each in failures.at(node)}
    changes = [
        change
        for index, taint in enumerate(node.taints)
        if taint == CORDON and taint in taints
        for change in removing(("spec", "taints", index))
    ]
    changes += setting(("spec", "unschedulable"), False) if CORDONS in stages else ()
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
    for key, value in failures.pod.spec.node_selector.items():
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


def after_one_leaves(context: AdviceContext, pod: Pod) -> str | None:
    """The node that a rollout's pod gets once the controller has taken down one old replica."""
    cluster = context.cluster
    old = [each for each in cluster.pods.by_key.values() if is_older(each, pod)]
    if not old or any(each.terminating for each in old):
        return None
    with cluster.trial():
        cluster.set_pod(leaving_order(old)[0].key, None)
        return context.decide(pod, context.companions(pod)).node


def strategy_offers(context: AdviceContext, pod: Pod) -> Iterator[Offer]:
    workload = context.sources.workload_of(pod)
    if not (workload and workload.rolling and workload.controller.has_scale):
        return
    strategy = workload.controller.update_strategy
    assert strategy is not None
    share = workload.rolling.unavailable.rounded_down(workload.replicas) + 1
    written = context.sources.written(workload.identity)
    path = "spec", strategy.field, "rollingUpdate", "maxUnavailable"
    edit = Edit(
        f"set maxUnavailable: {share}",
        f"{workload.replicas - share} of {workload.replicas} replicas serve during a rollout",
        Cost.SLIP,
        setting(path, share),
    )
    serving = sum(bool(each.node) and each.health == "ready" for each in context.family(workload))
    if (
        written
        and serving > workload.replicas - share
        and (node := after_one_leaves(context, pod))
        and (result := apply(written, [edit]))
    ):
        yield Offer(str(workload.identity), [edit], result[1], node)
