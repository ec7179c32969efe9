"""A pod or a workload under inspection, and what a rule says of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import Document, FieldPath, dig, listed
from kubenear.model.affinity import PodTerm, Spread
from kubenear.model.network import PREFIX
from kubenear.model.pod import Pod


class Remark(Struct, frozen=True):
    """What a rule has found in an object. It becomes a finding once its file and line are added."""

    rule: str
    """A key of `results.lint.RULES`."""
    path: FieldPath
    """The field that it is about, from the top of the object."""
    message: str
    fix: str


Remarks = Iterator[Remark]


def invalid(path: FieldPath, message: str, fix: str) -> Remark:
    """A remark on a field that the API server would reject."""
    return Remark("invalid-field", path, message, fix)


class WrittenTerm(NamedTuple):
    """A term of pod affinity or anti-affinity, and where it is in the object."""

    path: FieldPath
    term: PodTerm


class WrittenSpread(NamedTuple):
    """A topology spread constraint, and where it is in the object."""

    path: FieldPath
    constraint: Spread


class Subject(Struct, frozen=True):
    """A pod or a workload, both as it was written and as it was read."""

    document: Document
    pod: Pod
    """The pod before admission. For a workload, it is the template."""
    workload: Workload | None
    faulty: bool
    """It was read with an error, so `pod` and `workload` may not be what its author meant."""

    @property
    def spec(self) -> FieldPath:
        """The path of the pod's spec."""
        return self.workload.spec_path if self.workload else ("spec",)

    @property
    def annotations(self) -> FieldPath:
        """The path of the pod's annotations."""
        return *self.spec[:-1], "metadata", "annotations"

    @property
    def is_daemon(self) -> bool:
        """Whether it is a DaemonSet, the pod of one, or a static pod."""
        return self.workload.controller.one_per_node if self.workload else self.pod.belongs_to_node

    def topology_annotation(self, name: str) -> FieldPath:
        """The path of one of the pod's topology annotations, given its name without the prefix."""
        return *self.annotations, PREFIX + name

    def at(self, *path: str | int) -> Any:
        """The value that is written at a path, or None."""
        return dig(self.document.value, path)

    def items(self, *path: str | int) -> list[tuple[FieldPath, Any]]:
        """The path and the value of each item of the list at a path. It is empty if there is no list."""
        return listed(self.document.value, *path)

    def containers(self) -> list[FieldPath]:
        """The paths of the init containers, and then of the app containers."""
        return [path for key in ("initContainers", "containers") for path, _ in self.items(*self.spec, key)]

    def pod_terms(self) -> list[WrittenTerm]:
        """The pod's terms of affinity and anti-affinity. The subject must not be faulty."""
        paths = []
        for block in ("podAffinity", "podAntiAffinity"):
            paths += [path for path, _ in self.items(*self.spec, "affinity", block, REQUIRED)]
            paths += [(*path, "podAffinityTerm") for path, _ in self.items(*self.spec, "affinity", block, PREFERRED)]
        return [WrittenTerm(path, term) for path, term in zip(paths, self.pod.spec.pod_terms, strict=True)]

    def spread_constraints(self) -> list[WrittenSpread]:
        """The pod's topology spread constraints. The subject must not be faulty."""
        return [
            WrittenSpread((*self.spec, "topologySpreadConstraints", index), constraint)
            for index, constraint in enumerate(self.pod.spec.spread)
        ]
