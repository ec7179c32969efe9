"""The objects that say what groups are: other projects' PodGroups, and the sizes of workloads."""

from kubenear.model.groups import LEADER_WORKER_SET, GroupReference, Refusal
from kubenear.model.identity import JOB, GroupKind, Identity
from kubenear.model.network import (
    PREFIX,
    DeclaredGroup,
    FaultCode,
    GroupSpec,
    Lifetime,
    Shape,
    TopologyAnnotations,
    TopologyFault,
    WorkloadSize,
)

Declaration = DeclaredGroup | WorkloadSize


class Declarations:
    """Annotations win over an object where both speak."""

    def __init__(self) -> None:
        self._objects: dict[Identity, Declaration] = {}
        self.unreadable: frozenset[GroupKind] = frozenset()

    def change(self, item: Declaration, present: bool) -> Declaration | None:
        """Store or remove an object, and return the one that had its name."""
        identity = Identity(item.kind, item.namespace, item.name)
        old = self._objects.pop(identity, None)
        if present:
            self._objects[identity] = item
        return old

    def workload(self, namespace: str, reference: GroupReference | None) -> WorkloadSize | None:
        found = self._find(namespace, reference)
        return found if isinstance(found, WorkloadSize) else None

    def deadline(self, namespace: str, job: str) -> int | None:
        found = self._objects.get(Identity(JOB, namespace, job))
        return found.active_deadline_seconds if isinstance(found, WorkloadSize) else None

    def spec(self, namespace: str, stated: TopologyAnnotations) -> GroupSpec:
        """What a pod with these annotations asks of its group, as far as the objects that it refers to exist."""
        own = GroupSpec(self._own_size(namespace, stated), stated.nearness, stated.shape, stated.lifetime)
        declared = self._declared_spec(namespace, stated.declared_by)
        if declared is None:
            return own
        states_size = bool(stated.group_size or stated.size_is_auto)
        together = own.lifetime.disrupts_together or declared.lifetime.disrupts_together
        return GroupSpec(
            size=own.size if states_size else declared.size,
            nearness=own.nearness if own.nearness.terms or stated.is_outside else declared.nearness,
            shape=own.shape if stated.is_outside else _merged(own.shape, declared.shape),
            lifetime=Lifetime(own.lifetime.patience_seconds, together),
            minimums=own.minimums if states_size else declared.minimums,
        )

    def fault(self, namespace: str, stated: TopologyAnnotations) -> TopologyFault | None:
        """Why a pod with these annotations has to stay Pending, given the objects that it refers to."""
        for reference in (stated.declared_by, stated.sized_by):
            if reference and reference.is_required and (problem := self._absence(namespace, reference)):
                return TopologyFault(FaultCode.MISSING_OBJECT, "", f"{reference.mark} {problem}", "")
        declared = self._find(namespace, stated.declared_by)
        if not isinstance(declared, DeclaredGroup):
            return None
        if declared.fault:
            return TopologyFault(FaultCode.FOREIGN_MARK, "", f"{_named(declared)} is not valid: {declared.fault}", "")
        for refusal in declared.refusals:
            if not _is_replaced(refusal, stated):
                problem = f"kubenear cannot evaluate {refusal.field} of {_named(declared)}"
                fix = f"set {PREFIX}{refusal.replaced_by} on its pods" if refusal.replaced_by else "drop that field"
                return TopologyFault(FaultCode.FOREIGN_MARK, "", f"{problem}; {fix}", fix)
        return None

    def _find(self, namespace: str, reference: GroupReference | None) -> Declaration | None:
        return self._objects.get(Identity(reference.kind, namespace, reference.name)) if reference else None

    def _own_size(self, namespace: str, stated: TopologyAnnotations) -> int | None:
        reference, workload = stated.sized_by, self.workload(namespace, stated.sized_by)
        if reference is None or workload is None:
            return stated.group_size
        if workload.kind == LEADER_WORKER_SET and workload.size == 1 and stated.group_size != 1:
            return None  # The workers are made once this leader is ready.
        if workload.kind == LEADER_WORKER_SET and stated.group_size:
            return stated.group_size
        parts = dict(workload.parts)
        is_whole = not reference.part or (stated.joins_other_role and len(parts) == 2)
        # A role that is made later, and a workload scaled to nothing, have no number to wait for.
        return (workload.size if is_whole else parts.get(reference.part, 0)) or 1

    def _declared_spec(self, namespace: str, reference: GroupReference | None) -> GroupSpec | None:
        found = self._find(namespace, reference)
        if reference is None or not isinstance(found, DeclaredGroup):
            return None
        return dict(found.parts).get(reference.part) if reference.part else found.spec

    def _absence(self, namespace: str, reference: GroupReference) -> str | None:
        """What is missing, as the rest of a sentence that starts with the pod's mark."""
        wanted = f"{reference.kind}/{namespace}/{reference.name} ({reference.kind.group})"
        found = self._find(namespace, reference)
        if found is None and reference.kind in self.unreadable:
            return f"needs {wanted}, but kubenear may not list and watch that kind"
        if found is None:
            return f"needs {wanted}, which was not found"
        if isinstance(found, DeclaredGroup) and not found.fault and self._declared_spec(namespace, reference) is None:
            return f"needs a pod group {reference.part} in {wanted}, which has none of that name"
        return None


def _merged(own: Shape, declared: Shape) -> Shape:
    return Shape(own.within or declared.within, own.slices or declared.slices, own.rank_by)


def _named(declared: DeclaredGroup) -> str:
    return f"{declared.kind}/{declared.namespace}/{declared.name} ({declared.kind.group})"


def _is_replaced(refusal: Refusal, stated: TopologyAnnotations) -> bool:
    """Whether the pod has a rule of ours in place of the one that is refused, or has opted out of the topology."""
    if refusal.replaced_by and stated.is_outside:
        return True
    if refusal.replaced_by == "within":
        return bool(stated.shape.within) or stated.nearness.max_distance is not None
    return refusal.replaced_by == "slice-size" and bool(stated.shape.slices)
