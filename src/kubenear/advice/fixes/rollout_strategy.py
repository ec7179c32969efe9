"""Edits to a workload's strategy, for a rolling update whose new pods fit only once old ones have left."""

from collections.abc import Iterator

from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost, Edit, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.whatif.rollout import leaving_order, limits
from kubenear.manifests.controllers.base import Workload
from kubenear.model.pod import Pod


def node_after_one_leaves(context: AdviceContext, pod: Pod) -> str | None:
    """Return the node that a rollout's pod gets once the controller has taken down one old replica.

    Return None if it gets none, if there is no old replica, or if one is already terminating.
    """
    cluster = context.cluster
    old = [each for each in cluster.pods.by_key.values() if is_older(each, pod)]
    if not old or any(each.terminating for each in old):
        return None
    with context.group_trials.trying("letting one old replica leave first"), cluster.trial():
        cluster.set_pod(leaving_order(old)[0].key, None)
        return context.decide(pod, context.companions(pod)).node
    return None


def looser_strategies(workload: Workload, running: int) -> Iterator[Edit]:
    """No partition; or higher values of maxUnavailable, from the least that lets one of the `running` pods leave."""
    if workload.partition:
        changes = setting(("spec", "updateStrategy", "rollingUpdate", "partition"), 0)
        yield Edit("set the partition to 0", "every replica is then updated", Cost.ADJUST, changes, at_top=True)
    path, replicas = workload.unavailable_path, workload.replicas
    if path is None or workload.rolling is None or not workload.controller.scales_children:
        return
    present = max(limits(workload.rolling, replicas).unavailable, replicas - running)
    count, more = present, 1
    while count < replicas:
        count, more = min(present + more, replicas), 2 * more
        serving = f"{replicas - count:,} of {replicas:,} replicas serve" if count < replicas else "no replica serves"
        cost = Cost.CORRECT if count <= max(1, replicas // 2) else Cost.SOFTEN
        gives_up = f"{serving} during a rollout"
        yield Edit(f"set maxUnavailable: {count}", gives_up, cost, setting(path, count), at_top=True)


def strategy_offers(target: PatchTarget, running: int) -> Iterator[Offer]:
    """Offer a higher maxUnavailable for the pod of a rollout that is under way, and in which no old pod is leaving."""
    context, pod, workload = target.advice, target.pod, target.workload
    old = [each for each in context.by_deployment.sharing_with(pod) if is_older(each, pod)]
    if not (workload and target.holds_strategy and old) or any(each.terminating for each in old):
        return
    edit = next(looser_strategies(workload, running), None)
    if edit and (patched := target.patched([edit])):
        yield Offer(target.identity, [edit], patched.patch, node_after_one_leaves(context, pod) or "", target=target)
