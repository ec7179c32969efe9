"""Rules about `near` items that would do nothing."""

from kubenear.advice.call_targets import bad_targets, written_in
from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.engine.state.calls import usable_near
from kubenear.manifests.kinds import KINDS_BY_NAME
from kubenear.model.diagnostic import some
from kubenear.model.network import PREFIX
from kubenear.topology.routing import near_level


def of_pod(context: AdviceContext, subject: Subject) -> Remarks:
    """Manifests alone may well call what another chart installs, so without nodes only a likely slip is reported."""
    pod, network = subject.pod, context.cluster.network
    near, path = pod.network.near, subject.topology_annotation("near")
    if near is None:
        return
    has_nodes = len(context.cluster.nodes) > 0
    for name, problem, meant in bad_targets(context, pod):
        if context.sources.gaps.hides(KINDS_BY_NAME[name.kind].group_kind, name.namespace):
            continue
        if meant or has_nodes or name in context.cluster.spread_selectors:
            fix = f"write {written_in(meant, pod.namespace)}" if meant else "name the Service or workload that it calls"
            message = f"{written_in(name, pod.namespace)} {problem}, so it draws the pod nowhere"
            yield Remark("unknown-target", path, message, fix)
    if near.max_distance is not None and not near.calls:
        message = "bounds only a pod's own calls, and near lists none"
        yield Remark("idle-annotation", subject.topology_annotation("max-distance"), message, "set it on the callers")
    if has_nodes and usable_near(pod, context.cluster):
        level = near_level(near, network)
        if not len(network.domains.level(level)):
            carried = network.domains.carried
            fix = f"set {PREFIX}near-level to one of {some(carried, 8)}" if carried else "label the nodes"
            where = subject.topology_annotation("near-level") if near.level else path
            yield Remark("unknown-domain", where, f"no node has the label {level}, so no distance is known", fix)
