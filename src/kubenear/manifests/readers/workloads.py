"""Deployments and the other kinds that make pods."""

import zlib

import msgspec
from msgspec import Struct

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.pods import read_template
from kubenear.manifests.readers.selectors import read_labels, read_selector
from kubenear.manifests.readers.volumes import read_claim_template
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.inventory import SpreadSelector
from kubenear.model.labels import NO_LABELS, Selector
from kubenear.model.network import PREFIX
from kubenear.model.pod import Owner, Pod
from kubenear.model.quantity import Share
from kubenear.model.storage import Claim

_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class Rolling(Struct, frozen=True):
    """How far a rolling update may go above the number of replicas, and below."""

    surge: Share
    unavailable: Share


DEFAULT_ROLLING = Rolling(Share(25, percent=True), Share(25, percent=True))
_STRATEGIES = {
    "Deployment": ("strategy", DEFAULT_ROLLING),
    "DaemonSet": ("updateStrategy", Rolling(Share(0), Share(1))),
}


class Workload(Struct, frozen=True, kw_only=True):
    kind: str
    namespace: str
    name: str
    replicas: int
    """How many pods it should have now. Not used for a DaemonSet."""
    selector: Selector | None
    template: Pod
    spec_path: FieldPath
    """Where the template's spec is in the object."""
    fingerprint: int
    """Of what a rollout most often changes and `template` leaves out: commands, environment, annotations."""
    owner: Owner | None
    first_ordinal: int = 0
    claim_templates: tuple[Claim, ...] = ()
    indexed: bool = False
    fingerprint_mask: int = -1
    """The bits of the fingerprint that are known. A snapshot keeps only some."""
    rolling: Rolling | None = None
    """For a Deployment or a DaemonSet, unless it replaces its pods in another way."""
    one_at_a_time: bool = False
    """A StatefulSet that makes each pod only when the one before is ready."""
    awaits_termination: bool = False
    """A Job that replaces a pod only when it has really stopped."""

    @property
    def spread_selector(self) -> SpreadSelector | None:
        if self.kind in _SPREAD_BY_DEFAULT and self.selector:
            return SpreadSelector(self.kind, self.namespace, self.name, self.selector)
        return None


def _fingerprint(spec: Field) -> int:
    template = spec.section("template")
    annotations = template.section("metadata").section("annotations").value
    facts: list[object] = [sorted((key, str(value)) for key, value in annotations.items() if key != _RESTARTED_AT)]
    for key in ("initContainers", "containers"):
        for container in template.section("spec").sections(key):
            environment = [
                (each.value.get("name"), each.value.get("value") or "") for each in container.sections("env")
            ]
            facts.append([environment, *(container.value.get(name) or None for name in ("name", "command", "args"))])
    return zlib.crc32(msgspec.json.encode(facts))


def _job_pods(spec: Field, status: Field) -> int:
    ended = any(
        each.text("type") in ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
        and each.text("status") == "True"
        for each in status.sections("conditions")
    )
    parallelism, completions = spec.integer("parallelism", 1, high=MOST_PODS), spec.integer("completions", None)
    succeeded = status.integer("succeeded", 0)
    if ended or spec.flag("suspend") or (completions is None and succeeded):
        return 0
    return parallelism if completions is None else max(0, min(parallelism, completions - succeeded))


def _rolling(kind: str, spec: Field) -> Rolling | None:
    """Placement does not depend on it, so a mistake here is left for `lint` to find."""
    if kind not in _STRATEGIES:
        return None
    key, default = _STRATEGIES[kind]
    if dig(spec.value, (key, "type")) not in (None, "", "RollingUpdate"):
        return None
    surge, unavailable = (
        Share.of(dig(spec.value, (key, "rollingUpdate", each))) for each in ("maxSurge", "maxUnavailable")
    )
    return Rolling(surge or default.surge, unavailable or default.unavailable)


def _selector(header: Header, spec: Field, template: Pod, errors: int) -> Selector | None:
    if header.kind == "ReplicationController":
        return Selector.of(read_labels(spec, "selector") or template.labels)
    selector = read_selector(spec, "selector")
    if header.kind in ("Job", "CronJob"):
        return selector
    if selector is None:
        message = "is missing, so the API server would reject this; the template's labels stand in for it"
        spec.warn(message, "selector", code="invalid-field")
        return Selector.of(template.labels)
    if spec.reading.errors == errors and not selector.matches(template.labels):
        spec.error("does not match the labels of the template", "selector")
    return selector


def read_workload(header: Header) -> Workload:
    root, errors, idle = header.root, header.root.reading.errors, header.deleting
    if header.kind == "CronJob":
        cron = root.section("spec", known_fields.CRON_JOB_SPEC)
        # A cluster's CronJob is between runs, and needs no room until it makes its next Job.
        idle |= cron.flag("suspend") or not root.reading.strict
        root = cron.section("jobTemplate", known_fields.TEMPLATE)
    spec = root.section("spec", known_fields.WORKLOAD_SPEC)
    template = read_template(spec, header.namespace)
    fingerprint = _fingerprint(spec) if spec.reading.errors == errors else 0
    for key in (
        header.metadata.section("annotations").value if root.reading.strict and not header.metadata.has("uid") else ()
    ):
        if key.startswith(PREFIX):
            message = "does nothing here; move it to the pod template's annotations"
            header.metadata.warn(message, "annotations", key, code="misplaced-annotation")
    if header.kind in ("Job", "CronJob"):
        replicas = _job_pods(spec, root.section("status"))
    else:
        replicas = spec.integer("replicas", 1, high=MOST_PODS)
    return Workload(
        kind=header.kind,
        namespace=header.namespace,
        name=header.name,
        replicas=0 if idle else replicas,
        selector=_selector(header, spec, template, errors),
        template=template,
        spec_path=(*spec.path, "template", "spec"),
        fingerprint=fingerprint,
        owner=header.controller(NO_LABELS),
        first_ordinal=spec.section("ordinals").integer("start", 0),
        claim_templates=tuple(map(read_claim_template, spec.sections("volumeClaimTemplates"))),
        indexed=spec.text("completionMode") == "Indexed",
        rolling=_rolling(header.kind, spec),
        one_at_a_time=header.kind == "StatefulSet" and spec.value.get("podManagementPolicy") != "Parallel",
        awaits_termination=spec.value.get("podReplacementPolicy") == "Failed" or spec.has("podFailurePolicy"),
    )
