"""PyTorchJob and MPIJob: numbered pods for each replica type.

MPIJob has two operators. Version v2beta1 is the MPI Operator's, and v1 is the Training Operator's.
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Reconciliation, Workload
from kubenear.manifests.controllers.composite import CONDITION_FIELDS, TEMPLATE_FIELDS, CompositeController, Slot
from kubenear.manifests.controllers.job import of_job
from kubenear.manifests.controllers.roles import Role, RoleSpec, labelled, with_container
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.workloads import has_condition
from kubenear.manifests.snapshot_fields import Fields, whole
from kubenear.manifests.syntax.document import dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.diagnostic import quoted
from kubenear.model.groups import MPI_JOB, PYTORCH_JOB
from kubenear.model.pod import Pod

_PREFIX = "training.kubeflow.org/"
_JOB_NAME, _OPERATOR = f"{_PREFIX}job-name", f"{_PREFIX}operator-name"
_TYPE, _INDEX, _JOB_ROLE = f"{_PREFIX}replica-type", f"{_PREFIX}replica-index", f"{_PREFIX}job-role"
_MASTER, _LAUNCHER, _WORKER = "master", "launcher", "worker"
_MPI_OPERATOR = "mpi-operator"

_REPLICA_SPEC = Shape("replicas restartPolicy template", closed=False)
_WAITS_FOR_MASTER = {"requests": {"cpu": "50m", "memory": "10Mi"}, "limits": {"cpu": "100m", "memory": "20Mi"}}
_DELIVERS_KUBECTL = {"limits": {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}}
"""The resources of the init containers that the Training Operator adds."""
_GANG_NOTE = (
    "runPolicy.schedulingPolicy is not applied, since it counts only where the operator is set to make PodGroups; "
    "scheduler.topology/group-size: auto places the pods together either way"
)


def _of_each_type(replica_spec: Fields) -> Fields:
    """The operators take a replica type's name in any case."""
    names = (_MASTER, _LAUNCHER, _WORKER)
    return {spelt: replica_spec for name in names for spelt in (name, name.title(), name.upper())}


def _snapshot_fields(specs_key: str, other_spec_fields: str) -> Fields:
    replica_specs = _of_each_type(whole("replicas", template=TEMPLATE_FIELDS))
    spec = {**whole(other_spec_fields, runPolicy=whole("suspend managedBy schedulingPolicy")), specs_key: replica_specs}
    return whole("apiVersion", spec=spec, status=whole("replicaStatuses", conditions=CONDITION_FIELDS))


class _KubeflowController(CompositeController):
    has_stable_names = True
    index_labels = (_INDEX,)
    _spec: Shape
    _specs_key: str
    _default_replicas: ClassVar[dict[str, int]]
    """The replica types in lower case and in the order of their ranks, each with its replicas if none are written."""

    def read(self, header: Header) -> Workload:
        workload = super().read(header)
        if dig(header.root.value, ("spec", "runPolicy", "schedulingPolicy")):
            return replace(workload, notes=(_GANG_NOTE,))
        return workload

    def can_grow(self, workload: Workload) -> bool:
        return any(role.name == _WORKER for role in workload.roles)

    def role_name(self, pod: Pod) -> str:
        return (pod.labels.get(_TYPE) or pod.labels.get(_JOB_ROLE, "")).lower()

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        spec = header.root.section("spec", self._spec)
        by_type = spec.section(self._specs_key)
        if spec.value.get(self._specs_key) in (None, {}):
            spec.error("is required", self._specs_key)
        for key in by_type.value:
            if key.lower() not in self._default_replicas:
                known = " and ".join(name.title() for name in self._default_replicas)
                by_type.error(f"{quoted(key)} is no replica type", key, fix=f"a {self.kind} has {known}")
        specs = []
        for name, default in self._default_replicas.items():
            for key in [key for key in by_type.value if key.lower() == name and by_type.has(key)]:
                holder = by_type.section(key, _REPLICA_SPEC)
                count = holder.integer("replicas", default, high=MOST_PODS if name == _WORKER else 1)
                specs.append(RoleSpec(name=name, holder=holder, count=count))
        return specs

    def _run_policy(self, header: Header) -> Field:
        return header.root.section("spec").section("runPolicy")

    def _main_role(self, roles: list[Role]) -> Role:
        """The workers come last."""
        return roles[-1]

    def _has_ended(self, header: Header) -> bool:
        return has_condition(header.root, ("Succeeded", "Failed"))

    def _with_status(self, header: Header, role: Role, pod: Pod) -> Role:
        status = header.root.section("status").section("replicaStatuses").section(role.name.title())
        return replace(role, pod=pod, succeeded=status.integer("succeeded", 0))


class PyTorchJobController(_KubeflowController):
    kind = PYTORCH_JOB
    plural = "pytorchjobs"
    short_name = "pytorchjob"
    snapshot_fields = _snapshot_fields("pytorchReplicaSpecs", "")
    sized_by = whole("", spec={"pytorchReplicaSpecs": _of_each_type(whole("replicas"))})
    _spec = Shape("elasticPolicy nprocPerNode pytorchReplicaSpecs runPolicy", closed=False)
    _specs_key = "pytorchReplicaSpecs"
    _default_replicas: ClassVar = {_MASTER: 1, _WORKER: 1}

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return ({_JOB_NAME: header.name, _OPERATOR: "pytorchjob-controller"},)

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        pod = labelled(role.pod, {**self._member_labels(header)[0], _TYPE: role.name})
        by_type = dig(header.root.value, spec.holder.path[:-1])
        if role.name == _WORKER and _MASTER in map(str.lower, by_type):
            pod = with_container(pod, _WAITS_FOR_MASTER, spec.holder, init=True)
        return self._with_status(header, role, pod)

    def _slots(self, workload: Workload, role: Role) -> Iterator[Slot]:
        for index in range(role.replicas):
            labels = {_INDEX: str(index)}
            if index == 0 and role.name == workload.roles[0].name:
                labels[_JOB_ROLE] = _MASTER
            yield Slot(f"{workload.name}-{role.name}-{index}", labels)


class MpiJobController(_KubeflowController):
    kind = MPI_JOB
    version = "v2beta1"
    other_versions = ("v1",)
    plural = "mpijobs"
    short_name = "mpijob"
    snapshot_fields = _snapshot_fields("mpiReplicaSpecs", "launcherCreationPolicy runLauncherAsWorker")
    sized_by = whole("", spec=whole("launcherCreationPolicy", mpiReplicaSpecs=_of_each_type(whole("replicas"))))
    _spec = Shape(
        "cleanPodPolicy launcherCreationPolicy mainContainer mpiImplementation mpiReplicaSpecs runLauncherAsWorker "
        "runPolicy slotsPerWorker sshAuthMountPath",
        closed=False,
    )
    _specs_key = "mpiReplicaSpecs"
    _default_replicas: ClassVar = {_LAUNCHER: 1, _WORKER: 0}

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        specs = super()._role_specs(header)
        policies = ("AtStartup", "WaitForWorkersReady")
        policy = header.root.section("spec").choice("launcherCreationPolicy", policies, "")
        has_workers = any(each.name == _WORKER and each.count for each in specs)
        if policy != "WaitForWorkersReady" or not has_workers:
            return specs
        return [replace(each, waits_for="the workers are ready") if each.name == _LAUNCHER else each for each in specs]

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return tuple({_JOB_NAME: header.name, _OPERATOR: name} for name in (_MPI_OPERATOR, "mpijob-controller"))

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        of_mpi_operator, of_training_operator = self._member_labels(header)
        if _is_v1(header.root):
            pod = labelled(role.pod, {**of_training_operator, _TYPE: role.name})
            if role.name == _LAUNCHER:
                pod = with_container(labelled(pod, {_JOB_ROLE: _MASTER}), _DELIVERS_KUBECTL, spec.holder, init=True)
            return self._with_status(header, role, pod)
        pod = labelled(role.pod, {**of_mpi_operator, _JOB_ROLE: role.name})
        if role.name == _LAUNCHER and header.root.section("spec").flag("runLauncherAsWorker"):
            pod = labelled(pod, {_INDEX: "0"})
        return self._with_status(header, role, pod)

    def _slots(self, workload: Workload, role: Role) -> Iterator[Slot]:
        is_mpi_operator = role.pod.labels[_OPERATOR] == _MPI_OPERATOR
        if role.name == _LAUNCHER:
            if not is_mpi_operator:
                yield Slot(f"{workload.name}-{_LAUNCHER}", {})
            return
        launcher_has_rank = any(each.name == _LAUNCHER and _INDEX in each.pod.labels for each in workload.roles)
        for index in range(role.replicas):
            rank = index + 1 if launcher_has_rank else index
            yield Slot(f"{workload.name}-{_WORKER}-{index}", {_INDEX: str(rank)} if is_mpi_operator else {})

    def _role_pods(self, workload: Workload, role: Role, state: Reconciliation) -> Iterable[Pod]:
        """The MPI Operator's launcher is the pod of a Job."""
        if role.name != _LAUNCHER or role.pod.labels[_OPERATOR] != _MPI_OPERATOR:
            return super()._role_pods(workload, role, state)
        job = f"{workload.name}-{_LAUNCHER}"
        has_ended = any(each.name == job and not each.replicas for each in state.children)
        if state.living or state.succeeded or role.succeeded or (has_ended and not state.template_changed):
            return ()
        return [replace(of_job(role.pod, job, []), name=state.names.like(workload.namespace, f"{job}-0"))]


def _is_v1(root: Field) -> bool:
    """The alpha versions before v1 made their pods as v1 does."""
    return root.text("apiVersion").rpartition("/")[2].startswith("v1")
