"""Joining each TrainJob to the runtime that it names, which may be anywhere in the input."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.manifests.controllers.train_job import RUNTIME_NAME, has_ended, with_runtime
from kubenear.manifests.entries import Entry
from kubenear.manifests.readers.field import Origin, Reading
from kubenear.model.diagnostic import Diagnostic, quoted, suggestion
from kubenear.model.identity import Identity

ABSENT_RUNTIME = "absent-runtime"
"""The code of the warning for a TrainJob that is left out, since the input lacks its runtime."""


def join_runtimes(entries: Iterable[Entry], every: Mapping[Identity, Entry]) -> list[Diagnostic]:
    """Give the TrainJobs among `entries` their roles, and return what is wrong. For a served one, that is a warning."""
    jobs = [each for each in entries if isinstance(each.value, Workload) and each.value.template_holder]
    if not jobs:
        return []
    workloads = [each.value for each in every.values() if isinstance(each.value, Workload)]
    owners = {owner_identity(each.owner, each.namespace) for each in workloads if each.owner}
    findings = []
    for entry in jobs:
        if entry.faulty:
            continue
        is_served = entry.document.file is None
        reading = Reading(Origin.SERVER if is_served else Origin.FILE)
        runtime = every.get(entry.value.template_holder)
        if runtime is None:
            if entry.identity not in owners and not has_ended(entry.value):
                reading.report(_no_runtime(entry, every))
        elif not runtime.faulty:
            entry.value = with_runtime(entry.value, runtime.value, entry.document, reading)
        findings += [replace(each, severity="warning") if is_served else each for each in reading.findings]
    return findings


def _no_runtime(entry: Entry, every: Mapping[Identity, Entry]) -> Diagnostic:
    wanted: Identity = entry.value.template_holder
    known = [each.name for each in every if (each.kind, each.namespace) == (wanted.kind, wanted.namespace)]
    message = f"there is no {wanted.kind} {quoted(wanted.name)} in the input, and the pod templates are in it"
    if slip := suggestion(wanted.name, known):
        return entry.document.finding("error", message, RUNTIME_NAME, "absent-class").with_fix(slip)
    fix = "add it with -f, or read the cluster's with --live"
    return entry.document.finding("warning", message, RUNTIME_NAME, ABSENT_RUNTIME).with_fix(fix)
