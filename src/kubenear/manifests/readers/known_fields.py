"""The field names of Kubernetes 1.33 to 1.37, for the structures in which a slip could hide a constraint."""


class Shape:
    __slots__ = ("closed", "names", "typo_likeness")

    def __init__(self, names: str, closed: bool = True, typo_likeness: float | None = None) -> None:
        self.names = frozenset(names.split())
        self.closed = closed
        """Whether every field here bears on placement, so that none may be skipped."""
        self.typo_likeness = typo_likeness or (0.6 if closed else 0.85)
        """An unknown field that is at least this like a known one, from 0 to 1, is an error."""


def config_shape(names: str) -> Shape:
    """For a KubeSchedulerConfiguration, to which each release adds. Only a likely slip is an error there."""
    return Shape(names, closed=False, typo_likeness=0.75)


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

HOMES = {
    name: home
    for names, home in (
        (
            "affinity containers initContainers nodeName nodeSelector priorityClassName runtimeClassName "
            "schedulerName schedulingGates tolerations topologySpreadConstraints volumes",
            "in a pod's spec (in a workload, spec.template.spec)",
        ),
        ("nodeAffinity podAffinity podAntiAffinity", "under affinity"),
        (f"{REQUIRED} {PREFERRED}", "under nodeAffinity, podAffinity or podAntiAffinity"),
        ("annotations labels namespace", "under metadata"),
        ("limits requests", "under resources"),
        ("resources", "in a container"),
        ("taints unschedulable", "in a Node's spec"),
        ("allocatable capacity", "in a Node's status"),
    )
    for name in names.split()
}
"""Where a field goes that people often put a level too high or too low."""

OBJECT = Shape("apiVersion kind metadata spec status", closed=False)
METADATA = Shape(
    "annotations clusterName creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName "
    "generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid",
    closed=False,
)
TEMPLATE = Shape("metadata spec", closed=False)
POD_SPEC = Shape(
    "activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy enableServiceLinks "
    "ephemeralContainers evictionResponders hostAliases hostIPC hostNetwork hostPID hostUsers hostname "
    "hostnameOverride "
    "imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority priorityClassName "
    "readinessGates resourceClaims resources restartPolicy runtimeClassName schedulerName schedulingGates "
    "schedulingGroup securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace "
    "subdomain terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes workloadRef",
    closed=False,
)
CONTAINER = Shape(
    "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe resizePolicy "
    "resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath "
    "terminationMessagePolicy tty volumeDevices volumeMounts workingDir",
    closed=False,
)
PORT = Shape("containerPort hostIP hostPort name protocol")
RESOURCES = Shape("claims limits requests")
TOLERATION = Shape("effect key operator tolerationSeconds value")
AFFINITY = Shape("nodeAffinity podAffinity podAntiAffinity")
STRENGTHS = Shape(f"{REQUIRED} {PREFERRED}")
NODE_SELECTOR = Shape("nodeSelectorTerms")
NODE_TERM = Shape("matchExpressions matchFields")
NODE_PREFERENCE = Shape("preference weight")
REQUIREMENT = Shape("key operator values")
LABEL_SELECTOR = Shape("matchExpressions matchLabels")
POD_TERM = Shape("labelSelector matchLabelKeys mismatchLabelKeys namespaceSelector namespaces topologyKey")
POD_PREFERENCE = Shape("podAffinityTerm weight")
SPREAD = Shape(
    "labelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable"
)
VOLUME = Shape(
    "awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi downwardAPI emptyDir ephemeral fc flexVolume "
    "flocker gcePersistentDisk gitRepo glusterfs hostPath image iscsi name nfs persistentVolumeClaim "
    "photonPersistentDisk portworxVolume projected quobyte rbd scaleIO secret storageos vsphereVolume",
    closed=False,
)
NODE_SPEC = Shape(
    "configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID taints unschedulable", closed=False
)
NODE_STATUS = Shape(
    "addresses allocatable capacity conditions config daemonEndpoints declaredFeatures features images nodeInfo phase "
    "runtimeHandlers volumesAttached volumesInUse",
    closed=False,
)
TAINT = Shape("effect key timeAdded value")
WORKLOAD_SPEC = Shape(
    "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy manualSelector "
    "maxFailedIndexes minReadySeconds ordinals parallelism paused persistentVolumeClaimRetentionPolicy "
    "podFailurePolicy podManagementPolicy podReplacementPolicy progressDeadlineSeconds replicas revisionHistoryLimit "
    "scheduling selector serviceName strategy successPolicy suspend template ttlSecondsAfterFinished updateStrategy "
    "volumeClaimTemplates",
    closed=False,
)
CRON_JOB_SPEC = Shape(
    "concurrencyPolicy failedJobsHistoryLimit jobTemplate schedule startingDeadlineSeconds successfulJobsHistoryLimit "
    "suspend timeZone",
    closed=False,
)
MATRIX = Shape("distances levels paths version", closed=False)
LINK = Shape("distance metric_type source target", closed=False)
