"""The objects that could be patched to change a pod, in the order in which they are tried."""

from collections.abc import Iterator

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.train_job_target import TrainJobTarget
from kubenear.manifests.controllers.base import Workload
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod


def patch_targets(context: AdviceContext, pod: Pod) -> Iterator[PatchTarget]:
    """Yield the pod's workload, the object that holds that one's templates if it is another, and the Pod itself."""
    sources = context.sources
    identity = Identity(POD, pod.namespace, pod.name)
    written_pod = sources.written(identity)
    workload = sources.workload_of(pod)
    if workload:
        holder = workload.template_holder or workload.template_source or workload.identity
        if workload.template_holder:
            yield from _of_object(context, pod, workload, workload.identity, TrainJobTarget)
        yield from _of_object(context, pod, workload, holder, PatchTarget)
    if written_pod:
        yield PatchTarget(context, pod, identity, written_pod, None)


def _of_object(
    context: AdviceContext, pod: Pod, workload: Workload, identity: Identity, target_type: type[PatchTarget]
) -> Iterator[PatchTarget]:
    """The pod's own template, and then that together with the templates of the rest of its group."""
    written = context.sources.written(identity)
    if not written:
        return
    yield target_type(context, pod, identity, written, workload)
    if not workload.roles:
        return
    others = {}
    for member in context.companions(pod):
        other = context.sources.workload_of(member)
        if other and other is not workload and other.identity == workload.identity and other.spec_path not in others:
            others[other.spec_path] = target_type(context, member, identity, written, other)
    if others:
        target = target_type(context, pod, identity, written, workload)
        target.others = list(others.values())
        yield target
