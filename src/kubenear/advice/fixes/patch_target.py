"""The object that a user would edit to change a pod, and the pod that an edit of it would give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.carry_over import carried_over
from kubenear.advice.fixes.edits import Edit, FieldChange, Patch, Patched, apply
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.readers.marks import annotated, with_group
from kubenear.manifests.sources import read_again
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.model.identity import Identity
from kubenear.model.labels import Labels
from kubenear.model.pod import Pod


class ListItem(NamedTuple):
    """An item of a list in the object as written."""

    path: FieldPath
    raw: Any


class EditedPods(NamedTuple):
    """Pods as they would be made from an edited object, and the patch to that object."""

    pods: list[Pod]
    patch: Patch


def keeps_pods_running(workload: Workload) -> bool:
    """Whether its controller keeps pods of one template running, as that of a Job or a training job does not."""
    controller = workload.controller
    return not controller.has_roles and (controller.has_scale or controller.one_per_node)


class PatchTarget:
    """A Pod or a workload as it was written. All paths start at the Pod, or at the workload's pod template."""

    def __init__(
        self, context: AdviceContext, pod: Pod, identity: Identity, written: dict[str, Any], workload: Workload | None
    ) -> None:
        self.advice, self.pod, self.workload = context, pod, workload
        self.identity, self._written = identity, written
        self._root = workload.spec_path[:-1] if workload else ()
        self.others: list[PatchTarget] = []
        """Further templates of the object. Each gets those edits that find the same values in it."""
        as_read = self._read(written)
        self._passes_admission = as_read is not None and context.sources.admitted(as_read) is not None
        self.before = self._admitted(as_read) or pod
        """The pod as the object alone would give it, without what a controller or a webhook has added."""

    def at(self, *path: str | int) -> Any:
        """Return the value that is written at the path, or None if there is none."""
        return dig(self._written, (*self._root, *path))

    def at_top(self, *path: str | int) -> Any:
        """As `at`, for a path that starts at the object itself."""
        return dig(self._written, path)

    def items(self, *path: str | int) -> list[ListItem]:
        """Return the items of the list at the path, if there is one. A null item is given as an empty mapping."""
        return [ListItem((*path, index), item or {}) for index, item in enumerate(self.at(*path) or ())]

    def containers(self) -> list[ListItem]:
        """Return the init containers and then the others, which is their order in the pod's `spec.resources`."""
        return [*self.items("spec", "initContainers"), *self.items("spec", "containers")]

    def reaches(self, member: Pod) -> bool:
        """Whether the edits are made to this other member of the pod's group too."""
        return self.workload is None or self._target_of(member) is not None

    def remakes(self, pod: Pod, companions: Sequence[Pod]) -> bool:
        """Whether this pod of the same workload or group has to be made again for the edits to take effect."""
        if self.workload is None:
            return any(pod.key == each.key for each in (self.pod, *companions))
        return self._target_of(pod) is not None

    @property
    def is_rolled_out(self) -> bool:
        """Whether it is a workload that is updated in place. Any other object has to be made again."""
        return self.workload is not None and keeps_pods_running(self.workload)

    @property
    def holds_strategy(self) -> bool:
        """Whether the workload's replicas and strategy are in this object too."""
        return self.is_rolled_out and self.workload is not None and self.workload.identity == self.identity

    def patched(self, edits: Sequence[Edit]) -> Patched | None:
        """The object with the edits, or None if they conflict or it cannot express them."""
        changes = [change for edit in edits if edit.at_top for change in edit.changes]
        for target in (self, *self.others):
            own = target._changes([each for each in edits if not each.at_top and target._finds_the_same(each, self)])
            if own is None:
                return None
            changes += [each for each in own if each not in changes]
        return apply(self._written, [Edit("", "", 0, tuple(changes))])

    def revised(self, edits: Sequence[Edit]) -> Workload | None:
        """The workload after the edits, or None as for `edited`. Its template has what webhooks gave the pod."""
        pod = self.pod
        if pod.belongs_to_node:
            # Its controller ties each pod to a node, in place of the template's node affinity.
            pod = replace(pod, spec=replace(pod.spec, node_affinity=self.before.spec.node_affinity))
        patched, edited = self.patched(edits), self.edited(edits, [pod])
        read = self._value_of(patched.document) if patched else None
        if not (edited and self.workload and isinstance(read, Workload)):
            return None
        model = edited.pods[0].spec
        spec = replace(read.template.spec, resources=model.resources)
        if not self.workload.controller.one_per_node:
            spec = replace(spec, node_selector=model.node_selector, tolerations=model.tolerations)
        strategy = read if self.holds_strategy else self.workload
        # A template that no edit touches has to stay equal to its ReplicaSet's, which has nothing from admission.
        is_untouched = all(each.at_top for each in edits)
        template = self.workload.template if is_untouched else replace(read.template, spec=spec)
        return replace(self.workload, template=template, rolling=strategy.rolling, partition=strategy.partition)

    def edited(self, edits: Sequence[Edit], pods: Sequence[Pod]) -> EditedPods | None:
        """Apply the edits to the object, and carry the difference over to these pods, which were made from it.

        Return None if the edited object is not valid, or if the effect on one of the pods cannot be known.
        """
        patched = self.patched(edits)
        if patched is None:
            return None
        after = {target: target._admitted(target._read(patched.document)) for target in (self, *self.others)}
        changed = []
        for pod in pods:
            target = (self._target_of(pod) if self.others else None) or self
            template = after[target]
            new = carried_over(pod, target.before, template) if template else None
            if new is None:
                return None
            changed.append(new)
        return EditedPods(changed, patched.patch)

    def _target_of(self, member: Pod) -> "PatchTarget | None":
        workload = self.advice.sources.workload_of(member)
        return next((each for each in (self, *self.others) if each.workload is workload), None)

    def _finds_the_same(self, edit: Edit, other: "PatchTarget") -> bool:
        """Whether all that the edit replaces or removes in `other` is written here too."""
        return all(each.action == "append" or self.at(*each.path) == other.at(*each.path) for each in edit.changes)

    def _changes(self, edits: Sequence[Edit]) -> list[FieldChange] | None:
        """The edits' changes with paths from the top of the object, or None if it cannot express them."""
        return [change.under(self._root) for edit in edits for change in edit.changes]

    def _value_of(self, written: dict[str, Any]) -> Any:
        return read_again(written, self.pod.namespace)

    def _read(self, written: dict[str, Any]) -> Pod | None:
        value = self._value_of(written)
        if not (isinstance(value, Workload) and self.workload):
            return value if isinstance(value, Pod) else None
        path = self.workload.spec_path
        template = next((each.template for each in value.per_template() if each.spec_path == path), None)
        if template is None:
            return None
        for role in value.roles:
            if role.spec_path == path:
                template = annotated(template, role.pod.network.marks)
        # Its controller adds labels. matchLabelKeys may read them, and they may say what its group is.
        added = {key: each for key, each in self.pod.labels.items() if key not in self.workload.template.labels}
        return with_group(replace(template, labels=Labels(added | template.labels), owner=self.pod.owner))

    def _admitted(self, pod: Pod | None) -> Pod | None:
        """Run admission on the pod, unless it rejects even the unedited object."""
        if pod is None or not self._passes_admission:
            return pod
        return self.advice.sources.admitted(pod)
