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
    """Higher values of maxUnavailable, from the least that lets one of the `running` pods leave, up to all of them."""
    path, replicas = workload.unavailable_path, workload.replicas
    if path is None or workload.rolling is None or not workload.controller.scales_children:
        return
    present = max(limits(workload.rolling, replicas).unavailable, replicas - running)
    count, more = present, 1
    while count < replicas:
        count, more = min(present + more, replicas), 2 * more
        serving = f"{replicas - count:,} of {replicas:,} replicas serve" if count < replicas else "no replica serves"
        cost = Cost.CORRECT if count < replicas or replicas == 1 else Cost.SOFTEN
        gives_up = f"{serving} during a rollout"
        yield Edit(f"set maxUnavailable: {count}", gives_up, cost, setting(path, count), at_top=True)


def strategy_offers(target: PatchTarget, running: int) -> Iterator[Offer]:
    """Offer a higher maxUnavailable, if the pod gets a node once an old replica has left."""
    context, workload = target.advice, target.workload
    node = node_after_one_leaves(context, target.pod) if target.holds_strategy else None
    edit = next(looser_strategies(workload, running), None) if workload and node else None
    if node and edit and (patched := target.patched([edit])):
        yield Offer(target.identity, [edit], patched.patch, node, target=target)
