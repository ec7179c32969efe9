"""Job and CronJob: pods that run to completion."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from kubenear.manifests import snapshot_fields as fields
from kubenear.manifests.controllers.base import Controller, Reconciliation, Workload
from kubenear.manifests.controllers.pod_webhooks import waits_for_leader
from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field, Origin
from kubenear.manifests.readers.marks import in_upstream_pod_group
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.pod_groups import upstream_group
from kubenear.manifests.readers.selectors import read_selector
from kubenear.manifests.readers.workloads import has_condition, made_up_hash
from kubenear.manifests.syntax.document import dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.identity import CRON_JOB, JOB
from kubenear.model.labels import Labels, Selector
from kubenear.model.network import DeclaredGroup, WorkloadSize
from kubenear.model.pod import Owner, Pod

_FINAL_CONDITIONS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_SPEC_FIELDS: Any = fields.WORKLOAD["spec"]
_STATUS_FIELDS: Any = fields.WORKLOAD["status"]
_INDEX_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")
JOB_NAME = "batch.kubernetes.io/job-name"
_JOB_UID = "batch.kubernetes.io/controller-uid"


def of_job(template: Pod, name: str, siblings: list[Pod]) -> Pod:
    """The template with the labels and the owner of a pod of the Job `name`, which already has these pods."""
    uid = siblings[-1].labels.get(_JOB_UID) if siblings else None
    values = {"job-name": name, "controller-uid": uid or made_up_hash(JOB.kind, name)}
    added = {prefix + key: value for key, value in values.items() for prefix in ("", "batch.kubernetes.io/")}
    return replace(template, labels=Labels(added | template.labels), owner=Owner(JOB.kind, name))


def pods_at_start(spec: Field) -> int:
    """How many pods a new Job with this spec makes."""
    parallelism = spec.integer("parallelism", 1, high=MOST_PODS)
    return min(parallelism, spec.integer("completions", parallelism))


def job_objects(spec: Field, namespace: str, name: str, size: int) -> tuple[WorkloadSize | DeclaredGroup, ...]:
    """A Job's size, and its PodGroup if its spec asks for one."""
    workload_size = _workload_size(spec, namespace, name, size)
    if not spec.has("scheduling"):
        return (workload_size,)
    return workload_size, upstream_group(spec.section("scheduling"), namespace, name, default_size=max(1, size))


def _workload_size(spec: Field, namespace: str, name: str, size: int) -> WorkloadSize:
    deadline = spec.integer("activeDeadlineSeconds", None, high=(1 << 63) - 1)
    return WorkloadSize(JOB, namespace, name, size, active_deadline_seconds=deadline)


def _size(header: Header, spec: Field) -> int:
    """Of a Job that a JobSet places exclusively, the other pods are made only once the first has a node."""
    size = pods_at_start(spec)
    return min(size, 1) if waits_for_leader(header.metadata.section("annotations").value) else size


def _completed_indexes(status: Field) -> tuple[range, ...]:
    """They are written as in `1,3-5`."""
    pairs = _INDEX_RANGE.findall(status.text("completedIndexes"))
    return tuple(range(int(first), int(last or first) + 1) for first, last in pairs)


class _JobSpecController(Controller):
    """What follows from a JobSpec, whether it is a Job's or in a CronJob's template."""

    has_scale = False
    size_fields = "parallelism and completions"

    def read(self, header: Header) -> Workload:
        workload = super().read(header)
        path = workload.spec_path[:-2]
        written = dig(header.root.value, path)
        spec = Field(written if isinstance(written, dict) else {}, header.root.document, header.root.reading, path)
        return replace(
            workload,
            suspended=spec.flag("suspend"),
            completed_indexes=_completed_indexes(header.root.section("status")),
            objects=job_objects(spec, header.namespace, header.name, _size(header, spec)),
        )

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        job_spec = dig(written, workload.spec_path[:-2])
        parallelism = dig(job_spec, ("parallelism",))
        completions = dig(job_spec, ("completions",))
        at_once = 1 if parallelism is None else parallelism
        if completions:
            at_once = min(at_once, completions)
        return int(at_once) or None

    def _new_pod(self, workload: Workload, state: Reconciliation) -> Pod:
        pod = of_job(workload.template, workload.name, [])
        if not any(isinstance(each, DeclaredGroup) for each in workload.objects):
            return pod
        # The Job controller gives its PodGroup a name of its own making.
        pod_group = state.living[-1].network.declared_by if state.living else None
        return in_upstream_pod_group(pod, pod_group.name if pod_group else workload.name)

    def _read_replicas(self, root: Field, spec: Field) -> int:
        status = root.section("status")
        parallelism = spec.integer("parallelism", 1, high=MOST_PODS)
        completions = spec.integer("completions", None)
        succeeded = status.integer("succeeded", 0)
        if has_condition(root, _FINAL_CONDITIONS):
            return 0
        if completions is None:
            # A work queue's Job makes no more pods once one has succeeded.
            return 0 if succeeded else parallelism
        return max(0, min(parallelism, completions - succeeded))

    def _read_selector(self, spec: Field, template_labels: Labels, errors: int) -> Selector | None:
        return read_selector(spec, "selector")


class JobController(_JobSpecController):
    kind = JOB
    plural = "jobs"
    short_name = "job"
    snapshot_fields = fields.whole("", spec=_SPEC_FIELDS, status={**_STATUS_FIELDS, "completedIndexes": None})
    sized_by = fields.whole("", spec=fields.whole("parallelism completions activeDeadlineSeconds"))

    def read_size(self, header: Header) -> WorkloadSize:
        spec = header.root.section("spec")
        return _workload_size(spec, header.namespace, header.name, _size(header, spec))

    def adoption_selector(self, workload: Workload) -> Selector:
        return Selector.of({"job-name": workload.name}) if workload.selector is None else workload.selector

    def adds_label(self, key: str) -> bool:
        return super().adds_label(key) or key.endswith(("controller-uid", "job-name"))


JOB_CONTROLLER = JobController()


class CronJobController(_JobSpecController):
    """One run is planned, as a Job with the CronJob's own name."""

    kind = CRON_JOB
    plural = "cronjobs"
    short_name = "cj"
    owns = JOB_CONTROLLER
    snapshot_fields = fields.CRON_JOB

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterable[Pod]:
        if state.children and not state.template_changed:
            return ()
        return super().missing_pods(workload, state)

    def planned_child(self, workload: Workload) -> Workload:
        return replace(workload, controller=JOB_CONTROLLER)

    def parent_name(self, child: Owner) -> str:
        return child.name

    def _spec_holder(self, header: Header) -> tuple[Field, bool]:
        cron = header.root.section("spec", known_fields.CRON_JOB_SPEC)
        # A cluster's CronJob is between runs, and needs no room until it makes its next Job.
        idle = cron.flag("suspend") or header.deleting or header.root.reading.origin is Origin.SERVER
        return cron.section("jobTemplate", known_fields.TEMPLATE), idle
