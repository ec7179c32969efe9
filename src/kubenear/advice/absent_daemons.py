"""Why a DaemonSet has no pod on a node. Its controller makes none there, so no pod or event tells."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of_failures
from kubenear.advice.context import AdviceContext
from kubenear.advice.explaining import advise
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.daemon_set import pinned_node, with_daemon_tolerations
from kubenear.model.diagnostic import counted, some
from kubenear.model.node import Node
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.results.placement import Cause, Explanation

_KIND = "daemon-absent"
_NO_EVENT = "the controller makes no pod there, so nothing is Pending and there is no event"


def pods_meant_for(node: Node, pods: Sequence[Pod]) -> list[Pod]:
    """Of a DaemonSet's pods, those that are on the node or are tied to it."""
    return [pod for pod in pods if (pod.node or pinned_node(pod)) == node.name]


def explain_absence(context: AdviceContext, workload: Workload, node: Node | None) -> Explanation:
    """Say why the DaemonSet makes no pod on the node or, with None, on any. The fixes are tried on its template."""
    template = workload.template
    spec = with_daemon_tolerations(template.spec)
    pod = replace(template, name=workload.name, spec=spec, owner=Owner(workload.kind, workload.name), node="")
    found = advise(context, pod, node.name if node else None)
    as_controller_sees = _as_controller_sees(pod)
    failures = FilterFailures(context.engine, as_controller_sees)
    if template.node:
        reason = Cause(_KIND, f"its template has nodeName {template.node}")
    elif node and failures.at(node):
        details = [failures.detail(each, node) for each in failures.at(node)]
        reason = Cause(_KIND, "; ".join(details), _toleration_facts(spec, node))
    elif node is None and len(context.cluster.nodes) and not failures.feasible():
        reason = cause_of_failures(context, failures)
    else:
        return found
    place = node.name if node else "any node"
    facts = (*reason.facts, *_too_late(context, pod), _NO_EVENT)
    cause = Cause(_KIND, f"DaemonSet {workload.name} makes no pod on {place}: {reason.summary}", facts)
    return replace(found, node=None, best=(), distance=None, message=None, preemption=None, why=None, cause=cause)


def skipped_nodes_note(context: AdviceContext, workload: Workload) -> list[str]:
    """A note that names the nodes on which the DaemonSet makes no pod, if there are any."""
    nodes = context.cluster.nodes
    allowed = set(daemon_nodes(nodes.nodes)(with_daemon_tolerations(workload.template.spec)))
    skipped = [name for name in nodes.names if name not in allowed]
    if not skipped:
        return []
    count = f"{len(skipped):,} of {counted(len(nodes), 'node')}"
    return [f"It makes no pod on {count} ({some(skipped)}); for why, add `--node {skipped[0]}`."]


def _as_controller_sees(pod: Pod) -> Pod:
    """The controller looks only at the template's node selector, required node affinity and tolerations."""
    spec = pod.spec
    kept = PodSpec(node_selector=spec.node_selector, node_affinity=spec.node_affinity, tolerations=spec.tolerations)
    return Pod(pod.namespace, pod.name, kept, owner=pod.owner)


def _toleration_facts(spec: PodSpec, node: Node) -> tuple[str, ...]:
    facts = []
    for taint in node.taints:
        if not any(each.tolerates(taint) for each in spec.tolerations):
            for each in spec.tolerations:
                if each.key == taint.key:
                    written = f"{each.key}={each.value}" if each.value else each.key
                    facts.append(f"its toleration is for {written}:{each.effect or 'any effect'}, not for {taint}")
    return tuple(facts)


def _too_late(context: AdviceContext, pod: Pod) -> list[str]:
    admitted = context.sources.admitted(pod)
    if admitted is None or set(admitted.spec.tolerations) <= set(pod.spec.tolerations):
        return []
    return ["the tolerations that admission would add do not count, since the controller goes by the template"]
