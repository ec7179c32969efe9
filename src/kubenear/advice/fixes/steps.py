"""What else has to be done after a patch, and which disruption budgets it breaks."""

from kubenear.advice.broken_budgets import broken_by, never_met
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.words import agree, names
from kubenear.model.identity import POD, Identity
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod

_SLOW_RETRY = "delete any new pod that stays Pending once an old one has left, or wait 5 minutes for its retry"


def steps_after(replicas: Replicas, patched: Identity, forecast: Forecast) -> tuple[str, ...]:
    """The steps without which a patch to the pod, or to its workload, has no effect on the pods that exist."""
    workload, deleted = replicas.workload, forecast.deleted
    if not deleted:
        return (_SLOW_RETRY,) if _sleeps_on_old_rule(forecast) else ()
    if patched.kind == POD:
        if owner := replicas.pod.owner:
            top = workload.identity if workload else None
            name = f"{top.kind.kind} {top.name}" if top else f"{owner.kind} {owner.name}"
            name = f"Deployment {owner.deployment}" if owner.deployment and not top else name
            return (f"make the same change in {name}, which would make the pod again without it",)
        has_been_created = replicas.pod.uid
        return ("delete the pod and create it again, since little of a pod can be edited",) if has_been_created else ()
    assert workload is not None
    if workload.controller.has_scale or workload.controller.one_per_node:
        if running := [pod for pod in deleted if pod.node]:
            others = [pod for pod in deleted if not pod.node]
            also = f" and the Pending {names(others)}" if others else ""
            return (f"delete the running pod {names(running)}{also}, or the update never gets past it",)
        return (f"delete the Pending {agree(len(deleted), 'pod', 'pods')} {names(deleted)}, or the patch is not used",)
    holder = replicas.pod.owner if workload.controller.owns and not workload.roles else None
    if holder:
        return (f"delete {holder.kind} {holder.name}, since only the next one has the new template",)
    lost = (
        f"; {names(forecast.down)} {agree(len(forecast.down), 'loses its', 'lose their')} work" if forecast.down else ""
    )
    return (f"delete {workload.kind} {workload.name} and create it again with the patch{lost}",)


def _sleeps_on_old_rule(forecast: Forecast) -> bool:
    """kube-scheduler wakes a pod when another is deleted only if its own anti-affinity matched, not the other's."""
    if not (forecast.down and forecast.placed):
        return False
    old, new = forecast.down[0], forecast.placed[0]

    def repels(pod: Pod, other: Pod) -> bool:
        terms = [term for term in pod.spec.pod_terms if term.is_required_anti_affinity]
        return any(term.selector is not None and term.selector.matches(other.labels) for term in terms)

    return repels(old, new) and not repels(new, old)


def broken_budgets(replicas: Replicas, forecast: Forecast) -> list[DisruptionBudget]:
    """Those that the change takes too many pods from, and those that ask for more pods than it leaves."""
    context = replicas.context
    if not context.cluster.budgets:
        return []
    with context.cluster.trial():
        for pod in replicas.existing:
            context.cluster.set_pod(pod.key, pod)
        broken = broken_by(context, [*forecast.down, *forecast.evicted])
    if forecast.replicas < replicas.before.replicas:
        broken += never_met(context, replicas.pods, forecast.replicas)
    return list(dict.fromkeys(broken))
