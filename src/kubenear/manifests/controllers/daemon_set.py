"""DaemonSet: one pod on each node that its template allows."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.manifests.admission import NODE_LOST
from kubenear.manifests.controllers.base import REVISION_HASH, Controller, Reconciliation, Workload
from kubenear.manifests.readers.workloads import Rolling, UpdateStrategy
from kubenear.model.affinity import NodeTerm
from kubenear.model.identity import DAEMON_SET
from kubenear.model.labels import Labels, Operator, Requirement
from kubenear.model.node import Effect, Toleration
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.quantity import Share


class DaemonSetController(Controller):
    kind = DAEMON_SET
    plural = "daemonsets"
    short_name = "ds"
    has_scale = False
    one_per_node = True
    update_strategy = UpdateStrategy("updateStrategy", Rolling(Share(0), Share(1)), "OnDelete")

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterator[Pod]:
        if not workload.replicas:
            return
        template = workload.template
        spec = with_daemon_tolerations(template.spec)
        covered = {pod.node or pinned_node(pod) for pod in state.living}
        nodes = [node for node in state.daemon_nodes(spec) if node not in covered and template.node in ("", node)]
        if not nodes:
            return
        labels = Labels({**template.labels, REVISION_HASH: state.revision or workload.made_up_hash})
        pod = state.admit(replace(template, spec=spec, labels=labels, owner=Owner(workload.kind, workload.name)))
        for node, name in zip(nodes, state.names.free(workload.namespace, workload.name), strict=False):
            yield pinned_to(node, replace(pod, name=name))


def with_daemon_tolerations(spec: PodSpec) -> PodSpec:
    """The spec with the tolerations that the controller gives each of its pods."""
    conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
    if spec.host_network:
        conditions.append("network-unavailable")
    added = [Toleration(f"node.kubernetes.io/{each}", None, Effect.NO_SCHEDULE) for each in conditions]
    return replace(spec, tolerations=(*spec.tolerations, *NODE_LOST, *added))


def pinned_to(node: str, pod: Pod) -> Pod:
    """The pod with the node affinity by which the DaemonSet controller ties it to one node."""
    term = NodeTerm(names=(Requirement("metadata.name", Operator.IN, (node,)),))
    return replace(pod, spec=replace(pod.spec, node_affinity=replace(pod.spec.node_affinity, required=(term,))))


def pinned_node(pod: Pod) -> str | None:
    """The first node that the pod's required node affinity names, if it names any."""
    terms = pod.spec.node_affinity.required or ()
    return next((each.values[0] for term in terms for each in term.names if each.operator is Operator.IN), None)
