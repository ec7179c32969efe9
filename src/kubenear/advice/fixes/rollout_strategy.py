"""The fix for a rolling update whose new pod fits only once an old one has left: a higher maxUnavailable."""

from collections.abc import Iterator

from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost, Edit, apply, setting
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.whatif.rollout import leaving_order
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


def strategy_offers(context: AdviceContext, pod: Pod) -> Iterator[Offer]:
    """Offer to raise the workload's maxUnavailable by one, if an old replica then leaves and the pod gets a node."""
    workload = context.sources.workload_of(pod)
    if not (workload and workload.rolling and workload.controller.has_scale):
        return
    unavailable = workload.rolling.unavailable.rounded_down(workload.replicas) + 1
    must_serve = workload.replicas - unavailable
    serving = [each for each in context.family(workload) if each.node and each.health == "ready"]
    written = context.sources.written(workload.identity)
    if not written or len(serving) <= must_serve:
        return
    node = node_after_one_leaves(context, pod)
    if node is None:
        return
    strategy = workload.controller.update_strategy
    assert strategy is not None
    edit = Edit(
        f"set maxUnavailable: {unavailable}",
        f"{must_serve} of {workload.replicas} replicas serve during a rollout",
        Cost.CORRECT,
        setting(("spec", strategy.field, "rollingUpdate", "maxUnavailable"), unavailable),
    )
    if patched := apply(written, [edit]):
        yield Offer(workload.identity, [edit], patched.patch, node)
