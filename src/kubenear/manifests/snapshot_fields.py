"""How a kind says which of its fields a snapshot keeps, and the longer of those lists. No other field is kept."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from msgspec import Raw

from kubenear.manifests.readers.disruption_marks import DISRUPTION_MARKS
from kubenear.manifests.readers.marks import PLACEMENT_PREFIXES
from kubenear.model.devices import EXTENDED_CLAIM_ANNOTATION

Fields: TypeAlias = Mapping[str, "Fields | Callable[[Any], Any] | None"]
"""The fields to keep, each with what to keep of its value, or of each of its items if it is a list.

None keeps the whole value. A function is given the value, and returns what to keep, or None to drop the field.
"""

EACH_AS_JSON = list[Raw]
"""Among the fields to decode of a served object, a list whose items its reader will decode itself."""

LINT_IGNORE = "lint.kubenear/ignore"
_ANNOTATIONS = {
    *DISRUPTION_MARKS,
    LINT_IGNORE,
    EXTENDED_CLAIM_ANNOTATION,
    "autoscaling.keda.sh/paused",
    "autoscaling.keda.sh/paused-replicas",
    "pv.kubernetes.io/bind-completed",
    "scheduler.alpha.kubernetes.io/node-selector",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
}


def whole(names: str, **inner: Fields | Callable[[Any], Any]) -> Fields:
    """Keep the fields in the space-separated `names` whole, and of the others what their keywords say."""
    return dict.fromkeys(names.split()) | inner


def essentials(item: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """What a snapshot keeps of an object: its kind, its metadata and these fields."""
    kept: dict[str, Any] = _pruned(item, {**whole("apiVersion kind", metadata=_METADATA), **fields})
    return kept


def _pruned(value: Any, fields: Fields) -> Any:
    if isinstance(value, list):
        return [_pruned(each, fields) for each in value]
    if not isinstance(value, dict):
        return None
    kept = {}
    for name, inner in fields.items():
        if name not in value:
            continue
        if inner is None:
            kept[name] = value[name]
        elif not callable(inner):
            kept[name] = _pruned(value[name], inner)
        elif (part := inner(value[name])) is not None:
            kept[name] = part
    return kept


def _annotations_that_are_read(annotations: dict[str, str] | None) -> dict[str, str] | None:
    kept = {
        key: text
        for key, text in (annotations or {}).items()
        if key in _ANNOTATIONS or key.startswith(PLACEMENT_PREFIXES)
    }
    return kept or None


def _pod_conditions(conditions: list[dict[str, Any]] | None) -> list[Any] | None:
    """Only the scheduler's own message is kept, since any other may tell what a pod runs."""
    if conditions is None:
        return None
    with_message = {**_CONDITIONS, "message": None}
    return [_pruned(each, with_message if each.get("type") == "PodScheduled" else _CONDITIONS) for each in conditions]


def _mounts_with_options(mounts: list[dict[str, Any]] | None) -> list[Any] | None:
    """No other volume mount bears on placement."""
    kept = [_pruned(each, whole("bindMountOptions")) for each in mounts or () if each.get("bindMountOptions")]
    return kept or None


_METADATA = whole(
    "name namespace uid labels creationTimestamp deletionTimestamp",
    ownerReferences=whole("apiVersion kind name uid controller"),
    annotations=_annotations_that_are_read,
)
_DISKS = whole(
    "",
    awsElasticBlockStore=whole("volumeID"),
    gcePersistentDisk=whole("pdName readOnly"),
    azureDisk=whole("diskURI"),
    cinder=whole("volumeID"),
    iscsi=whole("iqn readOnly"),
    rbd=whole("pool image monitors readOnly"),
)
CLAIM = whole(
    "",
    metadata=_METADATA,
    spec=whole("storageClassName resources accessModes volumeMode volumeAttributesClassName selector volumeName"),
    status=whole("phase"),
)
_CONTAINER = whole(
    "name image resources restartPolicy",
    ports=whole("containerPort hostPort hostIP protocol"),
    restartPolicyRules=whole("action"),
    volumeMounts=_mounts_with_options,
)
_SERVED_CONTAINER = {**_CONTAINER, "volumeMounts": whole("bindMountOptions")}
_POD_SPEC = whole(
    "nodeName nodeSelector affinity tolerations topologySpreadConstraints priority priorityClassName preemptionPolicy "
    "runtimeClassName schedulerName schedulingGates hostNetwork overhead resources resourceClaims schedulingGroup "
    "workloadRef restartPolicy activeDeadlineSeconds hostUsers os",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    volumes={
        **whole("name persistentVolumeClaim", image=whole("reference"), ephemeral={"volumeClaimTemplate": CLAIM}),
        **whole("", emptyDir=whole(""), hostPath=whole("")),
        **_DISKS,
    },
)
_CONTAINER_STATUS = whole("name resources allocatedResources")
_CONDITIONS = whole("type status reason")
WORKLOAD_SPEC = whole(
    "replicas selector parallelism completions completionMode suspend ordinals strategy updateStrategy "
    "podManagementPolicy podReplacementPolicy podFailurePolicy minReadySeconds scheduling activeDeadlineSeconds "
    "backoffLimit paused",
    template={"metadata": _METADATA, "spec": _POD_SPEC},
    volumeClaimTemplates=CLAIM,
)
WORKLOAD: Fields = {"spec": WORKLOAD_SPEC, "status": whole("succeeded failed updateRevision", conditions=_CONDITIONS)}
WORKLOAD_SELECTOR: Fields = {"spec": whole("selector", template={"metadata": whole("labels")})}
CRON_JOB: Fields = {"spec": whole("suspend schedule", jobTemplate={"spec": WORKLOAD_SPEC})}
_NODE_STATUS = whole(
    "capacity allocatable images declaredFeatures", nodeInfo=whole("kubeletVersion"), conditions=_CONDITIONS
)
NODE: Fields = {"spec": whole("taints unschedulable"), "status": _NODE_STATUS}
SERVED_NODE: Fields = {**NODE, "status": {**_NODE_STATUS, "images": EACH_AS_JSON}}
_POD_STATUS = whole(
    "phase nominatedNodeName startTime resourceClaimStatuses resources allocatedResources",
    conditions=_pod_conditions,
    containerStatuses=_CONTAINER_STATUS,
    initContainerStatuses=_CONTAINER_STATUS,
)
POD: Fields = {"spec": _POD_SPEC, "status": _POD_STATUS}
SERVED_POD: Fields = {
    "spec": {**_POD_SPEC, "containers": _SERVED_CONTAINER, "initContainers": _SERVED_CONTAINER},
    "status": {**_POD_STATUS, "conditions": whole("type status reason message")},
}
"""Without the conditions' times, in which replicas differ."""
BUDGET = whole(
    "spec",
    status=whole(
        "disruptionsAllowed disruptedPods currentHealthy desiredHealthy expectedPods observedGeneration conditions"
    ),
)
VOLUME: Fields = {
    "spec": {
        **_DISKS,
        **whole("storageClassName capacity accessModes volumeMode volumeAttributesClassName nodeAffinity"),
        "claimRef": whole("namespace name uid"),
        "csi": whole("driver volumeHandle"),
        "fc": whole("lun"),
    },
    "status": whole("phase"),
}
