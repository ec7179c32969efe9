"""RayCluster: a head and groups of workers. RayJob: such a cluster, and a Job that submits the work to it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Reconciliation, Workload
from kubenear.manifests.controllers.composite import TEMPLATE_FIELDS, CompositeController, Slot
from kubenear.manifests.controllers.job import JOB_NAME, of_job
from kubenear.manifests.controllers.roles import Role, RoleSpec, mounting, with_container
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.metadata import Header, owner_of
from kubenear.manifests.readers.selectors import read_labels
from kubenear.manifests.readers.volumes import read_claim_template
from kubenear.manifests.snapshot_fields import Fields, whole
from kubenear.manifests.syntax.document import dig, listed
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.groups import RAY_CLUSTER
from kubenear.model.identity import JOB, GroupKind
from kubenear.model.labels import NO_LABELS, Labels
from kubenear.model.network import WorkloadSize
from kubenear.model.pod import ANY_ADDRESS, HostPort, Pod, PodSpec
from kubenear.model.storage import Claim

_CLUSTER, _GROUP, _NODE_TYPE = "ray.io/cluster", "ray.io/group", "ray.io/node-type"
_REPLICA_INDEX, _HOST_INDEX = "ray.io/worker-group-replica-index", "ray.io/replica-host-index"
_HEAD = "headgroup"
_SUBMITTER = "the submitter"
"""No worker group can have this name, which is no label value."""

_CLUSTER_SPEC = Shape(
    "authOptions autoscalerOptions enableInTreeAutoscaling gcsFaultToleranceOptions headGroupSpec "
    "headServiceAnnotations historyServerOptions managedBy networkPolicy rayVersion suspend tlsOptions "
    "upgradeStrategy workerGroupSpecs",
    closed=False,
)
_WORKER_GROUP = Shape(
    "groupName idleTimeoutSeconds labels maxReplicas minReplicas numOfHosts priority rayStartParams replicas "
    "resources scaleStrategy suspend template",
    closed=False,
)
_SIZES = "groupName replicas minReplicas maxReplicas numOfHosts suspend"
_CLUSTER_FIELDS = whole(
    "suspend managedBy enableInTreeAutoscaling",
    autoscalerOptions=whole("resources"),
    historyServerOptions={"collectorOptions": whole("resources")},
    gcsFaultToleranceOptions=whole("backend storage"),
    headGroupSpec=whole("labels", template=TEMPLATE_FIELDS),
    workerGroupSpecs=whole(f"{_SIZES} labels", template=TEMPLATE_FIELDS),
)

# The resources of the containers that KubeRay adds.
_WAITS_FOR_HEAD = {"limits": {"cpu": "200m", "memory": "256Mi"}}
_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}
_COLLECTOR = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}
_SUBMITS = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_METRICS_PORT = HostPort(8080, "TCP", ANY_ADDRESS)

_GANG_NOTE = (
    "ray.io/gang-scheduling-enabled is not applied, since it counts only where KubeRay is set to use a batch "
    "scheduler; scheduler.topology/group-size: auto places the pods together either way"
)


class RayClusterController(CompositeController):
    kind = RAY_CLUSTER
    plural = "rayclusters"
    short_name = "raycluster"
    size_fields = "a worker group's replicas"
    index_labels = (_REPLICA_INDEX, _HOST_INDEX)
    snapshot_fields = whole("", spec=_CLUSTER_FIELDS)
    sized_by: Fields | None = whole("", spec={"workerGroupSpecs": whole(_SIZES)})

    def read(self, header: Header) -> Workload:
        workload = super().read(header)
        objects = workload.objects
        claim = self._storage_claim(header) if workload.replicas else None
        if claim and claim.size_bytes:
            objects += (claim,)
        notes = (_GANG_NOTE,) if dig(header.metadata.value, ("labels", "ray.io/gang-scheduling-enabled")) else ()
        return replace(workload, objects=objects, notes=notes, awaits_termination=True)

    def can_grow(self, workload: Workload) -> bool:
        return any(role.name not in (_HEAD, _SUBMITTER) for role in workload.roles)

    def role_name(self, pod: Pod) -> str:
        return _HEAD if pod.labels.get(_NODE_TYPE) == "head" else pod.labels.get(_GROUP, _SUBMITTER)

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        """The autoscaler may add any number."""
        return None

    def _cluster_spec(self, header: Header) -> Field:
        return header.root.section("spec", _CLUSTER_SPEC)

    def _cluster_name(self, header: Header) -> str:
        return header.name

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        spec = self._cluster_spec(header)
        specs = [RoleSpec(name=_HEAD, holder=spec.section("headGroupSpec"), count=1)]
        for group in spec.sections("workerGroupSpecs", _WORKER_GROUP):
            least, most = group.integer("minReplicas", 0, high=MOST_PODS), group.integer("maxReplicas", MOST_PODS)
            replicas = max(least, min(most, group.integer("replicas", 0, high=MOST_PODS)))
            hosts = group.integer("numOfHosts", 1, high=MOST_PODS)
            if group.flag("suspend"):
                least = replicas = 0
            name = group.text("groupName", required=True)
            specs.append(RoleSpec(name=name, holder=group, count=hosts, copies=replicas, at_once=least * hosts))
        return specs

    def _size(self, header: Header, specs: list[RoleSpec]) -> WorkloadSize:
        of_cluster = [each for each in specs if each.name != _SUBMITTER]
        return replace(super()._size(header, of_cluster), kind=RAY_CLUSTER, name=self._cluster_name(header))

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return ({_CLUSTER: self._cluster_name(header)},)

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        cluster, name = self._cluster_spec(header), self._cluster_name(header)
        node_type = "head" if role.name == _HEAD else "worker"
        labels = {
            "ray.io/is-ray-node": "yes",
            "ray.io/identifier": f"{name}-{node_type}"[-63:],
            "app.kubernetes.io/name": "kuberay",
            "app.kubernetes.io/created-by": "kuberay-operator",
            **role.pod.labels,
            **read_labels(spec.holder, "labels"),
            _CLUSTER: name,
            _NODE_TYPE: node_type,
            _GROUP: role.name,
        }
        pod = replace(role.pod, labels=Labels(labels), owner=owner_of(RAY_CLUSTER, name, NO_LABELS))
        if role.name == _HEAD:
            if cluster.flag("enableInTreeAutoscaling"):
                pod = _with_configured_container(pod, cluster.section("autoscalerOptions"), _AUTOSCALER)
            if claim := self._storage_claim(header):
                pod = mounting(pod, [claim.name])
        else:
            pod = with_container(pod, _WAITS_FOR_HEAD, spec.holder, init=True)
        history = cluster.section("historyServerOptions")
        if history.has("collectorOptions"):
            pod = _with_configured_container(pod, history.section("collectorOptions"), _COLLECTOR)
        ports = listed(spec.holder.value, "template", "spec", "containers", 0, "ports")
        if pod.spec.host_network and "metrics" not in [dig(port, ("name",)) for _, port in ports]:
            host_ports = tuple(dict.fromkeys((*pod.spec.host_ports, _METRICS_PORT)))
            pod = replace(pod, spec=replace(pod.spec, host_ports=host_ports))
        return replace(role, pod=pod)

    def _storage_claim(self, header: Header) -> Claim | None:
        """The claim in which the head keeps its state, if it has one. One that the user supplies has no size."""
        options = self._cluster_spec(header).section("gcsFaultToleranceOptions")
        if options.text("backend") != "rocksdb":
            return None
        storage = options.section("storage")
        if supplied := storage.text("claimName"):
            return Claim(header.namespace, supplied, None, 0, frozenset())
        spec = {
            "storageClassName": storage.value.get("storageClassName"),
            "accessModes": storage.value.get("accessModes") or ["ReadWriteOnce"],
            "resources": {"requests": {"storage": storage.value.get("size") or "1Gi"}},
        }
        claim = read_claim_template(Field({"spec": spec}, storage.document, storage.reading, storage.path))
        return replace(claim, namespace=header.namespace, name=f"{self._cluster_name(header)}-gcs-pvc")

    def _main_role(self, roles: list[Role]) -> Role:
        workers = [role for role in roles if role.name not in (_HEAD, _SUBMITTER)]
        return super()._main_role(workers or roles[:1])

    def _grown(self, roles: list[Role], extra: int) -> list[Role]:
        main = self._main_role(roles)
        hosts = max(1, main.count)
        grown = replace(main, count=hosts, copies=main.copies + extra // hosts + 1)
        return [grown if role is main else role for role in roles]

    def _slots(self, workload: Workload, role: Role) -> Iterator[Slot]:
        cluster = role.pod.labels[_CLUSTER]
        for replica in range(role.copies):
            if role.name == _HEAD:
                yield Slot(f"{cluster}-head", {})
                continue
            for host in range(role.count):
                labels = {_REPLICA_INDEX: str(replica)}
                if role.count > 1:
                    labels |= {_HOST_INDEX: str(host), "ray.io/worker-group-replica-name": f"{role.name}-{replica}"}
                yield Slot(f"{cluster}-{role.name}-worker-{replica * role.count + host}".lower(), labels)


class RayJobController(RayClusterController):
    """A cluster that is yet to be made is planned under the RayJob's own name. KubeRay adds five random characters."""

    kind = GroupKind("ray.io", "RayJob")
    plural = "rayjobs"
    short_name = "rayjob"
    scales_children = False
    snapshot_fields = whole(
        "",
        spec=whole(
            "suspend managedBy submissionMode clusterSelector",
            rayClusterSpec=_CLUSTER_FIELDS,
            submitterPodTemplate=TEMPLATE_FIELDS,
        ),
        status=whole("rayClusterName jobDeploymentStatus"),
    )
    sized_by = None

    def _cluster_spec(self, header: Header) -> Field:
        return header.root.section("spec").section("rayClusterSpec", _CLUSTER_SPEC)

    def _cluster_name(self, header: Header) -> str:
        return header.root.section("status").text("rayClusterName") or header.name

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        spec, specs = header.root.section("spec"), []
        if not spec.value.get("clusterSelector"):
            if spec.has("rayClusterSpec"):
                specs = super()._role_specs(header)
            else:
                spec.error("is required, unless clusterSelector names a cluster", "rayClusterSpec")
        if _submission_mode(header) == "K8sJobMode":
            waits_for = "the cluster is ready"
            specs.append(
                RoleSpec(name=_SUBMITTER, holder=spec, key="submitterPodTemplate", count=1, waits_for=waits_for)
            )
        return specs

    def read(self, header: Header) -> Workload:
        workload = super().read(header)
        if dig(header.root.value, ("spec", "clusterSelector")):
            # The cluster is another object's, and so is its size.
            return replace(workload, objects=())
        return workload

    def _read_template(self, header: Header, spec: RoleSpec) -> Pod:
        if spec.name == _SUBMITTER and not spec.holder.has(spec.key):
            return with_container(Pod(header.namespace, "", PodSpec()), _SUBMITS, spec.holder)
        return super()._read_template(header, spec)

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        if role.name == _SUBMITTER:
            return replace(role, pod=of_job(role.pod, header.name, []))
        role = super()._completed(header, spec, role)
        if role.name == _HEAD and _submission_mode(header) == "SidecarMode":
            return replace(role, pod=with_container(role.pod, _SUBMITS, spec.holder))
        return role

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        submitter = {JOB_NAME: header.name}
        if dig(header.root.value, ("spec", "clusterSelector")):
            return (submitter,)
        return *super()._member_labels(header), submitter

    def _has_ended(self, header: Header) -> bool:
        return header.root.section("status").text("jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed")

    def _role_pods(self, workload: Workload, role: Role, state: Reconciliation) -> Iterable[Pod]:
        """A RayCluster or a Job that is in the input makes its own pods. The autoscaler may have resized the first."""
        child_kind = JOB if role.name == _SUBMITTER else RAY_CLUSTER
        if not state.template_changed and any(each.controller.kind == child_kind for each in state.children):
            return ()
        return super()._role_pods(workload, role, state)

    def _slots(self, workload: Workload, role: Role) -> Iterator[Slot]:
        if role.name == _SUBMITTER:
            return (Slot(f"{workload.name}-{index}", {}) for index in range(role.replicas))
        return super()._slots(workload, role)


def _submission_mode(header: Header) -> str:
    return header.root.section("spec").text("submissionMode", "K8sJobMode")


def _with_configured_container(pod: Pod, options: Field, default: object) -> Pod:
    return with_container(pod, options.value["resources"] if options.has("resources") else default, options)
