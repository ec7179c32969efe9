"""JobSet: for each replicated job, a number of identical Jobs."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.manifests import snapshot_fields as fields
from kubenear.manifests.controllers.base import Reconciliation, Workload
from kubenear.manifests.controllers.composite import (
    CONDITION_FIELDS,
    JOB_SPEC_FIELDS,
    TEMPLATE_FIELDS,
    CompositeController,
    required_sections,
)
from kubenear.manifests.controllers.job import job_objects, of_job, pods_at_start
from kubenear.manifests.controllers.naming import COMPLETION_INDEX, free_indexes
from kubenear.manifests.controllers.pod_webhooks import (
    JOB_KEY,
    JOB_SET_BY_NODE_LABELS,
    JOB_SET_EXCLUSIVE,
    JOB_SET_NAME,
    JOB_SET_PREFIX,
    hashed_key,
    waits_for_leader,
)
from kubenear.manifests.controllers.roles import Role, RoleSpec, labelled, mounting
from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.marks import annotated, in_upstream_pod_group
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import label_key
from kubenear.manifests.readers.volumes import read_claim_template
from kubenear.manifests.readers.workloads import has_condition, made_up_hash, warn_of_misplaced_annotations
from kubenear.manifests.snapshot_fields import Fields, whole
from kubenear.manifests.syntax.document import dig, listed
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.groups import JOB_SET
from kubenear.model.identity import JOB
from kubenear.model.labels import Labels
from kubenear.model.network import DeclaredGroup, WorkloadSize
from kubenear.model.node import Effect, Toleration
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim

_SPEC = Shape(
    "coordinator failurePolicy managedBy network replicatedJobs startupPolicy successPolicy suspend "
    "ttlSecondsAfterFinished volumeClaimPolicies",
    closed=False,
)
_REPLICATED_JOB = Shape("dependsOn groupName name replicas template", closed=False)
_ROLE = f"{JOB_SET_PREFIX}replicatedjob-name"
_JOB_INDEX = f"{JOB_SET_PREFIX}job-index"
_GROUP = f"{JOB_SET_PREFIX}group-name"
_CHOSEN_BY_CLUSTER = (f"{JOB_SET_PREFIX}jobset-uid", f"{JOB_SET_PREFIX}restart-attempt")
_CONTAINER_KEYS = ("initContainers", "containers")

_MOUNT = whole("name bindMountOptions")
"""Here a mount's name counts too: it decides which of the JobSet's claims a pod gets."""
_CONTAINERS = {key: {**TEMPLATE_FIELDS["spec"][key], "volumeMounts": _MOUNT} for key in _CONTAINER_KEYS}
_JOB_TEMPLATE = {
    "metadata": TEMPLATE_FIELDS["metadata"],
    "spec": {**JOB_SPEC_FIELDS, "template": {**TEMPLATE_FIELDS, "spec": {**TEMPLATE_FIELDS["spec"], **_CONTAINERS}}},
}
SPEC_FIELDS = whole(
    "suspend managedBy startupPolicy",
    replicatedJobs=whole("name groupName replicas dependsOn", template=_JOB_TEMPLATE),
    volumeClaimPolicies={"templates": fields.CLAIM},
)


class JobSetController(CompositeController):
    kind = JOB_SET
    version = "v1alpha2"
    plural = "jobsets"
    short_name = "js"
    size_fields = "replicas, or parallelism and completions"
    snapshot_fields = whole(
        "", spec=SPEC_FIELDS, status=whole("restarts replicatedJobsStatus", conditions=CONDITION_FIELDS)
    )
    sized_by: Fields | None = whole(
        "",
        spec=whole(
            "startupPolicy",
            replicatedJobs=whole(
                "name replicas dependsOn",
                template={"metadata": whole("annotations"), "spec": whole("parallelism completions")},
            ),
        ),
    )

    def read(self, header: Header) -> Workload:
        workload = super().read(header)
        jobs = header.root.section("spec").value.get("replicatedJobs")
        job_specs = [dig(job, ("template", "spec")) for _, job in listed(jobs)]
        awaits = any(dig(each, ("podReplacementPolicy",)) == "Failed" for each in job_specs)
        awaits = awaits or any(dig(each, ("podFailurePolicy",)) for each in job_specs)
        claims = tuple(_claims(header).values()) if workload.replicas else ()
        return replace(workload, objects=(*workload.objects, *claims), awaits_termination=awaits)

    def role_name(self, pod: Pod) -> str:
        return pod.labels.get(_ROLE, "")

    def _role_specs(self, header: Header) -> list[RoleSpec]:
        spec = header.root.section("spec", _SPEC)
        in_order = spec.section("startupPolicy").text("startupPolicyOrder") == "InOrder"
        specs: list[RoleSpec] = []
        for job in required_sections(spec, "replicatedJobs", _REPLICATED_JOB):
            template = job.section("template", known_fields.TEMPLATE)
            job_spec = template.section("spec", known_fields.WORKLOAD_SPEC)
            count, copies = pods_at_start(job_spec), job.integer("replicas", 1, high=MOST_PODS)
            awaited = [f"{each.text('name')} is {each.text('status').lower()}" for each in job.sections("dependsOn")]
            if in_order and specs:
                awaited.append(f"{specs[-1].name} is ready")
            annotations = _exclusive_annotations(header, template.section("metadata"))
            specs.append(
                RoleSpec(
                    name=job.text("name", required=True),
                    holder=job_spec,
                    count=count,
                    copies=copies,
                    waits_for=" and ".join(awaited),
                    at_once=min(count, 1) * copies if waits_for_leader(annotations) else None,
                )
            )
        return specs

    def _completed(self, header: Header, spec: RoleSpec, role: Role) -> Role:
        job_path, status = spec.holder.path[:-2], header.root.section("status")
        written = dig(header.root.value, job_path) or {}
        job = Field(written, header.root.document, header.root.reading, job_path)
        template = job.section("template")
        metadata = template.section("metadata")
        warn_of_misplaced_annotations(replace(header, metadata=metadata))
        labels = {
            JOB_SET_NAME: header.name,
            _ROLE: role.name,
            _GROUP: job.text("groupName", "default"),
            f"{JOB_SET_PREFIX}jobset-uid": header.metadata.text("uid") or made_up_hash(JOB_SET.kind, header.name),
            f"{JOB_SET_PREFIX}restart-attempt": str(status.integer("restarts", 0)),
        }
        if spec.holder.text("completionMode", "Indexed") == "Indexed":
            labels[COMPLETION_INDEX] = "0"
        pod = annotated(labelled(role.pod, labels), _exclusive_annotations(header, metadata))
        mounted = _mount_names(spec.holder)
        pod = mounting(pod, [claim.name for name, claim in _claims(header).items() if name in mounted])
        statuses = [each for each in status.sections("replicatedJobsStatus") if each.text("name") == role.name]
        succeeded = role.count * sum(each.integer("succeeded", 0) for each in statuses)
        size = role.count if spec.at_once is None else min(role.count, 1)
        objects = job_objects(spec.holder, header.namespace, "", size)
        return replace(role, pod=pod, succeeded=succeeded, job_objects=objects)

    def _size(self, header: Header, specs: list[RoleSpec]) -> WorkloadSize:
        """With exclusive placement only each Job's first pod is counted. The others are made once it has a node."""
        return super()._size(
            header, [each if each.at_once is None else replace(each, count=min(each.count, 1)) for each in specs]
        )

    def _member_labels(self, header: Header) -> tuple[dict[str, str], ...]:
        return ({JOB_SET_NAME: header.name},)

    def _has_ended(self, header: Header) -> bool:
        return has_condition(header.root, ("Completed", "Failed"))

    def _inheriting(self, pod: Pod, living: list[Pod]) -> Pod:
        if not living:
            return pod
        return labelled(pod, {key: living[-1].labels[key] for key in _CHOSEN_BY_CLUSTER if key in living[-1].labels})

    def _grown(self, roles: list[Role], extra: int) -> list[Role]:
        """A replicated job that has several Jobs gets more Jobs, and any other gets a larger one."""
        main = self._main_role(roles)
        if main.copies < 2 or not main.count:
            return super()._grown(roles, extra)
        grown = replace(main, copies=main.copies + extra // main.count + 1)
        return [grown if role is main else role for role in roles]

    def _role_pods(self, workload: Workload, role: Role, state: Reconciliation) -> Iterator[Pod]:
        """A Job that is in the input says how many pods it still wants. The status says only how many Jobs are done."""
        jobs = {} if state.template_changed else {each.name: each for each in state.children if _is_running_job(each)}
        living, succeeded = _by_job(state.living), _by_job(state.succeeded)
        names = [f"{workload.name}-{role.name}-{index}" for index in range(role.copies)]
        done_unseen = role.succeeded // role.count - sum(name in jobs and not jobs[name].replicas for name in names)
        for index, name in enumerate(names):
            job, running = jobs.get(name), living[name]
            if job is None and not running and done_unseen > 0:
                done_unseen -= 1
                continue
            wanted = job.replicas if job else role.count - len(succeeded[name])
            pod = _for_job(workload, role, index, name, running)
            state.objects += [replace(each, name=name) for each in role.job_objects]
            if any(isinstance(each, DeclaredGroup) for each in role.job_objects):
                pod = in_upstream_pod_group(pod, name)
            indexes = free_indexes([*running, *succeeded[name]], job.completed_indexes if job else ())
            for _, number in zip(range(wanted - len(running)), indexes, strict=False):
                own = labelled(pod, {COMPLETION_INDEX: str(number)}) if COMPLETION_INDEX in pod.labels else pod
                yield replace(own, name=state.names.like(workload.namespace, f"{name}-{number}"))


def _is_running_job(child: Workload) -> bool:
    return child.controller.kind == JOB and not child.suspended


def _by_job(pods: list[Pod]) -> defaultdict[str, list[Pod]]:
    by_job = defaultdict(list)
    for pod in pods:
        if pod.owner and pod.owner.kind == JOB.kind:
            by_job[pod.owner.name].append(pod)
        else:
            by_job["-".join(pod.labels.get(key, "") for key in (JOB_SET_NAME, _ROLE, _JOB_INDEX))].append(pod)
    return by_job


def _for_job(workload: Workload, role: Role, index: int, name: str, running: list[Pod]) -> Pod:
    """A pod of the role's Job with this index and name, without the pod's own name and completion index."""
    earlier = workload.roles[: [each.name for each in workload.roles].index(role.name)]
    group = role.pod.labels[_GROUP]
    numbers = {
        "job-index": index,
        "replicatedjob-replicas": role.copies,
        "job-global-index": index + sum(each.copies for each in earlier),
        "global-replicas": sum(each.copies for each in workload.roles),
        "job-group-index": index + sum(each.copies for each in earlier if each.pod.labels[_GROUP] == group),
        "group-replicas": sum(each.copies for each in workload.roles if each.pod.labels[_GROUP] == group),
    }
    labels = {JOB_SET_PREFIX + key: str(number) for key, number in numbers.items()}
    pod = of_job(labelled(role.pod, {**labels, JOB_KEY: hashed_key(workload.namespace, name)}), name, running)
    if not {JOB_SET_EXCLUSIVE, JOB_SET_BY_NODE_LABELS} <= pod.network.marks.keys():
        return pod
    # Someone has labelled and tainted each Job's nodes beforehand.
    selector = {**pod.spec.node_selector, "alpha.jobset.sigs.k8s.io/namespaced-job": f"{workload.namespace}_{name}"}
    tolerations = (*pod.spec.tolerations, Toleration("alpha.jobset.sigs.k8s.io/no-schedule", None, Effect.NO_SCHEDULE))
    return replace(pod, spec=replace(pod.spec, node_selector=Labels(selector), tolerations=tolerations))


def _exclusive_annotations(header: Header, job_metadata: Field) -> dict[str, str]:
    """The annotations for exclusive placement that a Job's pods get. Those of the Job replace the JobSet's."""
    found = {}
    for metadata in (header.metadata, job_metadata):
        annotations = metadata.section("annotations")
        if annotations.has(JOB_SET_EXCLUSIVE):
            found[JOB_SET_EXCLUSIVE] = label_key(annotations, JOB_SET_EXCLUSIVE)
            if annotations.has(JOB_SET_BY_NODE_LABELS):
                found[JOB_SET_BY_NODE_LABELS] = annotations.text(JOB_SET_BY_NODE_LABELS)
    return found


def _claims(header: Header) -> dict[str, Claim]:
    """The claims that the JobSet makes for all its pods to share, by the name under which a container mounts each."""
    claims = {}
    for policy in header.root.section("spec").sections("volumeClaimPolicies"):
        for claim in map(read_claim_template, policy.sections("templates")):
            claims[claim.name] = replace(claim, namespace=header.namespace, name=f"{claim.name}-{header.name}")
    return claims


def _mount_names(job_spec: Field) -> list[object]:
    pod_spec = dig(job_spec.value, ("template", "spec"))
    containers = [container for key in _CONTAINER_KEYS for _, container in listed(pod_spec, key)]
    return [dig(mount, ("name",)) for container in containers for _, mount in listed(container, "volumeMounts")]


JOB_SET_CONTROLLER = JobSetController()
