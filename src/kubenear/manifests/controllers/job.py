"""Job and CronJob: pods that run to completion."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubenear.manifests import snapshot_fields as fields
from kubenear.manifests.controllers.base import Controller, Reconciliation, Workload
from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field, Origin
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import read_selector
from kubenear.manifests.syntax.document import dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.identity import CRON_JOB, JOB
from kubenear.model.labels import Labels, Selector
from kubenear.model.pod import Owner, Pod

_FINAL_CONDITIONS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class _JobSpecController(Controller):
    """What follows from a JobSpec, whether it is a Job's or in a CronJob's template."""

    has_scale = False
    size_fields = "parallelism and completions"

    def pods_at_once(self, workload: Workload, written: object) -> int | None:
        job_spec = dig(written, workload.spec_path[:-2])
        parallelism = dig(job_spec, ("parallelism",))
        completions = dig(job_spec, ("completions",))
        at_once = 1 if parallelism is None else parallelism
        if completions:
            at_once = min(at_once, completions)
        return int(at_once) or None

    def _new_pod(self, workload: Workload, state: Reconciliation) -> Pod:
        values = {"job-name": workload.name, "controller-uid": workload.made_up_hash}
        added = {prefix + key: value for key, value in values.items() for prefix in ("", "batch.kubernetes.io/")}
        template = workload.template
        return replace(template, labels=Labels(added | template.labels), owner=Owner(JOB.kind, workload.name))

    def _read_replicas(self, root: Field, spec: Field) -> int:
        status = root.section("status")
        ended = any(
            each.text("type") in _FINAL_CONDITIONS and each.text("status") == "True"
            for each in status.sections("conditions")
        )
        parallelism = spec.integer("parallelism", 1, high=MOST_PODS)
        completions = spec.integer("completions", None)
        succeeded = status.integer("succeeded", 0)
        if ended or spec.flag("suspend"):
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
