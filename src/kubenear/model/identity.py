"""What names a Kubernetes object: its API group and kind, its namespace and its name."""

from typing import NamedTuple

from msgspec import Struct


class GroupKind(Struct, frozen=True, cache_hash=True, gc=False):
    group: str
    """Empty for the core group."""
    kind: str

    def __str__(self) -> str:
        """Messages name a kind without its group."""
        return self.kind


class Identity(NamedTuple):
    kind: GroupKind
    namespace: str
    """Empty for a cluster-scoped kind."""
    name: str

    def __str__(self) -> str:
        """`KIND/NAMESPACE/NAME`, as messages name an object. Empty parts are left out."""
        kind, namespace, name = self
        if namespace and name:
            return f"{kind.kind}/{namespace}/{name}"
        return "/".join(filter(None, (kind.kind, namespace, name)))


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def is_custom_group(group: str) -> bool:
    """A custom resource's group always has a dot. The groups of Kubernetes' own pods and workloads have none."""
    return "." in group


CONFIG_MAP = GroupKind("", "ConfigMap")
LIMIT_RANGE = GroupKind("", "LimitRange")
NAMESPACE = GroupKind("", "Namespace")
NODE = GroupKind("", "Node")
PERSISTENT_VOLUME = GroupKind("", "PersistentVolume")
PERSISTENT_VOLUME_CLAIM = GroupKind("", "PersistentVolumeClaim")
POD = GroupKind("", "Pod")
REPLICATION_CONTROLLER = GroupKind("", "ReplicationController")
SERVICE = GroupKind("", "Service")

DAEMON_SET = GroupKind("apps", "DaemonSet")
DEPLOYMENT = GroupKind("apps", "Deployment")
REPLICA_SET = GroupKind("apps", "ReplicaSet")
STATEFUL_SET = GroupKind("apps", "StatefulSet")

CRON_JOB = GroupKind("batch", "CronJob")
JOB = GroupKind("batch", "Job")

CSI_DRIVER = GroupKind("storage.k8s.io", "CSIDriver")
CSI_NODE = GroupKind("storage.k8s.io", "CSINode")
CSI_STORAGE_CAPACITY = GroupKind("storage.k8s.io", "CSIStorageCapacity")
STORAGE_CLASS = GroupKind("storage.k8s.io", "StorageClass")
VOLUME_ATTACHMENT = GroupKind("storage.k8s.io", "VolumeAttachment")

DEVICE_CLASS = GroupKind("resource.k8s.io", "DeviceClass")
DEVICE_TAINT_RULE = GroupKind("resource.k8s.io", "DeviceTaintRule")
RESOURCE_CLAIM = GroupKind("resource.k8s.io", "ResourceClaim")
RESOURCE_CLAIM_TEMPLATE = GroupKind("resource.k8s.io", "ResourceClaimTemplate")
RESOURCE_SLICE = GroupKind("resource.k8s.io", "ResourceSlice")

POD_DISRUPTION_BUDGET = GroupKind("policy", "PodDisruptionBudget")
PRIORITY_CLASS = GroupKind("scheduling.k8s.io", "PriorityClass")
RUNTIME_CLASS = GroupKind("node.k8s.io", "RuntimeClass")
TOPOLOGY_MATRIX = GroupKind("scheduler.topology", "TopologyMatrix")
