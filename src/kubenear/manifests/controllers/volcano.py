"""Volcano's Job: numbered pods for each task, all in one PodGroup."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.composite import TEMPLATE_FIELDS, CompositeController, Slot, required_sections
from kubenear.manifests.controllers.roles import Role, RoleSpec, labelled, mounting
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.marks import annotated
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.pod_groups import declared_group
from kubenear.manifests.readers.volumes import read_claim_template
from kubenear.manifests.readers.workloads import made_up_hash
from kubenear.manifests.snapshot_fields import CLAIM, whole
from kubenear.manifests.syntax.document import dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.groups import VOLCANO_JOB
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim

GROUP_NAME = "scheduling.k8s.io/group-name"
POD_GROUP = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
_JOB_NAME, _TASK, _INDEX = "volcano.sh/job-name", "volcano.sh/task-spec", "volcano.sh/task-index"
_PARTITION = "volcano.sh/partition-id"
_SPEC = Shape(
    "maxRetry minAvailable minSuccess networkTopology plugins policies priorityClassName queue runningEstimate "
    "schedulerName tasks ttlSecondsAfterFinished volumes",
    closed=False,
)
_TASK_SPEC = Shape(
    "dependsOn maxRetry minAvailable name partitionPolicy policies replicas template topologyPolicy", closed=False
)
_ENDED = ("Aborting", "Aborted", "Completing", "Completed", "Terminating", "Terminated", "Failed")


class VolcanoJobController(CompositeController):
    kind = VOLCANO_JOB
    version = "v1alpha1"
    plural = "jobs"
    short_name = "vcjob"
    size_fields = "a task's replicas"
    has_stable_names = True
    snapshot_fields = whole(
        "",
        spec=whole(
            "minAvailable networkTopology priorityClassName queue schedulerName",
            tasks=whole(
                "name replicas minAvailable dependsOn partitionPolicy topologyPolicy", template=TEMPLATE_FIELDS
            ),
            volumes={"volumeClaimName": None, "volumeClaim": CLAIM["spec"]},
        ),
        status=whole("taskStatusCount", state=whole("phase")),
    )
    sized_by = whole("", spec={"tasks": whole("name replicas dependsOn")})

    def read(self, header: Header) -> Workload:
        errors = header.root.reading.errors
        workload = super().read(header)
        if header.root.reading.errors > errors:
            return workload
        group = declared_group(_pod_group(header, workload.roles), header.namespace)
        claims = [claim for _, claim in _volumes(header) if claim and workload.replicas]
        return replace(workload, objects=(*workload.objects, group, *claims))

    def role_name(self, pod: Pod) -> str:
        return pod.labels.get(_TASK, "")

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        specs = []
        for index, task in enumerate(required_sections(header.root.section("spec", _SPEC), "tasks", _TASK_SPEC)):
            depends_on = task.section("dependsOn")
            joiner = " or " if depends_on.text("iteration") == "any" else " and "
            specs.append(
                RoleSpec(
                    name=task.text("name", f"default{index}"),
                    holder=task,
                    count=task.integer("replicas", 0, high=MOST_PODS),
                    waits_for=joiner.join(f"{name} is ready" for name in depends_on.texts("name")),
                )
            )
        return specs

    def _read_template(self, header: Header, spec: RoleSpec) -> Pod:
        """The job's scheduler and priority class stand in for those that the template leaves out."""
        template, job = super()._read_template(header, spec), header.root.section("spec")
        scheduler_name = template.spec.scheduler_name
        if not dig(spec.holder.value, ("template", "spec", "schedulerName")):
            scheduler_name = job.text("schedulerName", "volcano")
        priority_class = template.spec.priority_class or job.text("priorityClassName")
        return replace(
            template, spec=replace(template.spec, scheduler_name=scheduler_name, priority_class=priority_class)
        )

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        labels = {
            _JOB_NAME: header.name,
            _TASK: role.name,
            "volcano.sh/job-namespace": header.namespace,
            "volcano.sh/queue-name": header.root.section("spec").text("queue", "default"),
        }
        pod = annotated(labelled(role.pod, labels), {GROUP_NAME: _group_name(header), _TASK: role.name})
        pod = mounting(pod, list(dict.fromkeys(name for name, _ in _volumes(header))))
        numa_policy = spec.holder.text("topologyPolicy", "none")
        if numa_policy not in ("none", "best-effort"):
            cause = f"kubenear cannot evaluate Volcano's NUMA placement (topologyPolicy: {numa_policy})"
            pod = replace(pod, spec=replace(pod.spec, unsupported=(*pod.spec.unsupported, cause)))
        phases = header.root.section("status").section("taskStatusCount").section(role.name).section("phase")
        partition_size = spec.holder.section("partitionPolicy").integer("partitionSize", 0)
        return replace(role, pod=pod, succeeded=phases.integer("Succeeded", 0), partition_size=partition_size)

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return ({_JOB_NAME: header.name},)

    def _is_suspended(self, header: Header) -> bool:
        return False

    def _has_ended(self, header: Header) -> bool:
        return header.root.section("status").section("state").text("phase") in _ENDED

    def _inheriting(self, pod: Pod, living: list[Pod]) -> Pod:
        pod_group = living[-1].network.declared_by if living else None
        return annotated(pod, {GROUP_NAME: pod_group.name}) if pod_group else pod

    def _slots(self, workload: Workload, role: Role) -> Iterator[Slot]:
        for index in range(role.replicas):
            labels = {_INDEX: str(index)}
            if role.partition_size:
                labels[_PARTITION] = str(index // role.partition_size)
            yield Slot(f"{workload.name}-{role.name}-{index}", labels)


def _group_name(header: Header) -> str:
    return f"{header.name}-{header.metadata.text('uid') or made_up_hash(VOLCANO_JOB.kind, header.name)}"


def _volumes(header: Header) -> list[tuple[str, Claim | None]]:
    """The name of each claim that all the pods mount, with the claim itself if the controller would make it."""
    volumes: list[tuple[str, Claim | None]] = []
    for index, volume in enumerate(header.root.section("spec").sections("volumes")):
        if name := volume.text("volumeClaimName"):
            volumes.append((name, None))
        elif volume.has("volumeClaim"):
            written = Field({"spec": volume.value["volumeClaim"]}, volume.document, volume.reading, volume.path)
            claim = replace(read_claim_template(written), namespace=header.namespace, name=f"{header.name}-pvc-{index}")
            volumes.append((claim.name, claim))
    return volumes


def _pod_group(header: Header, roles: tuple[Role, ...]) -> dict[str, Any]:
    """The PodGroup that the controller makes, with the defaults of Volcano's webhook."""
    job = header.root.section("spec")
    least_by_task, subgroups, default_least = {}, [], 0
    for role, task in zip(roles, job.sections("tasks"), strict=True):
        policy = task.section("partitionPolicy")
        partitions = policy.integer("minPartitions", 0)
        least = task.integer("minAvailable", None, high=role.count)
        if least is None:
            least = partitions * role.partition_size or role.count
        least_by_task[role.name] = least
        default_least += least
        if task.has("partitionPolicy"):
            subgroups.append(
                {
                    "name": role.name,
                    "subGroupSize": role.partition_size,
                    "minSubGroups": partitions,
                    "labelSelector": {"matchLabels": {_TASK: role.name}},
                    "matchLabelKeys": [_PARTITION],
                    "networkTopology": policy.value.get("networkTopology"),
                }
            )
    spec = {
        "minMember": job.integer("minAvailable", 0, high=sum(role.count for role in roles)) or default_least,
        "minTaskMember": least_by_task,
        "networkTopology": job.value.get("networkTopology"),
        "subGroupPolicy": subgroups,
    }
    return {**POD_GROUP, "metadata": {"name": _group_name(header)}, "spec": spec}
