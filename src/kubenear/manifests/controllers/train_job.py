"""TrainJob, and the runtimes that hold its templates. A TrainJob has no roles until `with_runtime` gives it some."""

import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from kubenear.manifests.controllers.base import Reconciliation, Workload
from kubenear.manifests.controllers.composite import CONDITION_FIELDS, TEMPLATE_FIELDS
from kubenear.manifests.controllers.job_set import JOB_SET_CONTROLLER, SPEC_FIELDS, JobSetController
from kubenear.manifests.controllers.roles import RoleSpec
from kubenear.manifests.controllers.runtime_overrides import job_set_of, overridden_jobs, plain_copy, with_pod_metadata
from kubenear.manifests.controllers.volcano import GROUP_NAME, POD_GROUP
from kubenear.manifests.readers.field import Field, Reading
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.pod_groups import declared_group
from kubenear.manifests.readers.workloads import has_condition
from kubenear.manifests.snapshot_fields import whole
from kubenear.manifests.syntax.document import Document, dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.diagnostic import quoted, some
from kubenear.model.identity import GroupKind, Identity
from kubenear.model.pod import Pod

TRAIN_JOB = GroupKind("trainer.kubeflow.org", "TrainJob")
TRAINING_RUNTIME = GroupKind(TRAIN_JOB.group, "TrainingRuntime")
CLUSTER_TRAINING_RUNTIME = GroupKind(TRAIN_JOB.group, "ClusterTrainingRuntime")

_SPEC = Shape(
    "activeDeadlineSeconds annotations initializer labels managedBy podSpecOverrides podTemplateOverrides "
    "runtimePatches runtimeRef suspend trainer",
    closed=False,
)
_TRAINER = Shape("args command env image numNodes numProcPerNode resourcesPerNode", closed=False)
_RUNTIME_SPEC = Shape("mlPolicy podGroupPolicy template", closed=False)
_JOB_SET_TEMPLATE = {"metadata": TEMPLATE_FIELDS["metadata"], "spec": SPEC_FIELDS}
_RUNTIME_KINDS = {kind.kind: kind for kind in (CLUSTER_TRAINING_RUNTIME, TRAINING_RUNTIME)}
_COSCHEDULING_GROUP = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
RUNTIME_NAME = ("spec", "runtimeRef", "name")


class TrainingRuntimeController(JobSetController):
    """A runtime makes no pods. It is read as a JobSet with no replicas, so that its templates are checked."""

    kind = TRAINING_RUNTIME
    version = "v1alpha1"
    plural = "trainingruntimes"
    short_name = "trainingruntime"
    snapshot_fields = whole(
        "",
        spec=whole(
            "podGroupPolicy", mlPolicy=whole("numNodes", mpi=whole("runLauncherAsNode")), template=_JOB_SET_TEMPLATE
        ),
    )
    sized_by = None

    def read(self, header: Header) -> Workload:
        spec = header.root.section("spec", _RUNTIME_SPEC)
        spec.section("mlPolicy").integer("numNodes", 1, high=MOST_PODS)
        template = spec.section("template")
        workload = super().read(replace(header, root=template, metadata=template.section("metadata")))
        return replace(workload, objects=(), member_labels=(), written=plain_copy({"spec": spec.value}))

    def can_grow(self, workload: Workload) -> bool:
        return False

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        return None

    def _has_ended(self, header: Header) -> bool:
        return True


class ClusterTrainingRuntimeController(TrainingRuntimeController):
    kind = CLUSTER_TRAINING_RUNTIME
    plural = "clustertrainingruntimes"
    short_name = "clustertrainingruntime"
    namespaced = False


class TrainJobController(JobSetController):
    """Its pods are those of a JobSet of the same name."""

    kind = TRAIN_JOB
    version = "v1alpha1"
    plural = "trainjobs"
    short_name = "trainjob"
    scales_children = False
    size_fields = "numNodes"
    snapshot_fields = whole(
        "",
        spec=whole(
            "runtimeRef suspend managedBy labels",
            annotations=TEMPLATE_FIELDS["metadata"]["annotations"],
            trainer=whole("image numNodes resourcesPerNode"),
            podSpecOverrides={"targetJobs": None, **TEMPLATE_FIELDS["spec"]},
            podTemplateOverrides={"targetJobs": None, **TEMPLATE_FIELDS},
            runtimePatches={"trainingRuntimeSpec": {"template": _JOB_SET_TEMPLATE}},
        ),
        status=whole("jobsStatus", conditions=CONDITION_FIELDS),
    )
    sized_by = None

    def read(self, header: Header) -> Workload:
        spec = header.root.section("spec", _SPEC)
        reference, trainer = spec.section("runtimeRef"), spec.section("trainer", _TRAINER)
        kind = _RUNTIME_KINDS[reference.choice("kind", _RUNTIME_KINDS, CLUSTER_TRAINING_RUNTIME.kind)]
        namespace = header.namespace if kind == TRAINING_RUNTIME else ""
        trainer.integer("numNodes", 1, high=MOST_PODS)
        for key in ("podSpecOverrides", "podTemplateOverrides", "runtimePatches"):
            spec.sections(key)
        status: dict[str, Any] = {"replicatedJobsStatus": header.root.section("status").value.get("jobsStatus")}
        if header.deleting or has_condition(header.root, ("Complete", "Failed")):
            status["conditions"] = [{"type": "Completed", "status": "True"}]
        command = [trainer.value.get(key) or None for key in ("command", "args", "env")]
        return replace(
            super().read(header),
            fingerprint=zlib.crc32(msgspec.json.encode(command, order="sorted")),
            template_holder=Identity(kind, namespace, reference.text("name", required=True)),
            written=plain_copy({"spec": spec.value, "status": status}),
        )

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterator[Pod]:
        """A JobSet that is in the input makes the pods, whatever has happened to the runtime since it was made."""
        if any(each.controller is JOB_SET_CONTROLLER for each in state.children) and not state.template_changed:
            return iter(())
        return super().missing_pods(workload, state)

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        return []


def has_ended(train_job: Workload) -> bool:
    return "conditions" in train_job.written["status"]


def job_set_document(train_job: Workload, runtime: Workload) -> dict[str, Any]:
    """The JobSet that Trainer would make. Its replicated jobs are in the runtime's order."""
    job_set = job_set_of(train_job.written["spec"], runtime.written["spec"])
    policy = dig(runtime.written, ("spec", "podGroupPolicy"))
    if dig(policy, ("coscheduling",)) is not None:
        job_set = with_pod_metadata(job_set, {"labels": {"scheduling.x-k8s.io/pod-group": train_job.name}})
    elif dig(policy, ("volcano",)) is not None:
        job_set = with_pod_metadata(job_set, {"annotations": {GROUP_NAME: train_job.name}})
    return {**job_set, "status": train_job.written["status"]}


def with_runtime(train_job: Workload, runtime: Workload, document: Document, reading: Reading) -> Workload:
    """The TrainJob with the roles that it has under this runtime, which must have been read without an error.

    `document` is the TrainJob's. A mistake that shows only now is reported there, and then no roles are given.
    """
    names, errors = [role.name for role in runtime.roles], reading.errors
    for path, name in overridden_jobs(train_job.written["spec"]):
        if name not in names:
            message = f"{runtime.kind} {runtime.name} has no replicated job {quoted(str(name))}"
            reading.report(document.finding("error", message, ("spec", *path)).with_fix(f"it has {some(names)}"))
    if reading.errors > errors:
        return train_job
    written, trial = job_set_document(train_job, runtime), Reading(reading.origin)
    root = Field(written, Document(written), trial)
    job_set = JOB_SET_CONTROLLER.read(Header(root, root.section("metadata"), train_job.namespace, train_job.name))
    for finding in dict.fromkeys(trial.findings):
        if finding.severity == "error":
            message = f"in the JobSet that it makes with {runtime.kind} {runtime.name}, {finding.field}: "
            reading.report(
                document.finding("error", message + finding.problem, ("spec",), finding.code).with_fix(finding.fix)
            )
    if trial.errors:
        return train_job
    paths = {role.name: role.spec_path for role in runtime.roles}
    roles = tuple(replace(role, spec_path=paths[role.name]) for role in job_set.roles)
    objects = job_set.objects
    if pod_group := _pod_group(train_job.name, runtime, sum(role.count for role in roles)):
        objects += (declared_group(pod_group, train_job.namespace),)
    return replace(
        train_job,
        replicas=job_set.replicas,
        template=job_set.template,
        spec_path=("spec", "template", *job_set.spec_path),
        roles=roles,
        objects=objects,
        awaits_termination=job_set.awaits_termination,
    )


def _pod_group(name: str, runtime: Workload, members: int) -> dict[str, Any] | None:
    policy = dig(runtime.written, ("spec", "podGroupPolicy"))
    if dig(policy, ("coscheduling",)) is not None:
        return {**_COSCHEDULING_GROUP, "metadata": {"name": name}, "spec": {"minMember": members}}
    if dig(policy, ("volcano",)) is not None:
        spec = {"minMember": members, "networkTopology": dig(policy, ("volcano", "networkTopology"))}
        return {**POD_GROUP, "metadata": {"name": name}, "spec": spec}
    return None
