"""The fix for a pod whose `spec.os` is not that of its node."""

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost, Edit, appending, setting
from kubenear.advice.fixes.presenting import candidate_of
from kubenear.advice.fixes.ranking import Offer, ranked
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.fixes.targets import patch_targets
from kubenear.advice.fixes.verifying import Verifier
from kubenear.advice.starting.platform import OS
from kubenear.engine.state.nodes import untolerated
from kubenear.model.node import Taint
from kubenear.model.pod import Pod
from kubenear.results.placement import Alternative, Fix


def selecting_its_os(context: AdviceContext, pod: Pod) -> tuple[list[Fix], list[Alternative]]:
    """At most one remedy, tried on the whole workload: a nodeSelector for the pod's operating system.

    If that is not enough, it also tolerates the taints by which such nodes keep other pods away.
    """
    wanted = pod.spec.os or pod.labels.get(OS, "")
    target = next(patch_targets(context, pod), None)
    if target is None or not wanted:
        return ranked([])
    select = Edit(
        f"add the nodeSelector {OS}={wanted}", "", Cost.CORRECT, setting(("spec", "nodeSelector", OS), wanted)
    )
    nodes = [node for node in context.cluster.nodes.nodes if node.labels.get(OS) == wanted]
    taints = {each for node in nodes for each in untolerated(node.taints, pod.spec.tolerations, hard=True)}
    tolerate = [_tolerating(each) for each in sorted(taints, key=str) if each.value.lower() == wanted]
    replicas = Replicas(context, pod)
    for edits in [[select], [select, *tolerate]] if tolerate else [[select]]:
        edited = target.edited(edits, [pod])
        node = context.decide(edited.pods[0]).node if edited else None
        if edited and node:
            offer = Offer(target.identity, edits, edited.patch, node, target=target)
            if safe := Verifier(replicas, must_help=False).safe([offer]):
                return ranked([candidate_of(safe[0], replicas, has_own_pool=False)])
    return ranked([])


def _tolerating(taint: Taint) -> Edit:
    toleration = {"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect.value}
    return Edit(f"tolerate {taint}", "", Cost.CORRECT, appending(("spec", "tolerations"), toleration))
