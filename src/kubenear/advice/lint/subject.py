"""A pod or a workload under inspection, and what a rule says of it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import Document, FieldPath, dig, listed
from kubenear.model.affinity import PodTerm
from kubenear.model.pod import Pod


class Remark(Struct, frozen=True):
    rule: str
    path: FieldPath
    """From the top of the object."""
    message: str
    fix: str


Remarks = Iterator[Remark]


class Subject(Struct, frozen=True):
    document: Document
    pod: Pod
    """As it is written. For a workload, its template."""
    workload: Workload | None
    faulty: bool
    """It was read with an error, so `pod` and `workload` may not be what its author meant."""

    @property
    def spec(self) -> FieldPath:
        return self.workload.spec_path if self.workload else ("spec",)

    @property
    def annotations(self) -> FieldPath:
        return *self.spec[:-1], "metadata", "annotations"

    @property
    def is_daemon(self) -> bool:
        return self.workload.controller.one_per_node if self.workload else self.pod.belongs_to_node

    def at(self, *path: str | int) -> Any:
        return dig(self.document.value, path)

    def items(self, *path: str | int) -> list[tuple[FieldPath, Any]]:
        return listed(self.document.value, *path)

    def containers(self) -> list[FieldPath]:
        return [path for key in ("initContainers", "containers") for path, _ in self.items(*self.spec, key)]

    def pod_terms(self) -> list[tuple[FieldPath, PodTerm]]:
        """For an object that was read without an error."""
        paths = []
        for block in ("podAffinity", "podAntiAffinity"):
            paths += [path for path, _ in self.items(*self.spec, "affinity", block, REQUIRED)]
            paths += [(*path, "podAffinityTerm") for path, _ in self.items(*self.spec, "affinity", block, PREFERRED)]
        return list(zip(paths, self.pod.spec.pod_terms, strict=True))
