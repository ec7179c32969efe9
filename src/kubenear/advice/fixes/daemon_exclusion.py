"""The fix for a DaemonSet's pod on a node that is not meant for daemons: to keep the DaemonSet off such nodes."""

from collections.abc import Iterator

from kubenear.advice.fixes.edits import Cost, Edit, FieldChange, appending, setting
from kubenear.advice.fixes.node_selection import NODE_AFFINITY_PATH
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.node_life import reserves
from kubenear.advice.words import names
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.manifests.readers.known_fields import REQUIRED
from kubenear.model.labels import HOSTNAME, Operator, Requirement
from kubenear.model.node import Node
from kubenear.model.quantity import PODS

_POOL_WORDS = "compute-type", "pool", "nodegroup", "instance-type", "type", "role"
"""Parts of the keys that name a sort of node, the most telling first."""


def exclusions(replicas: Replicas, target: PatchTarget) -> Iterator[list[Edit]]:
    """Propose a required node affinity that leaves out the pod's node, with those like it that run no such pod."""
    context, workload = target.advice, target.workload
    node = context.cluster.nodes.get(pinned_node(target.pod) or "")
    if not (node and workload and workload.controller.one_per_node):
        return
    failures = FilterFailures(context.engine, target.pod)
    failed = [] if failures.rejection else failures.at(node)
    if not failed:
        return
    takes_one_pod = (node.allocatable or {}).get(PODS, 2) <= 1
    is_hopeless = takes_one_pod or any(each.stage is RESOURCES and each.even_when_empty for each in failed)
    key = _key_of_pool(node, _nodes_with_a_daemon(replicas)) if is_hopeless else HOSTNAME
    if key not in node.labels:
        return
    wanted = Requirement(key, Operator.NOT_IN, (node.labels[key],))
    left_out = [each for each in context.cluster.nodes.nodes if each.labels.get(key) == node.labels[key]]
    cost = Cost.CORRECT + 5 if takes_one_pod else Cost.SOFTEN if is_hopeless else Cost.DROP - 1
    summary = f"keep it off {names(left_out)} with the node affinity {wanted}"
    yield [Edit(summary, f"{workload.name} does not run there", cost, _requiring(target, wanted))]


def _nodes_with_a_daemon(replicas: Replicas) -> list[Node]:
    """The nodes on which a pod of the DaemonSet runs or would."""
    nodes = replicas.context.cluster.nodes
    return [node for pod in (*replicas.existing, *replicas.before.placed) if (node := nodes.get(pod.node))]


def _key_of_pool(node: Node, served: list[Node]) -> str:
    """A label that sets the node's pool apart from every served node, or else the hostname."""
    shared = {label for each in served for label in each.labels.items()}
    own = sorted(key for key, value in node.labels.items() if (key, value) not in shared)
    tainted = [each.key for each in node.taints if reserves(each) and each.key in own]
    telling = [key for word in _POOL_WORDS for key in own if word in key.lower()]
    return next(iter([*tainted, *telling]), HOSTNAME)


def _requiring(target: PatchTarget, wanted: Requirement) -> tuple[FieldChange, ...]:
    """Terms are ORed, so the expression goes into each."""
    expression = {"key": wanted.key, "operator": "NotIn", "values": list(wanted.values)}
    path = *NODE_AFFINITY_PATH, REQUIRED, "nodeSelectorTerms"
    terms = target.items(*path)
    if not terms:
        return setting(path, [{"matchExpressions": [expression]}])
    return tuple(change for term in terms for change in appending((*term.path, "matchExpressions"), expression))
