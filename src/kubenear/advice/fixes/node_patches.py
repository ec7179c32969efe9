"""Fixes that patch a node: lifting its cordon, removing a taint or adding a label."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost, Edit, FieldChange, apply, removing, setting
from kubenear.advice.fixes.ranking import Offer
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
_MOST_NODES = 4


def node_offers(
    context: AdviceContext, pod: Pod, similar_nodes: Sequence[SimilarNodes], only: Node | None
) -> Iterator[Offer]:
    """Yield patches to single nodes after which the pod is placed. With `only`, the patched node must be feasible."""
    patchable = [each for each in similar_nodes if _is_patchable(each)]
    for similar in patchable[:_MOST_NODES]:
        offer = None
        with context.group_trials.trying(f"a patch to node {similar.nodes[0].name}"):
            offer = _offer(context, pod, similar.nodes[0], must_pass=only is not None)
        if offer:
            yield offer


def _is_patchable(similar: SimilarNodes) -> bool:
    if similar.down or similar.control_plane or not similar.failures:
        return False
    return all(each.stage in _NODE_STAGES for each in similar.failures)


def _offer(context: AdviceContext, pod: Pod, node: Node, must_pass: bool) -> Offer | None:
    identity = Identity(NODE, "", node.name)
    edits, written = _node_edits(FilterFailures(context.engine, pod), node), context.sources.written(identity)
    if not (edits and written):
        return None
    patched = apply(written, edits)
    if patched is None:
        return None
    read = read_again(patched.document, "")
    if read is None:
        return None
    changed = replace(node, labels=Labels(node.labels | read.labels), taints=read.taints, cordoned=read.cordoned)
    with context.cluster.trial():
        context.cluster.set_node(node.name, changed)
        if must_pass and not FilterFailures(context.engine, pod).passes(changed):
            return None
        decided = context.decide(pod, context.companions(pod)).node
    return Offer(identity, edits, patched.patch, decided, patched_node=changed) if decided else None


def _node_edits(failures: FilterFailures, node: Node) -> list[Edit]:
    """Return no edits if the node cannot be made to match the pod's nodeSelector, or should keep its taints."""
    missing = {key: value for key, value in failures.pod.spec.node_selector.items() if node.labels.get(key) != value}
    if not all(_may_add_label(node, key) for key in missing):
        return []
    if any(taint.key in (node.allocatable or ()) for taint in failures.taints(node)):
        return []  # Such a taint keeps the node's devices for the pods that ask for them.
    edits = _taint_edits(failures, node)
    for key, value in missing.items():
        summary, gives_up = f"label {node.name} {key}={shown(value)}", "only if that is true of the node"
        edits.append(Edit(summary, gives_up, Cost.NODE, setting(("metadata", "labels", key), value)))
    return edits


def _may_add_label(node: Node, key: str) -> bool:
    """A label is never changed, since other pods may rely on it. Nor is a node given a host name or a role."""
    return key not in node.labels and key != HOSTNAME and not key.startswith("node-role.")


def _taint_edits(failures: FilterFailures, node: Node) -> list[Edit]:
    """Lift the cordon, and remove each other taint that the pod does not tolerate."""
    untolerated = failures.taints(node)
    uncordon, edits = list[FieldChange](), list[Edit]()
    for index, taint in enumerate(node.taints):
        if taint not in untolerated:
            continue
        removal = removing(("spec", "taints", index))
        if taint == CORDON:
            uncordon += removal
        else:
            summary = f"take the taint {taint} off {node.name}"
            edits.append(Edit(summary, "any pod may then run there", Cost.SOFTEN + 5, removal))
    if any(each.stage is CORDONS for each in failures.at(node)):
        uncordon += setting(("spec", "unschedulable"), False)
    if uncordon:
        gives_up = "only if its maintenance is over"
        edits.insert(0, Edit(f"uncordon {node.name}", gives_up, Cost.CORRECT + 5, tuple(uncordon)))
    return edits
