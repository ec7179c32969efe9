"""What the kinds with several pod templates share. Each subclass names its roles, and its pods and their labels."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from kubenear.manifests import snapshot_fields as fields
from kubenear.manifests.controllers.base import Controller, Reconciliation, Workload
from kubenear.manifests.controllers.roles import Role, RoleSpec, labelled, late
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header, owner_of
from kubenear.manifests.readers.pods import read_template
from kubenear.manifests.readers.workloads import (
    template_fingerprint,
    warn_of_misplaced_annotations,
    with_workload_marks,
)
from kubenear.model.diagnostic import quoted
from kubenear.model.labels import NO_LABELS
from kubenear.model.network import WorkloadSize
from kubenear.model.pod import Pod, PodSpec

JOB_SPEC_FIELDS: Any = fields.WORKLOAD["spec"]
TEMPLATE_FIELDS: Any = JOB_SPEC_FIELDS["template"]
CONDITION_FIELDS = fields.whole("type status")
_OWN_MANAGERS = (
    "jobset.sigs.k8s.io/jobset-controller",
    "kubeflow.org/mpi-operator",
    "kubeflow.org/training-operator",
    "ray.io/kuberay-operator",
    "trainer.kubeflow.org/trainjob-controller",
)


class Slot(NamedTuple):
    """One pod that a role should have: its name, and the labels that tell it from the role's other pods."""

    name: str
    labels: dict[str, str]


class CompositeController(Controller):
    """The controller of a workload with `roles`.

    The workload's `replicas` is the number of all its pods, and its `template` is that of its main role.
    """

    has_roles = True
    has_scale = False
    scales_children = True
    index_labels: tuple[str, ...] = ()
    """The labels of a slot by which a pod of another name is known to fill it."""

    def read(self, header: Header) -> Workload:
        warn_of_misplaced_annotations(header)
        reading = header.root.reading
        errors = reading.errors
        specs = self._role_specs(header)
        roles = [self._completed(header, spec, self._read_role(header, spec)) for spec in specs]
        _report_repeated_names(specs)
        fingerprint = 0
        if reading.errors == errors:
            checksums = [template_fingerprint(each.holder, each.key) for each in specs if each.holder.has(each.key)]
            fingerprint = zlib.crc32(repr(checksums).encode())
        if header.deleting or self._has_ended(header):
            roles = [replace(role, copies=0) for role in roles]
        main = self._main_role(roles) if roles else None
        return Workload(
            controller=self,
            namespace=header.namespace,
            name=header.name,
            replicas=sum(role.replicas for role in roles),
            selector=None,
            template=main.template if main else Pod(header.namespace, "", PodSpec()),
            spec_path=main.spec_path if main else ("spec",),
            fingerprint=fingerprint,
            owner=header.controller(NO_LABELS),
            suspended=self._is_suspended(header),
            managed_by=self._other_manager(header),
            roles=tuple(roles),
            member_labels=self._member_labels(header),
            objects=(self._size(header, specs),) if specs else (),
        )

    def read_size(self, header: Header) -> WorkloadSize:
        return self._size(header, self._role_specs(header))

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterator[Pod]:
        """The pods that are made at once come first. Replicas beyond those of the roles go to the main role."""
        roles = self._roles_for(workload)
        living, succeeded = self._by_role(state.living), self._by_role(state.succeeded)
        for role in sorted(roles, key=lambda each: bool(each.waits_for)):
            if not role.replicas:
                continue
            own = replace(state, living=living[role.name], succeeded=succeeded[role.name])
            state.spec_path = role.spec_path
            template = self._inheriting(role.pod, state.living)
            role = replace(role, pod=late(template) if role.waits_for else template)
            for pod in self._role_pods(replace(workload, roles=roles), role, own):
                yield state.admit(pod)

    def can_grow(self, workload: Workload) -> bool:
        return bool(workload.roles)

    def stable_names(self, workload: Workload) -> list[str]:
        if not self.has_stable_names:
            return []
        return [slot.name for role in workload.roles if role.replicas for slot in self._slots(workload, role)]

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        """Only the pods of the template at `spec_path` are counted."""
        return sum(role.early_pods for role in workload.roles if role.spec_path == workload.spec_path)

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        """The roles, in the order in which their pods are made. It reads no pod template."""
        raise NotImplementedError

    def _slots(self, workload: Workload, role: Role) -> Iterable[Slot]:
        raise NotImplementedError

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        raise NotImplementedError

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        """The role with what the controller adds to all its pods."""
        return role

    def _inheriting(self, pod: Pod, living: list[Pod]) -> Pod:
        """The pod with the values that the cluster chose for the pods that exist, such as a uid."""
        return pod

    def _run_policy(self, header: Header) -> Field:
        """The mapping that has `suspend` and `managedBy`."""
        return header.root.section("spec")

    def _is_suspended(self, header: Header) -> bool:
        return self._run_policy(header).flag("suspend")

    def _other_manager(self, header: Header) -> str:
        manager = self._run_policy(header).text("managedBy")
        return "" if manager in _OWN_MANAGERS else manager

    def _has_ended(self, header: Header) -> bool:
        return False

    def _main_role(self, roles: list[Role]) -> Role:
        """The role that grows when the workload is scaled up: the largest, and of equals the last."""
        return max(reversed(roles), key=lambda role: (role.replicas, role.count))

    def _grown(self, roles: list[Role], extra: int) -> list[Role]:
        """The roles with at least `extra` more pods."""
        main = self._main_role(roles)
        grown = replace(main, count=main.replicas + extra, copies=1)
        return [grown if role is main else role for role in roles]

    def _role_pods(self, workload: Workload, role: Role, state: Reconciliation) -> Iterable[Pod]:
        """The role's missing pods, before admission. `state` has only the pods of this role."""
        missing = role.replicas - len(state.living) - max(role.succeeded, len(state.succeeded))
        return self._filling(self._slots(workload, role), missing, role.pod, state)

    def _filling(self, slots: Iterable[Slot], missing: int, pod: Pod, state: Reconciliation) -> Iterator[Pod]:
        """A copy of `pod` for each of the first `missing` slots that no pod of `state` fills or has completed."""
        known = [*state.living, *state.succeeded]
        names = {each.name for each in known}
        indexes = {self._index(each.labels) for each in known} - {()}
        vacant = (slot for slot in slots if slot.name not in names and self._index(slot.labels) not in indexes)
        for slot in islice(vacant, max(0, missing)):
            if not self.has_stable_names:
                yield replace(labelled(pod, slot.labels), name=state.names.like(pod.namespace, slot.name))
            elif (pod.namespace, slot.name) not in state.names.taken:
                yield replace(labelled(pod, slot.labels), name=slot.name)

    def _index(self, labels: dict[str, str]) -> tuple[str, ...]:
        return tuple(labels[key] for key in self.index_labels if key in labels)

    def _roles_for(self, workload: Workload) -> tuple[Role, ...]:
        extra = workload.replicas - sum(role.replicas for role in workload.roles)
        if extra <= 0 or not workload.roles:
            return workload.roles
        return tuple(self._grown([replace(role, succeeded=0) for role in workload.roles], extra))

    def _by_role(self, pods: list[Pod]) -> defaultdict[str, list[Pod]]:
        by_role = defaultdict(list)
        for pod in pods:
            by_role[self.role_name(pod)].append(pod)
        return by_role

    def _size(self, header: Header, specs: list[RoleSpec]) -> WorkloadSize:
        parts = tuple((each.name, each.count * each.copies) for each in specs)
        return WorkloadSize(self.kind, header.namespace, header.name, sum(each.early_pods for each in specs), parts)

    def _read_role(self, header: Header, spec: RoleSpec) -> Role:
        template = with_workload_marks(self._read_template(header, spec), header)
        return Role(
            name=spec.name,
            template=template,
            pod=replace(template, owner=owner_of(self.kind, header.name, NO_LABELS)),
            spec_path=(*spec.holder.path, spec.key, "spec"),
            count=spec.count,
            copies=spec.copies,
            waits_for=spec.waits_for,
            early_pods=spec.early_pods,
        )

    def _read_template(self, header: Header, spec: RoleSpec) -> Pod:
        return read_template(spec.holder, header.namespace, spec.key)


def required_sections(parent: Field, key: str, shape: Any) -> list[Field]:
    """The mappings listed under `key`, of which there has to be one at least."""
    if parent.value.get(key) in (None, []):
        parent.error("is required", key)
    return parent.sections(key, shape)


def _report_repeated_names(specs: list[RoleSpec]) -> None:
    seen = set()
    for spec in specs:
        if spec.name and spec.name in seen:
            spec.holder.error(f"the name {quoted(spec.name)} is used twice", fix="give each its own")
        seen.add(spec.name)
