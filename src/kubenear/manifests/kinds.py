"""The kinds that bear on placement, and the step from a parsed object to a model value."""

import unicodedata
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from kubenear.manifests.readers import known_fields, matrix, policies, volumes
from kubenear.manifests.readers.field import Field, Reading, described
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.nodes import read_node
from kubenear.manifests.readers.pods import read_pod
from kubenear.manifests.readers.workloads import Workload, read_workload
from kubenear.manifests.syntax.document import Document, FieldPath
from kubenear.model.diagnostic import closest, quoted
from kubenear.model.labels import is_subdomain
from kubenear.model.pod import Pod

Identity = tuple[str, str, str]
"""Kind, namespace (empty for a cluster-scoped kind) and name."""


class Kind(Struct, frozen=True):
    name: str
    api_version: str
    plural: str
    namespaced: bool
    read: Callable[[Header], Any]
    has_spec: bool = True


_STORAGE = "storage.k8s.io/v1"
KINDS = {
    kind.name: kind
    for kind in (
        Kind("Node", "v1", "nodes", False, read_node),
        Kind("Pod", "v1", "pods", True, read_pod),
        Kind("Namespace", "v1", "namespaces", False, policies.read_namespace),
        Kind("Service", "v1", "services", True, policies.read_service),
        Kind("ReplicationController", "v1", "replicationcontrollers", True, read_workload),
        Kind("ReplicaSet", "apps/v1", "replicasets", True, read_workload),
        Kind("StatefulSet", "apps/v1", "statefulsets", True, read_workload),
        Kind("Deployment", "apps/v1", "deployments", True, read_workload),
        Kind("DaemonSet", "apps/v1", "daemonsets", True, read_workload),
        Kind("Job", "batch/v1", "jobs", True, read_workload),
        Kind("CronJob", "batch/v1", "cronjobs", True, read_workload),
        Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", True, policies.read_budget),
        Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False, policies.read_priority_class, False),
        Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", False, policies.read_runtime_class, False),
        Kind("LimitRange", "v1", "limitranges", True, policies.read_limit_range),
        Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", True, volumes.read_claim),
        Kind("PersistentVolume", "v1", "persistentvolumes", False, volumes.read_volume),
        Kind("StorageClass", _STORAGE, "storageclasses", False, volumes.read_storage_class, False),
        Kind("CSINode", _STORAGE, "csinodes", False, volumes.read_csi_node),
        Kind("CSIDriver", _STORAGE, "csidrivers", False, volumes.read_csi_driver),
        Kind("CSIStorageCapacity", _STORAGE, "csistoragecapacities", True, volumes.read_capacity, False),
        Kind("VolumeAttachment", _STORAGE, "volumeattachments", False, volumes.read_attachment),
        Kind("TopologyMatrix", "scheduler.topology/v1alpha1", "topologymatrices", False, matrix.read_matrix_resource),
        Kind("ConfigMap", "v1", "configmaps", True, matrix.read_matrix_config_map, False),
    )
}
_CLASS_FIELDS = ("priorityClassName", "runtimeClassName")


class Entry(Struct, gc=False):
    """One object that has been read."""

    identity: Identity
    value: Any
    document: Document
    faulty: bool
    """It had an error, so `value` holds only what could be made of it."""
    version: str = ""
    uid: str = ""
    generation: int = 0
    """These three are for objects from a server. `version` is the resourceVersion."""


def display(identity: Identity) -> str:
    return "/".join(filter(None, identity))


def read_object(document: Document, reading: Reading, namespace: str = "default") -> Entry | None:
    """None for an object that does not bear on placement, or that cannot be told apart."""
    if not isinstance(document.value, dict):
        message = f"expected a Kubernetes object, but found {described(document.value)}"
        reading.report(document.finding("error", message))
        return None
    errors, root = reading.errors, Field(document.value, document, reading)
    if (kind := _kind(root)) is None:
        return None
    metadata = root.section("metadata")
    name = metadata.text("name") or _generated_name(metadata, kind)
    identity = kind.name, metadata.text("namespace", namespace) if kind.namespaced else "", name
    document.object = (
        f"{kind.name}/{identity[1]}/{name}" if kind.namespaced and name else display((kind.name, "", name))
    )
    if kind.name in ("ConfigMap", "TopologyMatrix") and not _is_the_matrix(root, identity):
        return None
    if reading.strict:
        metadata.expect(known_fields.METADATA)
        if kind.has_spec:
            root.expect(known_fields.OBJECT)
        if name and not is_subdomain(name) and kind.name not in ("CSIDriver", "VolumeAttachment"):
            message = f"the API server would reject {quoted(name)}: use lower-case letters, digits, '-' and '.'"
            metadata.warn(message, "name", code="invalid-field")
    value = kind.read(Header(root, metadata, *identity))
    if not (reading.keep and reading.keep(kind.name, value)):
        document.release(_paths_for_admission(value))
    elif kind.name == "Node":
        # This is most of a Node, and no advice reads it.
        document.value = {key: each for key, each in document.value.items() if key != "status"}
    return Entry(identity, value, document, reading.errors > errors) if name else None


def _kind(root: Field) -> Kind | None:
    name, version = root.text("kind"), root.text("apiVersion")
    kind = KINDS.get(name)
    if kind is not None:
        # Knative has a Service and Volcano a Job. The group tells them from Kubernetes' own.
        group = version.rpartition("/")[0]
        if version == kind.api_version or "." not in group or group == kind.api_version.rpartition("/")[0]:
            return kind
    if not name and not root.has("kind"):
        if root.has("distances") or root.has("levels"):
            root.error("this is a bare distance matrix; pass it with --matrix", code="no-object")
        else:
            code = None if root.has("apiVersion") else "no-object"
            root.error("is required; this is not a Kubernetes object", "kind", code=code)
    elif name == "List" and root.value.keys() - {"apiVersion", "kind", "metadata"}:
        root.error("is required in a List", "items")
    elif kind is None and "." not in version.rpartition("/")[0] and (meant := closest(_plain(name), KINDS, 0.87)):
        root.error(f"there is no kind {quoted(name)}; did you mean {meant}?", "kind")
    elif name not in ("CustomResourceDefinition", "ControllerRevision") and _holds_pod_template(root.value, 0):
        named = root.section("metadata").value.get("name")
        root.document.object = f"{name}/{named}" if isinstance(named, str) else name
        root.warn("holds a pod template, but kubenear does not know how this kind makes pods; none is planned")
    return None


def _plain(name: str) -> str:
    """Without what pasting from a document adds: wide letters, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name)))


def _holds_pod_template(value: Any, depth: int) -> bool:
    if isinstance(value, dict):
        if isinstance(value.get("containers"), list):
            return True
        value = list(value.values())
    return depth < 12 and isinstance(value, list) and any(_holds_pod_template(each, depth + 1) for each in value)


def _generated_name(metadata: Field, kind: Kind) -> str:
    if prefix := metadata.text("generateName"):
        counts = metadata.reading.generated_names
        counts[kind.name, prefix] += 1
        return f"{prefix}{counts[kind.name, prefix] - 1}"
    if not metadata.value.get("name") and kind.name != "ConfigMap":
        metadata.document.object = kind.name
        metadata.error("is required", "name")
    return ""


def _is_the_matrix(root: Field, identity: Identity) -> bool:
    if identity in (matrix.CONFIG_MAP, matrix.RESOURCE):
        return True
    if identity[0] == "TopologyMatrix":
        root.warn("is skipped: only the TopologyMatrix named default is used")
    elif identity[2] == matrix.CONFIG_MAP[2]:
        root.warn("is skipped: the matrix's ConfigMap must be in namespace kube-system")
    return False


def _paths_for_admission(value: Any) -> list[FieldPath]:
    if isinstance(value, Workload):
        return [(*value.spec_path, name) for name in _CLASS_FIELDS]
    if isinstance(value, Pod) and (value.spec.priority_class or value.spec.runtime_class):
        return [("spec", name) for name in _CLASS_FIELDS]
    return []
