"""The object that a user would edit to change a pod, and the pod that an edit of it would give."""

from collections.abc import Sequence
from typing import Any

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


class PatchTarget:
    """Paths of edits start at the pod, or at the workload's template."""

    def __init__(
        self, context: AdviceContext, pod: Pod, identity: Identity, written: dict[str, Any], workload: Workload | None
    ) -> None:
        self.advice, self.pod, self.workload = context, pod, workload
        self.object, self._written = str(identity), written
        self._root = workload.spec_path[:-1] if workload else ()
        as_read = self._read(written)
        self._admits = as_read is not None and context.sources.admitted(as_read) is not None
        self.before = self._admitted(as_read) or pod
        """The pod as the object alone would give it."""

    def at(self, *path: str | int) -> Any:
        return dig(self._written, (*self._root, *path))

    def items(self, *path: str | int) -> list[tuple[FieldPath, Any]]:
        return [((*path, index), item or {}) for index, item in enumerate(self.at(*path) or ())]

    def containers(self) -> list[tuple[FieldPath, Any]]:
        """In the order of the model's."""
        return [*self.items("spec", "initContainers"), *self.items("spec", "containers")]

    def edited(self, edits: Sequence[Edit], pods: Sequence[Pod]) -> tuple[list[Pod], Patch] | None:
        """What would become of pods made from the object. None if that is not valid, or cannot be told."""
        if (result := apply(self._written, edits, self._root)) is None:
            return None
        if (after := self._admitted(self._read(result[0]))) is None:
            return None
        changed = [_carried_over(pod, self.before, after) for pod in pods]
        return None if None in changed else (list(filter(None, changed)), result[1])

    def _read(self, written: dict[str, Any]) -> Pod | None:
        value = read_again(written, self.pod.namespace)
        if isinstance(value, Workload):
            # Its controller adds labels, and matchLabelKeys may read them.
            added = {
                key: each
                for key, each in self.pod.labels.items()
                if self.workload and key not in self.workload.template.labels
            }
            return replace(value.template, labels=Labels(added | value.template.labels))
        return value if isinstance(value, Pod) else None

    def _admitted(self, pod: Pod | None) -> Pod | None:
        return self.advice.sources.admitted(pod) if pod and self._admits else pod


def patch_targets(context: AdviceContext, pod: Pod) -> list[PatchTarget]:
    """Its workload first. A pod of a ReplicaSet alone is not made again when the template changes."""
    sources, found = context.sources, []
    identity = Identity(POD, pod.namespace, pod.name)
    own = sources.written(identity)
    workload = sources.workload_of(pod)
    rolls = workload and (own is None or workload.controller.applies_template_changes)
    if workload and rolls and (written := sources.written(workload.identity)):
        found.append(PatchTarget(context, pod, workload.identity, written, workload))
    return [*found, PatchTarget(context, pod, identity, own, None)] if own else found


def _carried_over(pod: Pod, before: Pod, after: Pod) -> Pod | None:
    """A controller or a webhook may have added to the pod. Where it has changed what the edit changes, nobody knows."""
    changes: dict[str, Any] = {}
    for field in PodSpec.__struct_fields__:
        own, old, new = (getattr(each.spec, field) for each in (pod, before, after))
        if old == new:
            continue
        if own == old:
            changes[field] = new
        elif field == "tolerations":
            changes[field] = (*own, *(each for each in new if each not in old))
        elif field == "volumes" and own:
            old, new = old or Volumes(), new or Volumes()
            changes[field] = replace(
                new, mounts=(*(each for each in own.mounts if each not in old.mounts), *new.mounts)
            )
        else:
            return None
    if before.network != after.network and pod.network != before.network:
        return None
    labels = Labels(
        {**pod.labels, **{key: each for key, each in after.labels.items() if before.labels.get(key) != each}}
    )
    network = pod.network if before.network == after.network else after.network
    return replace(pod, spec=replace(pod.spec, **changes), labels=labels, network=network, node="", nominated_node="")
