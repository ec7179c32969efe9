"""The rule about rolling updates, which are simulated on the cluster as the input would leave it."""

from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of
from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.new_nodes.awaited import awaited_nodes
from kubenear.advice.rollouts.registry import is_modelled
from kubenear.advice.starting.checks import why_not_start
from kubenear.advice.starting.disks import single_node_disks
from kubenear.advice.whatif.rollout import Outcome, least_unavailable, limits, next_revision, roll_out, why_stuck
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.manifests.readers.workloads import Rolling
from kubenear.model.diagnostic import counted
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod
from kubenear.model.quantity import Share
from kubenear.results.placement import Cause, Progress

_RULE = "rollout-deadlock"
_NOT_THE_ROLLOUT = ("claim", "annotation", "unsupported", "unknown", "scheduler", "os", "architecture")
"""Kinds of cause that other rules report, or that may only be due to what the input leaves out."""
_MAKE_IT_FIT = "change the template or the replicas, or add room; no update strategy helps"
_ALL = Share(100, percent=True)


class _Stall(NamedTuple):
    """A rollout that leaves a new pod refused, Pending or unable to start."""

    outcome: Outcome
    cause: Cause
    is_refused: bool


def settle_before_rollouts(context: AdviceContext, progress: Progress | None) -> None:
    """Bring the cluster and the quotas to the state that rollouts start from, which `deadlock` needs.

    Where a file changes a workload of the cluster, its old pods are put back and its new ones are left pending.
    Every other pending pod is placed.
    """
    quotas, new_pod_keys = context.sources.quotas, set[str]()
    for identity, old_pods in context.sources.superseded.items():
        workload = context.sources.workloads.get(identity)
        if workload and is_modelled(workload):
            for pod in context.family(workload):
                if not pod.node:
                    new_pod_keys.add(pod.key)
                    quotas.delete(pod)
            for pod in old_pods:
                context.cluster.set_pod(pod.key, pod)
                quotas.add(pod)
    context.settle((pod for pod in context.pods if pod.key not in new_pod_keys), progress)


def deadlock(context: AdviceContext, subject: Subject) -> Remarks:
    """Report a rollout that hangs, or that ends with fewer pods running. A strategy is advised only if all then run."""
    workload = subject.workload
    if workload is None or not _rolls_out_through_scheduler(workload):
        return
    superseded = context.sources.superseded.get(workload.identity)
    pods = superseded or context.family(workload)
    old = [pod for pod in pods if not (pod.finished or pod.terminating)]
    if not any(pod.node for pod in old) or any(pod.spec.refusal for pod in old):
        return
    # An update is judged as it would go once it is let go on.
    workload = replace(workload, paused=False)
    if workload.controller.one_per_node:
        if workload.rolling:
            yield from _of_daemon_set(context, workload, workload.rolling, old, is_changed=bool(superseded))
    elif not superseded and (added := _added_without_node(context, old)):
        yield from _of_more_replicas(context, workload, old, added)
    elif workload.controller.has_stable_names:
        yield from _of_stateful_set(context, workload, old) if superseded else ()
    elif workload.rolling or superseded:
        yield from _of_deployment(context, subject, workload, old)


def _rolls_out_through_scheduler(workload: Workload) -> bool:
    """Whether an update replaces the workload's pods with ones that a scheduler is to place at once."""
    if not (is_modelled(workload) and workload.controller.applies_template_changes and workload.replicas):
        return False
    return not (workload.template.node or workload.template.spec.gates)


def _stall(context: AdviceContext, workload: Workload, old: list[Pod], keeps_old: bool = True) -> _Stall | None:
    """Try the next rollout, beside the old pods or with all of them gone at the start. Nothing is changed."""
    quotas = context.sources.quotas
    with context.cluster.trial(), quotas.trial():
        if not keeps_old:
            for pod in old:
                context.cluster.set_pod(pod.key, None)
                quotas.delete(pod)
        outcome = roll_out(context, workload, old if keeps_old else (), next_revision(context, workload))
        if not outcome.stuck:
            return None
        first = outcome.stuck[0]
        if first.pod.spec.refusal and not first.pod.spec.refusal.is_shortage:
            return None  # The rule about refused pods reports it.
        return _Stall(outcome, why_stuck(context, first), bool(first.pod.spec.refusal))


def _added_without_node(context: AdviceContext, pods: list[Pod]) -> list[Pod]:
    """Of a workload that has pods in the cluster, those that a file's replicas add and that get no node."""
    planned = [pod for pod in pods if Identity(POD, pod.namespace, pod.name) not in context.sources.entries]
    return [pod for pod in planned if not pod.node] if len(planned) < len(pods) else []


def _of_more_replicas(context: AdviceContext, workload: Workload, pods: list[Pod], added: list[Pod]) -> Remarks:
    awaited = awaited_nodes(context.engine, added)
    left = next((pod for pod in added if pod.key not in awaited), None)
    cause = left and cause_of(context, left, context.decide(left, context.companions(left)).failure)
    if cause and cause.kind not in _NOT_THE_ROLLOUT:
        running = sum(1 for pod in pods if pod.node)
        message = f"only {running:,} of {workload.replicas:,} replicas fit: {cause.summary}"
        yield Remark("replicas-do-not-fit", ("spec", "replicas"), message, "ask for fewer replicas, or add room")


def _of_daemon_set(
    context: AdviceContext, workload: Workload, rolling: Rolling, old: list[Pod], is_changed: bool
) -> Remarks:
    """A node on which its pod does not run now is left out, since the update is not what keeps it from there."""
    running = {pod.node for pod in old}

    def first_cause(strategy: Rolling) -> Cause | None:
        with context.cluster.trial(), context.sources.quotas.trial():
            for pod in old:
                if not pod.node:
                    context.sources.quotas.delete(pod)
            new = [pod for pod in next_revision(context, workload) if pinned_node(pod) in running]
            outcome = roll_out(context, replace(workload, rolling=strategy), [pod for pod in old if pod.node], new)
            return why_stuck(context, outcome.stuck[0]) if outcome.stuck else None

    cause_with_surge = first_cause(rolling) if rolling.surge.number else None
    if not (cause_with_surge or is_changed):
        return
    cause_without = first_cause(Rolling(Share(0), _ALL))
    if cause_without and (cause_with_surge or cause_without.kind not in _NOT_THE_ROLLOUT):
        message = f"a new pod does not fit even with the old one gone: {cause_without.summary}"
        yield Remark(_RULE, ("spec", "template"), message, _MAKE_IT_FIT)
    elif cause_with_surge:
        message = f"with maxSurge a new pod must start beside the old one, but {cause_with_surge.summary}"
        yield Remark(_RULE, ("spec", "updateStrategy"), message, "set maxSurge: 0 and maxUnavailable: 1")


def _of_stateful_set(context: AdviceContext, workload: Workload, old: list[Pod]) -> Remarks:
    stall = _stall(context, workload, old)
    if stall is None or stall.cause.kind in _NOT_THE_ROLLOUT:
        return
    outcome, name = stall.outcome, stall.outcome.stuck[0].pod.name
    if outcome.hangs or outcome.running < sum(1 for pod in old if pod.node):
        message = f"an update stops at {name}, with {outcome.updated:,} of {workload.replicas:,} pods updated"
        is_old = any(pod.name == name and pod.uid and pod.uid == outcome.stuck[0].pod.uid for pod in old)
        fix = f"delete {name} after applying this, since its controller waits for it" if is_old else _MAKE_IT_FIT
        yield Remark(_RULE, ("spec", "template"), f"{message}: {stall.cause.summary}", fix)


def _of_deployment(context: AdviceContext, subject: Subject, workload: Workload, old: list[Pod]) -> Remarks:
    rolling, replicas = workload.rolling, workload.replicas
    strategy_path = ("spec", "strategy") if subject.at("spec", "strategy") else ("spec", "replicas")
    stall = _stall(context, workload, old)
    if stall is None or stall.cause.kind == "multi-attach":
        yield from _of_disk(context, workload, strategy_path)
        return
    outcome, running = stall.outcome, sum(1 for pod in old if pod.node)
    if stall.cause.kind in _NOT_THE_ROLLOUT or (not outcome.old_left and outcome.updated >= running):
        return  # In the second case, the pods that find no node had none before either.
    if at_once := _stall(context, workload, old, keeps_old=False):
        count = at_once.outcome.updated
        fit = f"only {count:,} of {replicas:,} new pods fit" if count else "no new pod fits"
        message = f"{fit} even with the old ones gone: {at_once.cause.summary}"
        if not outcome.old_left:
            message += f"; the update takes it from {counted(running, 'running pod')} to {outcome.updated:,}"
        yield Remark(_RULE, ("spec", "template"), message, _MAKE_IT_FIT)
    elif rolling:
        yield Remark(_RULE, strategy_path, _stall_message(stall, workload), _stall_fix(context, workload, old, stall))


def _of_disk(context: AdviceContext, workload: Workload, path: tuple[str, ...]) -> Remarks:
    """Scores change, so it is enough that the new pod could get another node. Another rule is about more replicas."""
    cluster, rolling = context.cluster, workload.rolling
    if workload.replicas != 1 or rolling is None or limits(rolling, 1).unavailable:
        return
    if not single_node_disks(cluster, workload.template):
        return
    with cluster.trial():
        (new,) = next_revision(context, workload)
        found = (why_not_start(cluster, new, node.name) for node in FilterFailures(context.engine, new).feasible())
        obstacle = next((each for each in found if each and each.kind == "multi-attach"), None)
    if obstacle:
        message = f"a rolling update hangs when the new pod gets another node: {obstacle.summary}"
        yield Remark(_RULE, path, message, "use strategy Recreate, so that the old pod lets go of the disk first")


def _stall_fix(context: AdviceContext, workload: Workload, old: list[Pod], stall: _Stall) -> str:
    pods = "a second set of pods" if workload.has_fixed_rolling else "one more pod"
    fix = f"leave room for {pods} in the quota" if stall.is_refused else f"make room for {pods}"
    if (path := workload.unavailable_path) and (enough := least_unavailable(context, workload, old)):
        return f"set {'.'.join(path[1:])}: {enough}, or {fix}"
    return fix


def _stall_message(stall: _Stall, workload: Workload) -> str:
    outcome, replicas = stall.outcome, workload.replicas
    message = f"a rolling update stops at {outcome.updated:,} of {replicas:,} new pods: {stall.cause.summary}"
    if not (outcome.old_left and workload.rolling and workload.unavailable_path):
        return message
    share = workload.rolling.unavailable
    _, unavailable = limits(workload.rolling, replicas)
    limit = f"{share} of {replicas:,} rounds down to {unavailable:,}" if share.percent else f"is {share}"
    leave = "no more old pods leave" if unavailable or outcome.updated else "no old pod leaves"
    return f"{message}; and maxUnavailable {limit}, so {leave}"
