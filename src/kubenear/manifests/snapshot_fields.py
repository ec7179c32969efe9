"""The fields of each kind that placement depends on. A snapshot keeps these, and no field that is not named here."""

from typing import Any

from kubenear.model import identity as ids
from kubenear.model.identity import GroupKind
from kubenear.model.network import PREFIX

_Fields = dict[str, Any]
"""Each field with those to keep inside it, or inside each of its items. None keeps all."""


def _whole(names: str, **inner: _Fields) -> _Fields:
    return dict.fromkeys(names.split()) | inner


LINT_IGNORE = "lint.kubenear/ignore"
_ANNOTATIONS = {
    LINT_IGNORE,
    "pv.kubernetes.io/bind-completed",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
}
_METADATA = _whole(
    "name namespace uid labels annotations creationTimestamp deletionTimestamp",
    ownerReferences=_whole("apiVersion kind name uid controller"),
)
_DISKS = _whole(
    "",
    awsElasticBlockStore=_whole("volumeID"),
    gcePersistentDisk=_whole("pdName readOnly"),
    azureDisk=_whole("diskURI"),
    cinder=_whole("volumeID"),
    iscsi=_whole("iqn readOnly"),
    rbd=_whole("pool image monitors readOnly"),
)
_CLAIM = _whole(
    "",
    metadata=_METADATA,
    spec=_whole("storageClassName resources accessModes volumeMode volumeAttributesClassName selector volumeName"),
    status=_whole("phase"),
)
_CONTAINER = _whole("name image resources restartPolicy", ports=_whole("containerPort hostPort hostIP protocol"))
_POD_SPEC = _whole(
    "nodeName nodeSelector affinity tolerations topologySpreadConstraints priority priorityClassName preemptionPolicy "
    "runtimeClassName schedulerName schedulingGates hostNetwork overhead resources resourceClaims schedulingGroup "
    "workloadRef restartPolicy",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    volumes=_whole("name persistentVolumeClaim", ephemeral={"volumeClaimTemplate": _CLAIM}) | _DISKS,
)
_CONTAINER_STATUS = _whole("name resources allocatedResources")
_CONDITIONS = _whole("type status reason")
_WORKLOAD_SPEC = _whole(
    "replicas selector parallelism completions completionMode suspend ordinals strategy updateStrategy "
    "podManagementPolicy podReplacementPolicy minReadySeconds",
    template={"metadata": _METADATA, "spec": _POD_SPEC},
    volumeClaimTemplates=_CLAIM,
)
_WORKLOAD = {"spec": _WORKLOAD_SPEC, "status": _whole("succeeded", conditions=_CONDITIONS)}
_BY_KIND: dict[GroupKind, _Fields] = {
    ids.NODE: {
        "spec": _whole("taints unschedulable"),
        "status": _whole("capacity allocatable images", conditions=_CONDITIONS),
    },
    ids.POD: {
        "spec": _POD_SPEC,
        "status": _whole(
            "phase nominatedNodeName startTime",
            conditions=_whole("type status reason message"),
            containerStatuses=_CONTAINER_STATUS,
            initContainerStatuses=_CONTAINER_STATUS,
        ),
    },
    ids.NAMESPACE: {},
    ids.SERVICE: {"spec": _whole("selector")},
    **dict.fromkeys(
        (ids.REPLICATION_CONTROLLER, ids.REPLICA_SET, ids.STATEFUL_SET, ids.DEPLOYMENT, ids.DAEMON_SET, ids.JOB),
        _WORKLOAD,
    ),
    ids.CRON_JOB: {"spec": _whole("suspend schedule", jobTemplate={"spec": _WORKLOAD_SPEC})},
    ids.POD_DISRUPTION_BUDGET: _whole(
        "spec",
        status=_whole(
            "disruptionsAllowed disruptedPods currentHealthy desiredHealthy expectedPods observedGeneration conditions"
        ),
    ),
    ids.PRIORITY_CLASS: _whole("value preemptionPolicy globalDefault"),
    ids.RUNTIME_CLASS: _whole("handler overhead scheduling"),
    ids.LIMIT_RANGE: _whole("spec"),
    ids.PERSISTENT_VOLUME_CLAIM: _CLAIM,
    ids.PERSISTENT_VOLUME: {
        "spec": _DISKS
        | _whole(
            "storageClassName capacity accessModes volumeMode volumeAttributesClassName nodeAffinity",
            claimRef=_whole("namespace name uid"),
            csi=_whole("driver volumeHandle"),
        ),
        "status": _whole("phase"),
    },
    ids.STORAGE_CLASS: _whole("provisioner volumeBindingMode allowedTopologies"),
    ids.CSI_NODE: {"spec": {"drivers": _whole("name allocatable")}},
    ids.CSI_DRIVER: {"spec": _whole("storageCapacity")},
    ids.CSI_STORAGE_CAPACITY: _whole("storageClassName nodeTopology capacity maximumVolumeSize"),
    ids.VOLUME_ATTACHMENT: {"spec": _whole("nodeName attacher", source=_whole("persistentVolumeName"))},
    ids.TOPOLOGY_MATRIX: _whole("spec"),
    ids.CONFIG_MAP: {"data": _whole("matrix.json")},
}


def essentials(kind: GroupKind, item: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = _pruned(item, _whole("apiVersion kind", metadata=_METADATA) | _BY_KIND[kind])
    # Only the scheduler's own message is sure to say nothing of what a pod runs.
    for condition in (kept.get("status") or {}).get("conditions") or () if kind == ids.POD else ():
        if condition.get("type") != "PodScheduled":
            condition.pop("message", None)
    return kept


def _pruned(value: Any, fields: _Fields | None) -> Any:
    if fields is None:
        return value
    if isinstance(value, list):
        return [_pruned(each, fields) for each in value]
    if not isinstance(value, dict):
        return None
    kept = {name: _pruned(value[name], inner) for name, inner in fields.items() if name in value}
    if fields is _METADATA and (annotations := kept.pop("annotations", None)):
        ours = {key: text for key, text in annotations.items() if key in _ANNOTATIONS or key.startswith(PREFIX)}
        kept |= {"annotations": ours} if ours else {}
    return kept
