"""How a pod refers to the object that says what its group is, and the kinds of those objects."""

from msgspec import Struct

from kubenear.model.identity import GroupKind

UPSTREAM_POD_GROUP = GroupKind("scheduling.k8s.io", "PodGroup")
UPSTREAM_WORKLOAD = GroupKind("scheduling.k8s.io", "Workload")
COSCHEDULING_POD_GROUP = GroupKind("scheduling.x-k8s.io", "PodGroup")
VOLCANO_POD_GROUP = GroupKind("scheduling.volcano.sh", "PodGroup")
KAI_POD_GROUP = GroupKind("scheduling.run.ai", "PodGroup")

JOB_SET = GroupKind("jobset.x-k8s.io", "JobSet")
LEADER_WORKER_SET = GroupKind("leaderworkerset.x-k8s.io", "LeaderWorkerSet")
MPI_JOB = GroupKind("kubeflow.org", "MPIJob")
PYTORCH_JOB = GroupKind("kubeflow.org", "PyTorchJob")
RAY_CLUSTER = GroupKind("ray.io", "RayCluster")
VOLCANO_JOB = GroupKind("batch.volcano.sh", "Job")


class GroupReference(Struct, frozen=True, cache_hash=True):
    """An object in the pod's namespace. It may arrive after the pod, change, or never exist."""

    kind: GroupKind
    name: str
    mark: str
    """The label, annotation or field of the pod that makes the object matter, as messages name it."""
    part: str = ""
    """Which of the object's groups or roles is meant. Empty for the object as a whole."""
    is_required: bool = True
    """Whether the pod stays Pending while the object is missing."""


class Minimums(Struct, frozen=True, cache_hash=True):
    """What another project's PodGroup needs before it starts, besides its number of members."""

    roles: tuple[tuple[str, int], ...] = ()
    """Each role with the number of its members that have to be among the first placed."""
    resources: tuple[tuple[str, int], ...] = ()
    """What the whole cluster has to have free, in the units of a pod's requests."""


class Refusal(Struct, frozen=True, cache_hash=True):
    """A hard rule in another project's PodGroup that kubenear does not implement."""

    field: str
    replaced_by: str = ""
    """The annotation, `within` or `slice-size`, that takes its place if the members have it."""
