"""Edits to a TrainJob's pods, written as changes to the TrainJob. Its runtime, which others share, stays as it is."""

from collections.abc import Sequence
from typing import Any

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Edit, FieldChange, apply
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.runtime_overrides import TRAINING_CONTAINER, takes_resources_per_node
from kubenear.manifests.controllers.train_job import job_set_document, with_runtime
from kubenear.manifests.readers.field import Origin, Reading
from kubenear.manifests.syntax.document import Document, FieldPath, dig, listed
from kubenear.model.identity import Identity
from kubenear.model.pod import Pod

_MAPS = (("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector"))
"""What an override adds to, key by key."""
_REPLACED = (("spec", "affinity"), ("spec", "tolerations"))
"""What an override has to state in full."""
_POD_TEMPLATE = ("template", "spec", "template")


class TrainJobTarget(PatchTarget):
    """Paths are those of the pod template in the JobSet that the TrainJob makes."""

    def __init__(
        self, context: AdviceContext, pod: Pod, identity: Identity, written: dict[str, Any], workload: Workload | None
    ) -> None:
        assert workload is not None and workload.template_holder is not None
        self._runtime = context.sources.workloads[workload.template_holder]
        # The workload's path is that in the runtime, where the JobSet is under spec.template.
        self._job = dig(job_set_document(workload, self._runtime), workload.spec_path[2:-4])
        super().__init__(context, pod, identity, written, workload)

    def at(self, *path: str | int) -> Any:
        return dig(self._job, (*_POD_TEMPLATE, *path))

    def _value_of(self, written: dict[str, Any]) -> Any:
        train_job = super()._value_of(written)
        return train_job and with_runtime(train_job, self._runtime, Document(written), Reading(Origin.SERVER))

    def _changes(self, edits: Sequence[Edit]) -> list[FieldChange] | None:
        """What the TrainJob has written is changed where it stands, and the rest goes into one new override."""
        changes, unwritten = [], []
        for change in (change for edit in edits for change in edit.changes):
            if in_place := self._in_resources_per_node(change) or self._in_override(change):
                changes.append(in_place)
            elif change.path[:2] in (*_MAPS, *_REPLACED) and change.action in ("set", "append"):
                unwritten.append(change)
            else:
                return None
        if not unwritten:
            return changes
        template = self._new_override(unwritten)
        return [*changes, self._appending(template)] if template else None

    def _in_resources_per_node(self, change: FieldChange) -> FieldChange | None:
        container = change.path[:3]
        if change.path[3:4] != ("resources",) or self.at(*container, "name") != TRAINING_CONTAINER:
            return None
        if not takes_resources_per_node(self._job, dig(self._runtime.written, ("spec", "mlPolicy"))):
            return None
        return change.under(("spec", "trainer", "resourcesPerNode"), dropped=4)

    def _in_override(self, change: FieldChange) -> FieldChange | None:
        if change.path[:2] not in (*_MAPS, *_REPLACED):
            return None
        field = change.path[:3] if change.path[:2] in _MAPS else change.path[:2]
        for root, dropped in reversed(self._overrides()):
            if (not dropped or field[0] == "spec") and dig(self._written, (*root, *field[dropped:])) is not None:
                return change.under(root, dropped)
        return None

    def _overrides(self) -> list[tuple[FieldPath, int]]:
        """The path of each override of this template, with 1 if it stands for the pod's spec, and otherwise 0."""
        name, found = {"name": self._job["name"]}, []
        for path, _ in listed(self._written, "spec", "runtimePatches"):
            jobs = listed(self._written, *path, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
            found += [((*at, *_POD_TEMPLATE), 0) for at, job in jobs if dig(job, ("name",)) == name["name"]]
        for key, dropped in (("podSpecOverrides", 1), ("podTemplateOverrides", 0)):
            for path, override in listed(self._written, "spec", key):
                if name in (dig(override, ("targetJobs",)) or ()):
                    found.append((path, dropped))
        return found

    def _new_override(self, changes: list[FieldChange]) -> dict[str, Any] | None:
        fields = {change.path[:2] for change in changes}
        kept = [FieldChange("set", path, self.at(*path)) for path in _REPLACED if path in fields and self.at(*path)]
        patched = apply({}, [Edit("", "", 0, (*kept, *changes))])
        return patched.document if patched else None

    def _appending(self, template: dict[str, Any]) -> FieldChange:
        """The override is in the form that the TrainJob uses already, if it uses one."""
        name, spec = self._job["name"], self._written["spec"]
        targets = {"targetJobs": [{"name": name}]}
        if spec.get("podSpecOverrides"):
            return FieldChange("append", ("spec", "podSpecOverrides"), {**targets, **template.get("spec", {})})
        if spec.get("podTemplateOverrides"):
            return FieldChange("append", ("spec", "podTemplateOverrides"), {**targets, **template})
        job = {"name": name, "template": {"spec": {"template": template}}}
        patch = {
            "manager": f"scheduler.topology/fix-{len(spec.get('runtimePatches') or ())}-{name}",
            "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}},
        }
        return FieldChange("append", ("spec", "runtimePatches"), patch)
