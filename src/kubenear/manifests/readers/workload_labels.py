"""Which workload a pod is part of, as its controller's labels and its owner tell."""

from msgspec import Struct

from kubenear.model import groups as kinds
from kubenear.model.identity import JOB, STATEFUL_SET, GroupKind
from kubenear.model.pod import Pod

LWS_NAME = "leaderworkerset.sigs.k8s.io/name"
LWS_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
LWS_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_JOB_SET = "jobset.sigs.k8s.io/"
_KUBEFLOW = "training.kubeflow.org/"
JOB_KEYS = frozenset(
    (
        *("job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"),
        *(f"{_JOB_SET}job-key", f"{_JOB_SET}job-index", f"{_JOB_SET}job-global-index"),
    )
)
"""The labels that tell one Job of a JobSet from the others."""


class WorkloadOfPod(Struct, frozen=True):
    kind: GroupKind
    name: str
    keys: tuple[str, ...] = ()
    """The labels that its pods share, and no other pods. Empty if its pods are those of one controller."""
    role_key: str = ""
    """The label that names the pod template, if the workload has several."""


def workload_of(pod: Pod) -> WorkloadOfPod | None:
    """The outermost workload whose pods make one job. For a LeaderWorkerSet, the keys pick the pod's own replica."""
    labels = pod.labels
    if LWS_NAME in labels and LWS_GROUP_INDEX in labels:
        return WorkloadOfPod(kinds.LEADER_WORKER_SET, labels[LWS_NAME], (LWS_NAME, LWS_GROUP_INDEX))
    if name := labels.get(f"{_JOB_SET}jobset-name"):
        # A JobSet that restarts makes new Jobs before all of the old pods have begun to terminate.
        keys = tuple(key for key in (f"{_JOB_SET}jobset-name", f"{_JOB_SET}restart-attempt") if key in labels)
        return WorkloadOfPod(kinds.JOB_SET, name, keys, f"{_JOB_SET}replicatedjob-name")
    if name := labels.get("ray.io/cluster"):
        return WorkloadOfPod(kinds.RAY_CLUSTER, name, ("ray.io/cluster",), "ray.io/group")
    if (name := labels.get(f"{_KUBEFLOW}job-name")) and (kind := _kubeflow_kind(pod)):
        return WorkloadOfPod(kind, name, (f"{_KUBEFLOW}job-name",), f"{_KUBEFLOW}replica-type")
    if name := labels.get("volcano.sh/job-name"):
        return WorkloadOfPod(kinds.VOLCANO_JOB, name, ("volcano.sh/job-name",), "volcano.sh/task-spec")
    return controller_with_size(pod)


def controller_with_size(pod: Pod) -> WorkloadOfPod | None:
    """The pod's own controller, if that is a Job or a StatefulSet."""
    owner = pod.owner
    for kind in (JOB, STATEFUL_SET):
        if owner and owner.kind == kind.kind and not owner.group:
            return WorkloadOfPod(kind, owner.name)
    return None


def _kubeflow_kind(pod: Pod) -> GroupKind | None:
    """None for Kubeflow's other kinds, such as a TFJob. An MPIJob's launcher belongs to a Job of its own."""
    owner = pod.owner.kind if pod.owner else ""
    operator = pod.labels.get(f"{_KUBEFLOW}operator-name", "")
    if owner == kinds.PYTORCH_JOB.kind or operator.startswith("pytorchjob"):
        return kinds.PYTORCH_JOB
    is_launcher = pod.labels.get(f"{_KUBEFLOW}job-role") == "launcher"
    if owner == kinds.MPI_JOB.kind or operator.startswith("mpi") or is_launcher:
        return kinds.MPI_JOB
    return None
