"""The rule about rolling updates, which are simulated on the cluster as the input would leave it."""

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.whatif.rollout import least_unavailable, limits, roll_daemons, roll_deployment
from kubenear.manifests.controllers import key_of
from kubenear.results.placement import Progress

_RULE = "rollout-deadlock"


def settle_before_rollouts(context: AdviceContext, progress: Progress | None) -> None:
    """Where a file changes a workload of the cluster, its old pods are still there."""
    sources, new = context.sources, set[str]()
    for key, old in sources.superseded.items():
        if key in sources.workloads and sources.workloads[key].rolling:
            new |= {pod.key for pod in context.family(sources.workloads[key]) if not pod.node}
            for pod in old:
                context.cluster.set_pod(pod.key, pod)
    context.settle((pod for pod in context.pods if pod.key not in new), progress)


def deadlock(context: AdviceContext, subject: Subject) -> Remarks:
    workload = subject.workload
    if (
        not (workload and workload.rolling and workload.replicas)
        or workload.template.node
        or workload.template.spec.gates
    ):
        return
    old = context.sources.superseded.get(key_of(workload)) or context.family(workload)
    old, rolling = [pod for pod in old if not (pod.finished or pod.terminating)], workload.rolling
    if not any(pod.node for pod in old):
        return
    if workload.kind == "DaemonSet":
        if rolling.surge.number and (stop := roll_daemons(context, workload, old)):
            message = f"with maxSurge a new pod must start beside the old one, but {stop.cause.summary}"
            yield Remark(_RULE, ("spec", "updateStrategy"), message, "set maxSurge: 0 and maxUnavailable: 1")
    elif (stop := roll_deployment(context, workload, rolling, old)) and stop.cause.kind not in (
        "claim",
        "annotation",
        "unsupported",
    ):
        replicas, unavailable = workload.replicas, limits(rolling, workload.replicas)[1]
        share, rounds = rolling.unavailable, f"of {replicas:,} rounds down to {unavailable:,}"
        leave = "no more old pods leave" if unavailable or stop.updated else "no old pod leaves"
        message = (
            f"a rolling update stops at {stop.updated:,} of {replicas:,} new pods: {stop.cause.summary}; "
            f"and maxUnavailable {f'{share} {rounds}' if share.percent else f'is {share}'}, so {leave}"
        )
        enough = least_unavailable(context, workload, rolling, old)
        yield Remark(
            _RULE,
            ("spec", "strategy") if subject.at("spec", "strategy") else ("spec", "replicas"),
            message,
            f"set strategy.rollingUpdate.maxUnavailable: {enough}, or make room for one more pod",
        )
