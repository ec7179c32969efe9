"""A workload's rollout as a `Forecast`. Each function leaves its end state in the cluster, so call it in a trial."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.forecast import Forecast, Hazard
from kubenear.advice.rollouts.registry import is_modelled
from kubenear.advice.whatif.rollout import Outcome, limits, next_revision, revisions_of, roll_on, roll_out
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.families import Families
from kubenear.manifests.readers.workloads import Rolling
from kubenear.manifests.sources import recreated
from kubenear.model.pod import Pod
from kubenear.model.quantity import Share


def rolled_out(
    context: AdviceContext, workload: Workload, old: Sequence[Pod], rivals: Sequence[Pod], deleted: Sequence[Pod] = ()
) -> Forecast:
    """Replace the `old` pods with those of the workload's template, once somebody has `deleted` these among them."""
    for pod in deleted:
        context.cluster.set_pod(pod.key, None)
        context.sources.quotas.delete(pod)
    gone = {pod.key for pod in deleted}
    kept = [pod for pod in old if pod.key not in gone]
    forecast = _forecast(context, workload, kept, next_revision(context, workload), rivals)
    down = max(forecast.down, [pod for pod in deleted if pod.node], key=len)
    return replace(forecast, deleted=deleted, down=down)


def to_delete(workload: Workload, old: Sequence[Pod], and_one_running: bool) -> list[Pod]:
    """The old pods without a node that the controller may not replace by itself, and perhaps the last that runs.

    A pod below a StatefulSet's partition is not among them, since it would be made again as it is.
    """
    if not leaves_stuck_pods(workload):
        return []
    names = workload.controller.stable_names(workload)
    position = {name: index for index, name in enumerate(names)}
    renewed = [pod for pod in old if position.get(pod.name, len(names)) >= workload.partition]
    running = sorted((pod for pod in renewed if pod.node), key=lambda pod: position.get(pod.name, 0))
    return [*(running[-1:] if and_one_running else ()), *(pod for pod in renewed if not pod.node)]


def continued(
    context: AdviceContext, workload: Workload, existing: Sequence[Pod], pending: Pod, rivals: Sequence[Pod]
) -> Forecast | None:
    """Take the workload's rollout on from where it is. None unless one is under way."""
    if not (existing and is_modelled(workload)):
        return None
    children = Families(context.sources.workloads.values(), ()).children[workload.identity]
    if old := revisions_of(context, workload, list(existing), children, has_new_template=False).old:
        return _as_forecast(workload, old, existing, roll_on(context, workload, rivals))
    if children or not (workload.rolling and workload.controller.scales_children):
        return None
    return _continued_by_pods(context, workload, existing, pending, rivals)


def _continued_by_pods(
    context: AdviceContext, workload: Workload, existing: Sequence[Pod], pending: Pod, rivals: Sequence[Pod]
) -> Forecast | None:
    """For a Deployment whose ReplicaSets the input lacks. `pending` is taken to be of the newest revision."""
    assert workload.rolling is not None
    siblings = sorted(existing, key=lambda pod: pod.key == pending.key)
    made, _ = context.sources.make_pods(replace(workload, replicas=len(existing) + 1), lambda _: [], siblings)
    old = [pod for pod in existing if made and pod.owner not in (None, made[0].owner)]
    if not old:
        return None
    current = [pod for pod in existing if pod.owner in (None, made[0].owner)]
    updated = [pod for pod in current if pod.node]
    stuck = [pod for pod in current if not pod.node]
    for pod in stuck:
        context.cluster.set_pod(pod.key, None)
        context.sources.quotas.delete(pod)
    # To the controller, the replicas that are updated already are as if it wanted that many fewer.
    left, (surge, unavailable) = max(0, workload.replicas - len(updated)), limits(workload.rolling, workload.replicas)
    rest = replace(workload, replicas=left, rolling=Rolling(Share(surge), Share(unavailable)))
    names = [*(pod.name for pod in stuck), *(f"{made[0].name}+{number}" for number in range(left))][:left]
    forecast = _forecast(context, rest, old, [recreated((current or made)[0], name) for name in names], rivals)
    return replace(
        forecast, replicas=workload.replicas, running=min(workload.replicas, forecast.running + len(updated))
    )


def leaves_stuck_pods(workload: Workload) -> bool:
    """A StatefulSet waits for a Pending pod, and a ReplicaSet or an OnDelete strategy never replaces any."""
    controller = workload.controller
    is_on_delete = controller.one_per_node and workload.rolling is None
    return controller.has_stable_names or is_on_delete or not controller.applies_template_changes


def _forecast(
    context: AdviceContext, workload: Workload, old: Sequence[Pod], new: Sequence[Pod], rivals: Sequence[Pod]
) -> Forecast:
    return _as_forecast(workload, old, old, roll_out(context, workload, old, new, rivals))


def _as_forecast(workload: Workload, old: Sequence[Pod], existing: Sequence[Pod], outcome: Outcome) -> Forecast:
    """`existing` are the pods that it started from, and `old` those of them that have an earlier template."""
    # A StatefulSet's new pod has the name of an old one, but the label of another revision.
    were_old = {(pod.key, pod.labels) for pod in old}
    not_new = were_old | {(pod.key, pod.labels) for pod in existing if pod.node}
    placed = [pod for pod in outcome.pods if pod.node and (pod.key, pod.labels) not in not_new]
    left = {(pod.key, pod.labels) for pod in outcome.pods if pod.node} & were_old
    replaced = [pod for pod in old if pod.node and (pod.key, pod.labels) not in left]
    obstacle = next((each.obstacle for each in outcome.stuck if each.obstacle), None)
    running = min(outcome.wanted, outcome.running)
    return Forecast(
        replicas=outcome.wanted,
        running=running,
        waiting=max(outcome.wanted - running, len(outcome.stuck)),
        placed=placed,
        old_left=len(left) if outcome.hangs else 0,
        down=replaced[: _most_down(workload, sum(bool(pod.node) for pod in existing), outcome.wanted)],
        evicted=outcome.victims,
        hazard=Hazard(obstacle.summary) if obstacle else None,
    )


def _most_down(workload: Workload, running: int, wanted: int) -> int:
    """How many of the running pods the strategy lets be missing together."""
    if workload.controller.has_stable_names:
        return 1
    if workload.rolling is None:
        return running
    if workload.controller.one_per_node:
        surges = workload.rolling.surge.rounded_up(wanted)
        return 0 if surges else max(1, workload.rolling.unavailable.rounded_up(wanted))
    return max(0, running - wanted + limits(workload.rolling, wanted).unavailable)
