"""Joining each Rollout that has a `workloadRef` to the workload whose template it uses."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.entries import Entry
from kubenear.model.identity import Identity
from kubenear.results.placement import LeftOut


def join_template_sources(entries: Mapping[Identity, Entry]) -> Iterator[LeftOut]:
    """Give those workloads their templates. One whose source is missing makes no pods, and is yielded."""
    for entry in entries.values():
        workload = entry.value
        if not (isinstance(workload, Workload) and workload.template_source) or entry.faulty:
            continue
        source = entries.get(workload.template_source)
        if source is None or source.faulty or not isinstance(source.value, Workload):
            entry.faulty = True
            yield LeftOut(str(entry.identity), f"its template is in {workload.template_source}, which the input lacks")
            continue
        entry.value = replace(
            workload,
            template=source.value.template,
            selector=workload.selector or source.value.selector,
            fingerprint=source.value.fingerprint,
            references=source.value.references,
            fingerprint_mask=source.value.fingerprint_mask,
        )
        if workload.scales_source_down:
            source.value = replace(source.value, replicas=0, leaves_replicas_out=False)
