"""The rule about rolling updates, which are simulated on the cluster as the input would leave it."""

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.whatif.rollout import Stall, least_unavailable, limits, roll_at_once, roll_daemons, roll_deployment
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.readers.workloads import Rolling
from kubenear.model.diagnostic import counted
from kubenear.model.pod import Pod
from kubenear.results.placement import Progress

_RULE = "rollout-deadlock"
_NOT_THE_ROLLOUT = ("claim", "annotation", "unsupported")
"""Kinds of cause that other rules report, or that may only be due to what the input leaves out."""
_MAKE_IT_FIT = "change the template or the replicas, or add room; no update strategy helps"


def settle_before_rollouts(context: AdviceContext, progress: Progress | None) -> None:
    """Bring the cluster to the state that rollouts start from, which `deadlock` needs.

    Where a file changes a workload of the cluster, its old pods are put back and its new ones are left pending.
    Every other pending pod is placed.
    """
    new_pod_keys: set[str] = set()
    for identity, old_pods in context.sources.superseded.items():
        workload = context.sources.workloads.get(identity)
        if workload and workload.controller.update_strategy:
            new_pod_keys.update(pod.key for pod in context.family(workload) if not pod.node)
            for pod in old_pods:
                context.cluster.set_pod(pod.key, pod)
    context.settle((pod for pod in context.pods if pod.key not in new_pod_keys), progress)


def deadlock(context: AdviceContext, subject: Subject) -> Remarks:
    """Report a rollout that hangs, or that ends with fewer pods running. A strategy is advised only if all then run."""
    workload = subject.workload
    if workload is None or not _rolls_out_through_scheduler(workload):
        return
    superseded = context.sources.superseded.get(workload.identity)
    pods = superseded or context.family(workload)
    old = [pod for pod in pods if not (pod.finished or pod.terminating)]
    if not any(pod.node for pod in old):
        return
    if workload.controller.one_per_node:
        if workload.rolling:
            yield from _of_daemon_set(context, workload, workload.rolling, old, is_changed=bool(superseded))
    elif workload.rolling or superseded:
        yield from _of_deployment(context, subject, workload, old)


def _rolls_out_through_scheduler(workload: Workload) -> bool:
    """Whether an update replaces the workload's pods with ones that a scheduler is to place at once."""
    if not (workload.controller.update_strategy and workload.replicas):
        return False
    return not (workload.template.node or workload.template.spec.gates)


def _of_daemon_set(
    context: AdviceContext, workload: Workload, rolling: Rolling, old: list[Pod], is_changed: bool
) -> Remarks:
    cause_with_surge = None
    if rolling.surge.number:
        cause_with_surge = roll_daemons(context, workload, old, surges=True)
    if not (cause_with_surge or is_changed):
        return
    cause_without = roll_daemons(context, workload, old, surges=False)
    if cause_without and (cause_with_surge or cause_without.kind not in _NOT_THE_ROLLOUT):
        message = f"a new pod does not fit even with the old one gone: {cause_without.summary}"
        yield Remark(_RULE, ("spec", "template"), message, _MAKE_IT_FIT)
    elif cause_with_surge:
        message = f"with maxSurge a new pod must start beside the old one, but {cause_with_surge.summary}"
        yield Remark(_RULE, ("spec", "updateStrategy"), message, "set maxSurge: 0 and maxUnavailable: 1")


def _of_deployment(context: AdviceContext, subject: Subject, workload: Workload, old: list[Pod]) -> Remarks:
    rolling, replicas = workload.rolling, workload.replicas
    stall = roll_deployment(context, workload, rolling, old) if rolling else roll_at_once(context, workload, old)
    if stall is None or stall.cause.kind in _NOT_THE_ROLLOUT:
        return
    running = sum(1 for pod in old if pod.node)
    if not stall.old_left and stall.updated >= running:
        return  # The pods that find no node had none before either.
    if at_once := roll_at_once(context, workload, old):
        fit = f"only {at_once.updated:,} of {replicas:,} new pods fit" if at_once.updated else "no new pod fits"
        message = f"{fit} even with the old ones gone: {at_once.cause.summary}"
        if not stall.old_left:
            message += f"; the update takes it from {counted(running, 'running pod')} to {stall.updated:,}"
        yield Remark(_RULE, ("spec", "template"), message, _MAKE_IT_FIT)
    elif rolling:
        enough = least_unavailable(context, workload, rolling, old)
        fix = "make room for one more pod"
        if enough is not None:
            fix = f"set strategy.rollingUpdate.maxUnavailable: {enough}, or {fix}"
        path = ("spec", "strategy") if subject.at("spec", "strategy") else ("spec", "replicas")
        yield Remark(_RULE, path, _stall_message(stall, rolling, replicas), fix)


def _stall_message(stall: Stall, rolling: Rolling, replicas: int) -> str:
    message = f"a rolling update stops at {stall.updated:,} of {replicas:,} new pods: {stall.cause.summary}"
    if not stall.old_left:
        return message
    share = rolling.unavailable
    _, unavailable = limits(rolling, replicas)
    limit = f"{share} of {replicas:,} rounds down to {unavailable:,}" if share.percent else f"is {share}"
    leave = "no more old pods leave" if unavailable or stall.updated else "no old pod leaves"
    return f"{message}; and maxUnavailable {limit}, so {leave}"
