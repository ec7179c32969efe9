"""The rules about pods that the API server would not create. They need no nodes."""

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.whatif.rollout import limits
from kubenear.manifests.controllers.base import Workload
from kubenear.model.diagnostic import counted
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod
from kubenear.model.refusal import Refusal

_NOT_CREATED = "not-created"


def refusals(context: AdviceContext, subject: Subject) -> Remarks:
    """Report a pod or a template that its namespace forbids, and replicas that its quotas have no room for."""
    pod = _admitted(context, subject)
    if pod is None or subject.pod.uid:
        return
    if refusal := pod.spec.refusal or context.sources.quotas.unstated(pod):
        yield _remark(subject, refusal, "the API server would refuse its pods" if subject.workload else "it is refused")
        return
    own = _planned_pods(context, subject)
    reasons = [each.spec.refusal for each in own if each.spec.refusal]
    if not reasons:
        return
    if subject.workload is None:
        yield _remark(subject, reasons[0], "it is refused")
    else:
        lead = f"{len(reasons):,} of {counted(len(own), 'pod')} would not be created"
        yield Remark(_NOT_CREATED, _size_path(subject), f"{lead}: {reasons[0].summary}", reasons[0].fix)


def surge_refused(context: AdviceContext, subject: Subject) -> Remarks:
    """Report a rolling update that cannot take its first step: no old pod may leave, and a quota refuses a new one."""
    workload, pod = subject.workload, _admitted(context, subject)
    if not (pod and workload and workload.rolling and workload.controller.has_scale and workload.replicas):
        return
    quotas = context.sources.quotas
    if workload.namespace not in quotas.by_namespace or limits(workload.rolling, workload.replicas).unavailable:
        return
    own = context.family(workload)
    if any(each.spec.refusal for each in own):
        return
    with quotas.trial():
        if old := _old_pods(context, workload):
            for each in own:
                quotas.delete(each)
            for each in old[: workload.replicas]:
                quotas.add(each)
        refusal = quotas.refusal(pod) if len(old or own) >= workload.replicas else None
    if refusal:
        message = f"a rolling update never starts: no old pod may leave first, and {refusal.summary}"
        path = ("spec", "strategy") if subject.at("spec", "strategy") else _size_path(subject)
        fix = "leave room in the quota for a second set of pods"
        if workload.unavailable_path:
            fix = f"set {'.'.join(workload.unavailable_path[1:])}: 1, or leave room for one more pod in the quota"
        yield Remark("rollout-deadlock", path, message, fix)


def _old_pods(context: AdviceContext, workload: Workload) -> list[Pod]:
    superseded = context.sources.superseded.get(workload.identity, ())
    return [pod for pod in superseded if not (pod.finished or pod.terminating)]


def _admitted(context: AdviceContext, subject: Subject) -> Pod | None:
    """A PriorityClass that the input lacks does not hide what the namespace would refuse."""
    pod, sources = subject.pod, context.sources
    return sources.admitted(pod) or sources.admitted(replace(pod, spec=replace(pod.spec, priority=0)))


def _planned_pods(context: AdviceContext, subject: Subject) -> list[Pod]:
    """The subject's pods as the input would leave them. It is empty where no quota or LimitRange can refuse one."""
    pod, workload, sources = subject.pod, subject.workload, context.sources
    if not sources.admission.has_bounds(pod.namespace):
        return []
    if workload is None:
        refused = sources.creation.refused_pods.get(Identity(POD, pod.namespace, pod.name))
        return [refused] if refused else []
    family = context.family(workload)
    if not workload.roles:
        return family
    roles = {role.name for role in workload.roles if role.spec_path == workload.spec_path}
    return [each for each in family if workload.controller.role_name(each) in roles]


def _size_path(subject: Subject) -> tuple[str, ...]:
    return ("spec", "replicas") if subject.at("spec", "replicas") else ("spec",)


def _remark(subject: Subject, refusal: Refusal, lead: str) -> Remark:
    return Remark(_NOT_CREATED, (*subject.spec, *refusal.field), f"{lead}: {refusal.summary}", refusal.fix)
