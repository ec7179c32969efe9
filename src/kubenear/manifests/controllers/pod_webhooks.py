"""What the pod webhooks of JobSet and LeaderWorkerSet add to a new pod, whichever Job or StatefulSet makes it."""

from collections.abc import Collection

from msgspec.structs import replace

from kubenear.manifests.controllers.naming import COMPLETION_INDEX
from kubenear.manifests.controllers.roles import labelled, late
from kubenear.manifests.readers.workload_labels import LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX
from kubenear.model.affinity import PodTerm
from kubenear.model.labels import Operator, Requirement, Selector, as_int64
from kubenear.model.pod import Pod

JOB_SET_PREFIX = "jobset.sigs.k8s.io/"
JOB_SET_NAME = f"{JOB_SET_PREFIX}jobset-name"
JOB_KEY = f"{JOB_SET_PREFIX}job-key"
JOB_SET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
JOB_SET_BY_NODE_LABELS = "alpha.jobset.sigs.k8s.io/node-selector"
_JOB_SET_PRIORITY = f"{JOB_SET_PREFIX}priority"

LWS_PREFIX = "leaderworkerset.sigs.k8s.io/"
LWS_GROUP_KEY = f"{LWS_PREFIX}group-key"
LWS_EXCLUSIVE = f"{LWS_PREFIX}exclusive-topology"
LWS_SUBGROUP_EXCLUSIVE = f"{LWS_PREFIX}subgroup-exclusive-topology"
_LWS_SUBGROUP_KEY = f"{LWS_PREFIX}subgroup-key"


def hashed_key(scope: str, name: str) -> str:
    """The value that both projects give a label that has to be unique, such as job-key."""
    import hashlib  # Most commands start sooner without it.

    return hashlib.sha1(f"{scope}/{name}".encode(), usedforsecurity=False).hexdigest()


def waits_for_leader(annotations: Collection[str]) -> bool:
    """Whether JobSet lets a Job with these annotations make its other pods only once its first has a node."""
    return JOB_SET_EXCLUSIVE in annotations and JOB_SET_BY_NODE_LABELS not in annotations


def after_webhooks(pod: Pod) -> Pod:
    """The admitted pod as those webhooks would leave it. Any other project's pod is returned as it is."""
    if JOB_KEY in pod.labels:
        return _job_set_pod(pod)
    if LWS_NAME in pod.labels and f"{LWS_PREFIX}size" in pod.network.marks:
        return _leader_worker_pod(with_leader_worker_labels(pod))
    return pod


def _job_set_pod(pod: Pod) -> Pod:
    marks = pod.network.marks
    if JOB_SET_BY_NODE_LABELS in marks:
        return pod
    priority = {_JOB_SET_PRIORITY: str(pod.priority)}
    pod = labelled(pod, priority)
    topology_key = marks.get(JOB_SET_EXCLUSIVE)
    if not topology_key:
        return pod
    if COMPLETION_INDEX not in pod.labels:
        return _refused(pod, f"JobSet never makes this pod: {JOB_SET_EXCLUSIVE} needs completionMode: Indexed")
    if pod.labels[COMPLETION_INDEX] == "0":
        return _exclusive(pod, JOB_KEY, topology_key, Selector.of(priority), every_namespace=True)
    leader = {JOB_KEY: pod.labels[JOB_KEY], COMPLETION_INDEX: "0"}
    return _following(pod, leader, topology_key, JOB_SET_EXCLUSIVE)


def with_leader_worker_labels(pod: Pod) -> Pod:
    """A LeaderWorkerSet's pod with the labels that follow from its name: its group, its index and its subgroup."""
    parent, _, ordinal = pod.name.rpartition("-")
    if pod.labels.get(LWS_WORKER_INDEX) == "0":
        leader, index = pod.name, 0
        labels = {LWS_GROUP_INDEX: ordinal, LWS_GROUP_KEY: hashed_key(pod.namespace, leader)}
    else:
        leader, index = parent, as_int64(ordinal) or 0
        labels = {LWS_WORKER_INDEX: ordinal}
    subgroup = _subgroup_index(pod, index)
    if subgroup is not None:
        labels[f"{LWS_PREFIX}subgroup-index"] = str(subgroup)
        labels[_LWS_SUBGROUP_KEY] = hashed_key(leader, str(subgroup))
    return labelled(pod, labels)


def _subgroup_index(pod: Pod, worker_index: int) -> int | None:
    marks = pod.network.marks
    size = as_int64(marks.get(f"{LWS_PREFIX}size", ""))
    subgroup_size = as_int64(marks.get(f"{LWS_PREFIX}subgroup-size", ""))
    if not (size and subgroup_size):
        return None
    if worker_index == 0:
        return None if marks.get(f"{LWS_PREFIX}subgroup-policy-type") == "LeaderExcluded" else 0
    if size % subgroup_size and (size - 1) % subgroup_size == 0:
        # The workers alone make whole subgroups, and the leader is one more.
        return (worker_index - 1) // subgroup_size
    return worker_index // subgroup_size


def _leader_worker_pod(pod: Pod) -> Pod:
    topology_key = pod.network.marks.get(LWS_EXCLUSIVE)
    subgroup_topology_key = pod.network.marks.get(LWS_SUBGROUP_EXCLUSIVE)
    is_leader = pod.labels[LWS_WORKER_INDEX] == "0"
    if is_leader and topology_key and not _has_both_terms(pod, topology_key):
        pod = _exclusive(pod, LWS_GROUP_KEY, topology_key)
    if subgroup_topology_key and _LWS_SUBGROUP_KEY in pod.labels and not _has_both_terms(pod, subgroup_topology_key):
        pod = _exclusive(pod, _LWS_SUBGROUP_KEY, subgroup_topology_key)
    if topology_key and not is_leader and topology_key not in pod.spec.node_selector:
        leader = {LWS_GROUP_KEY: pod.labels.get(LWS_GROUP_KEY, ""), LWS_WORKER_INDEX: "0"}
        pod = _following(pod, leader, topology_key, LWS_EXCLUSIVE)
    return pod


def _has_both_terms(pod: Pod, topology_key: str) -> bool:
    """LeaderWorkerSet adds nothing to a pod that has required affinity and anti-affinity at this key already."""
    signs = {term.anti for term in pod.spec.pod_terms if term.is_required and term.topology_key == topology_key}
    return len(signs) == 2


def _exclusive(
    pod: Pod, label: str, topology_key: str, rivals: Selector | None = None, every_namespace: bool = False
) -> Pod:
    """The pod, bound to a domain with the pods that share its `label`, and without `rivals` that have another."""
    namespace_selector = Selector() if every_namespace else None
    own = pod.labels[label]
    others = Selector((Requirement(label, Operator.EXISTS), Requirement(label, Operator.NOT_IN, (own,))))
    if rivals:
        others &= rivals
    affinity = PodTerm(False, 0, topology_key, Selector.of({label: own}), frozenset(), namespace_selector)
    return _with_terms(pod, affinity, PodTerm(True, 0, topology_key, others, frozenset(), namespace_selector))


def _following(pod: Pod, leader: dict[str, str], topology_key: str, annotation: str) -> Pod:
    """The pod, bound to the domain of the pod that has the `leader` labels.

    The real pod is made once its leader has a node, with a nodeSelector for that node's domain. Pod affinity says the
    same before the node is known, but only as the pod's one required term, since one pod has to match all such terms.
    """
    if any(term.is_required_affinity for term in pod.spec.pod_terms):
        cause = f"kubenear cannot plan {annotation} together with other required pod affinity until this pod exists"
        return late(_refused(pod, cause))
    return late(_with_terms(pod, PodTerm(False, 0, topology_key, Selector.of(leader), frozenset(), None)))


def _with_terms(pod: Pod, *terms: PodTerm) -> Pod:
    return replace(pod, spec=replace(pod.spec, pod_terms=(*pod.spec.pod_terms, *terms)))


def _refused(pod: Pod, cause: str) -> Pod:
    return replace(pod, spec=replace(pod.spec, unsupported=(*pod.spec.unsupported, cause)))
