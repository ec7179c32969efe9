"""A role: the pods of a workload that come from one of its several templates, such as a PyTorchJob's workers."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.readers.containers import read_containers
from kubenear.manifests.readers.field import Field
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.labels import Labels
from kubenear.model.network import DeclaredGroup, WorkloadSize
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim, Mount, Volumes


class RoleSpec(Struct, frozen=True, kw_only=True):
    """A role as it is written, before its template has been read."""

    name: str
    holder: Field
    """The mapping that has the pod template."""
    key: str = "template"
    count: int
    """The number of pods in each copy."""
    copies: int = 1
    """The number of a replicated job's Jobs, a LeaderWorkerSet's groups or a Ray worker group's replicas."""
    waits_for: str = ""
    """What has to happen before its pods are made, in words. Empty if they are made at once."""
    at_once: int | None = None
    """How many of its pods `group-size: auto` counts, if that is not all of them."""

    @property
    def early_pods(self) -> int:
        """The number of pods that are made before any pod of the workload has to run."""
        if self.waits_for:
            return 0
        return self.count * self.copies if self.at_once is None else self.at_once


class Role(Struct, frozen=True, kw_only=True):
    """The fields that it shares with RoleSpec mean the same."""

    name: str
    template: Pod
    """It has the containers and the rules that are written, and no others."""
    pod: Pod
    """The template with what the controller adds to each of the role's pods."""
    spec_path: FieldPath
    count: int
    copies: int
    waits_for: str
    early_pods: int
    succeeded: int = 0
    """How many of its pods the workload's status shows as done. They are not made again."""
    claim_templates: tuple[Claim, ...] = ()
    partition_size: int = 0
    """For a task of Volcano's, how many consecutive pods make one partition."""
    job_objects: tuple[WorkloadSize | DeclaredGroup, ...] = ()
    """For a replicated job, what follows from each of its Jobs. They are still to be given the Job's name."""

    @property
    def replicas(self) -> int:
        return self.count * self.copies


def labelled(pod: Pod, labels: Mapping[str, str]) -> Pod:
    """The pod with these labels, which replace any of its own that have the same keys."""
    return replace(pod, labels=Labels({**pod.labels, **labels}))


def late(pod: Pod) -> Pod:
    """The pod, marked as one that is made only once others have a node or run."""
    return replace(pod, network=replace(pod.network, is_late=True))


def mounting(pod: Pod, claim_names: Sequence[str]) -> Pod:
    """The pod with a volume for each of these claims."""
    if not claim_names:
        return pod
    volumes = pod.spec.volumes or Volumes()
    mounts = (*volumes.mounts, *map(Mount, claim_names))
    return replace(pod, spec=replace(pod.spec, volumes=replace(volumes, mounts=mounts)))


def with_container(pod: Pod, resources: Any, place: Field, init: bool = False) -> Pod:
    """The pod with one more container, which comes last among its kind. Its image is not known.

    `resources` is written as in a container, and a mistake in it is reported at `place`.
    """
    spec = Field({"containers": [{"resources": resources}]}, place.document, place.reading, place.path)
    added = replace(read_containers(spec, host_network=False).resources.containers[0], init=init)
    containers = sorted((*pod.spec.resources.containers, added), key=lambda each: not each.init)
    return replace(pod, spec=replace(pod.spec, resources=replace(pod.spec.resources, containers=tuple(containers))))
