"""The object that a user would edit to change a pod, and the pod that an edit of it would give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Edit, Patch, apply
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.sources import read_again
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.model.identity import POD, Identity
from kubenear.model.labels import Labels
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.storage import Volumes


class ListItem(NamedTuple):
    """An item of a list in the object as written."""

    path: FieldPath
    raw: Any


class EditedPods(NamedTuple):
    """Pods as they would be made from an edited object, and the patch to that object."""

    pods: list[Pod]
    patch: Patch


class PatchTarget:
    """A Pod or a workload as it was written. All paths start at the Pod, or at the workload's pod template."""

    def __init__(
        self, context: AdviceContext, pod: Pod, identity: Identity, written: dict[str, Any], workload: Workload | None
    ) -> None:
        self.advice, self.pod, self.workload = context, pod, workload
        self.identity, self._written = identity, written
        self._root = workload.spec_path[:-1] if workload else ()
        as_read = self._read(written)
        self._passes_admission = as_read is not None and context.sources.admitted(as_read) is not None
        self.before = self._admitted(as_read) or pod
        """The pod as the object alone would give it, without what a controller or a webhook has added."""

    def at(self, *path: str | int) -> Any:
        """Return the value that is written at the path, or None if there is none."""
        return dig(self._written, (*self._root, *path))

    def items(self, *path: str | int) -> list[ListItem]:
        """Return the items of the list at the path, if there is one. A null item is given as an empty mapping."""
        return [ListItem((*path, index), item or {}) for index, item in enumerate(self.at(*path) or ())]

    def containers(self) -> list[ListItem]:
        """Return the init containers and then the others, which is their order in the pod's `spec.resources`."""
        return [*self.items("spec", "initContainers"), *self.items("spec", "containers")]

    def edited(self, edits: Sequence[Edit], pods: Sequence[Pod]) -> EditedPods | None:
        """Apply the edits to the object, and carry the difference over to these pods, which were made from it.

        Return None if the edited object is not valid, or if the effect on one of the pods cannot be known.
        """
        patched = apply(self._written, edits, self._root)
        if patched is None:
            return None
        after = self._admitted(self._read(patched.document))
        if after is None:
            return None
        changed = []
        for pod in pods:
            new = _carried_over(pod, self.before, after)
            if new is None:
                return None
            changed.append(new)
        return EditedPods(changed, patched.patch)

    def _read(self, written: dict[str, Any]) -> Pod | None:
        value = read_again(written, self.pod.namespace)
        if isinstance(value, Workload) and self.workload:
            # Its controller adds labels, and matchLabelKeys may read them.
            added = {key: each for key, each in self.pod.labels.items() if key not in self.workload.template.labels}
            return replace(value.template, labels=Labels(added | value.template.labels))
        return value if isinstance(value, Pod) else None

    def _admitted(self, pod: Pod | None) -> Pod | None:
        """Run admission on the pod, unless it rejects even the unedited object."""
        if pod is None or not self._passes_admission:
            return pod
        return self.advice.sources.admitted(pod)


def patch_targets(context: AdviceContext, pod: Pod) -> list[PatchTarget]:
    """Return the objects that could be patched to change the pod: its workload, and then the Pod itself.

    The workload is left out if the Pod exists and, as with a bare ReplicaSet, a new template would not replace it.
    """
    sources, targets = context.sources, []
    identity = Identity(POD, pod.namespace, pod.name)
    written_pod = sources.written(identity)
    workload = sources.workload_of(pod)
    if workload and (written_pod is None or workload.controller.applies_template_changes):
        written_workload = sources.written(workload.identity)
        if written_workload:
            targets.append(PatchTarget(context, pod, workload.identity, written_workload, workload))
    if written_pod:
        targets.append(PatchTarget(context, pod, identity, written_pod, None))
    return targets


def _carried_over(pod: Pod, before: Pod, after: Pod) -> Pod | None:
    """Make the change from `before` to `after` in `pod`, which a controller or a webhook may have altered.

    Return None if they have altered a field that the change touches too, and the two cannot be merged.
    """
    spec = _merged_spec(pod.spec, before.spec, after.spec)
    if spec is None:
        return None
    network = pod.network
    if before.network != after.network:
        if pod.network != before.network:
            return None
        network = after.network
    changed_labels = {key: value for key, value in after.labels.items() if before.labels.get(key) != value}
    labels = Labels({**pod.labels, **changed_labels})
    return replace(pod, spec=spec, labels=labels, network=network, node="", nominated_node="")


def _merged_spec(spec: PodSpec, before: PodSpec, after: PodSpec) -> PodSpec | None:
    changes: dict[str, Any] = {}
    for field in PodSpec.__struct_fields__:
        own, old, new = getattr(spec, field), getattr(before, field), getattr(after, field)
        if old == new:
            continue
        if own == old:
            changes[field] = new
        elif field == "tolerations":
            changes[field] = (*own, *(each for each in new if each not in old))
        elif field == "volumes" and own:
            changes[field] = _merged_volumes(own, old or Volumes(), new or Volumes())
        else:
            return None
    return replace(spec, **changes)


def _merged_volumes(own: Volumes, before: Volumes, after: Volumes) -> Volumes:
    injected = [each for each in own.mounts if each not in before.mounts]
    return replace(after, mounts=(*injected, *after.mounts))
