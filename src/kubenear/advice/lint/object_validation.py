"""What the API server rejects around a pod's spec: in a workload, a node, a claim or a policy, and in `apiVersion`."""

from kubenear.advice.lint.subject import Remarks, Subject, invalid
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.entries import Entry
from kubenear.manifests.kinds import KINDS, Kind
from kubenear.manifests.readers.policies import PriorityClass
from kubenear.manifests.syntax.document import FieldPath, dig, listed
from kubenear.model import identity as ids
from kubenear.model.diagnostic import quoted
from kubenear.model.identity import api_group
from kubenear.model.labels import Selector
from kubenear.model.node import Node
from kubenear.model.quantity import parse_millis
from kubenear.model.quotas import LimitRange
from kubenear.model.storage import Claim

_SETTLED_GROUPS = ("", "apps", "batch", "policy", "autoscaling", "node.k8s.io", "storage.k8s.io")
"""In these, every release that kubenear follows serves the same versions of the kinds that it reads."""
_KEEP_PODS_RUNNING = (ids.DEPLOYMENT, ids.REPLICA_SET, ids.STATEFUL_SET, ids.DAEMON_SET)


def of_object(entry: Entry) -> Remarks:
    """Report the mistakes of an object of any kind that is in a file, and has been kept as it was written."""
    written, value = entry.document.value, entry.value
    if entry.document.file is None or written is None:
        return
    yield from _api_version(KINDS[entry.identity.kind], dig(written, ("apiVersion",)))
    if entry.faulty or entry.was_served:
        return
    if isinstance(value, Node):
        for index in repeated_taints(value):
            taint = value.taints[index]
            yield invalid(("spec", "taints", index), f"{taint.key}:{taint.effect} is listed twice", "remove one")
    elif isinstance(value, Claim) and not value.volume:
        yield from _claim(written, ())
    elif isinstance(value, LimitRange):
        for path, item in listed(written, "spec", "limits"):
            yield from _bounds(path, item)
    elif isinstance(value, PriorityClass) and value.name.startswith("system-") and value.value <= 10**9:
        yield invalid(("metadata", "name"), "the prefix system- is reserved for Kubernetes' own classes", "rename it")


def repeated_taints(node: Node) -> list[int]:
    """The positions of the taints whose key and effect an earlier one has."""
    pairs = [(each.key, each.effect) for each in node.taints]
    return [index for index, pair in enumerate(pairs) if pair in pairs[:index]]


def _api_version(kind: Kind, written: object) -> Remarks:
    path, fix = ("apiVersion",), f"write {kind.api_version}"
    if not written:
        yield invalid(path, "is missing", fix)
    elif isinstance(written, str) and not _may_be_served(kind, written):
        yield invalid(path, f"the API server has no {kind.name} in {quoted(written)}", fix)


def _may_be_served(kind: Kind, api_version: str) -> bool:
    group = kind.group_kind.group
    if api_group(api_version) != group:
        return False
    if group in _SETTLED_GROUPS or kind.group_kind == ids.PRIORITY_CLASS:
        return api_version in (kind.api_version, "autoscaling/v1")
    return True


def _bounds(path: FieldPath, item: object) -> Remarks:
    """Report the amounts in one item of a LimitRange that are out of order."""
    previous: dict[str, tuple[str, int]] = {}
    for key in ("min", "defaultRequest", "default", "max"):
        amounts = dig(item, (key,))
        for resource, amount in amounts.items() if isinstance(amounts, dict) else ():
            try:
                millis = parse_millis(str(amount))
            except ValueError:
                continue
            if resource in previous and millis < previous[resource][1]:
                fix = "keep min, defaultRequest, default and max in that order"
                yield invalid((*path, key, resource), f"{amount} is less than its {previous[resource][0]}", fix)
            previous[resource] = key, millis


def _claim(written: object, root: FieldPath) -> Remarks:
    modes_path, size_path = (*root, "spec", "accessModes"), (*root, "spec", "resources", "requests", "storage")
    modes = dig(written, modes_path)
    if not modes:
        yield invalid(modes_path, "is required", "add one, such as ReadWriteOnce")
    elif isinstance(modes, list) and 0 < modes.count("ReadWriteOncePod") < len(modes):
        yield invalid(modes_path, "ReadWriteOncePod cannot stand beside another mode", "keep one")
    if dig(written, size_path) is None:
        yield invalid(size_path, "is required", "add a size, such as 10Gi")


def of_workload(subject: Subject) -> Remarks:
    """Report the invalid fields of one of Kubernetes' own workloads, apart from its template and its strategy."""
    workload = subject.workload
    if workload is None or subject.at("metadata", "uid"):
        return
    if workload.controller.kind in _KEEP_PODS_RUNNING:
        yield from _of_lasting_pods(subject, workload)
    elif workload.controller.kind in (ids.JOB, ids.CRON_JOB):
        yield from _job_selector(subject, workload, subject.spec[:-2])
        yield from _job_completion(subject, subject.spec[:-2])


def _of_lasting_pods(subject: Subject, workload: Workload) -> Remarks:
    if subject.at("spec", "selector") is not None and workload.selector == Selector():
        yield invalid(("spec", "selector"), f"cannot be empty in a {workload.kind}", "select the template's labels")
    if subject.at(*subject.spec, "restartPolicy") not in (None, "", "Always"):
        yield invalid((*subject.spec, "restartPolicy"), f"must be Always in a {workload.kind}", "remove it")
    if subject.at(*subject.spec, "activeDeadlineSeconds") is not None:
        yield invalid((*subject.spec, "activeDeadlineSeconds"), f"cannot be set in a {workload.kind}", "remove it")
    if workload.controller.kind == ids.STATEFUL_SET:
        yield from _choice(subject, ("spec", "podManagementPolicy"), "OrderedReady", "Parallel")
        for path, _ in subject.items("spec", "volumeClaimTemplates"):
            yield from _claim(subject.document.value, path)


def _job_selector(subject: Subject, workload: Workload, spec: FieldPath) -> Remarks:
    selector, path = workload.selector, (*spec, "selector")
    is_manual = subject.at(*spec, "manualSelector") is True
    if selector is None:
        if is_manual:
            yield invalid((*spec, "manualSelector"), "is true, but there is no selector", "remove it")
    elif workload.controller.kind == ids.CRON_JOB:
        yield invalid(path, "cannot be set in a CronJob", "remove it")
    elif is_manual:
        if not selector.matches(workload.template.labels):
            yield invalid(path, "does not match the labels of the template", "select the template's labels")
    elif not (selector.matches(_generated_labels(workload)) or subject.at("status")):
        yield invalid(path, "is made by the API server unless manualSelector is true", "remove it")


def _generated_labels(job: Workload) -> dict[str, str]:
    """No selector can name the uid, which the Job gets only when it is created."""
    labels = {"job-name": job.name, "controller-uid": "?"}
    return {prefix + key: value for key, value in labels.items() for prefix in ("", "batch.kubernetes.io/")}


def _job_completion(subject: Subject, spec: FieldPath) -> Remarks:
    mode_path = *spec, "completionMode"
    if subject.at(*subject.spec, "restartPolicy") not in ("Never", "OnFailure"):
        yield invalid((*subject.spec, "restartPolicy"), "must be Never or OnFailure in a Job", "set one of the two")
    yield from _choice(subject, mode_path, "NonIndexed", "Indexed")
    if subject.at(*mode_path) == "Indexed":
        # A Job that sets neither gets 1 for both.
        has_default = len(spec) == 1 and subject.at(*spec, "parallelism") is None
        if subject.at(*spec, "completions") is None and not has_default:
            yield invalid(mode_path, "Indexed needs completions", "set completions to the number of indexes")
    elif subject.at(*spec, "backoffLimitPerIndex") is not None:
        yield invalid((*spec, "backoffLimitPerIndex"), "needs completionMode: Indexed", "use backoffLimit")


def _choice(subject: Subject, path: FieldPath, *allowed: str) -> Remarks:
    written = subject.at(*path)
    if written not in (None, "", *allowed):
        yield invalid(path, f"cannot be {quoted(str(written))} here", f"write {' or '.join(allowed)}")
