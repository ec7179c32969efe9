"""A StatefulSet with the OrderedReady policy makes a missing pod only when all the pods before it are ready."""

from collections.abc import Iterable

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budget_status import is_ready
from kubenear.manifests.controllers.base import Workload
from kubenear.model.identity import Identity
from kubenear.model.pod import Pod


def awaited_pods(context: AdviceContext, missing: Iterable[Pod]) -> dict[str, str]:
    """For the key of each of these pods that would not be made again now, name the pod that it waits for."""
    by_set: dict[Identity, dict[str, str]] = {}
    awaited = {}
    for pod in missing:
        workload = context.workload_of(pod)
        if workload is None or not workload.one_at_a_time:
            continue
        if workload.identity not in by_set:
            by_set[workload.identity] = _held_back(context, workload)
        if first := by_set[workload.identity].get(pod.name):
            awaited[pod.key] = first
    return awaited


def _held_back(context: AdviceContext, workload: Workload) -> dict[str, str]:
    """Map each name after the first pod that is not ready to the name of that pod."""
    names = workload.controller.stable_names(workload)
    for position, name in enumerate(names):
        placed = context.cluster.pods.by_key.get(f"{workload.namespace}/{name}")
        if placed is None or not is_ready(placed):
            return dict.fromkeys(names[position + 1 :], name)
    return {}
