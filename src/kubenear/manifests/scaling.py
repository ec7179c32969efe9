"""The replicas that each workload really gets: those of its file, of the cluster, or of its autoscaler."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.entries import Entry
from kubenear.manifests.kinds import find_kind
from kubenear.manifests.omissions import ASSUMPTION
from kubenear.model.diagnostic import Diagnostic, counted
from kubenear.model.identity import Identity
from kubenear.model.scaling import SCALED_OBJECT, Autoscaler


def settle_replicas(entries: list[Entry], served: Mapping[Identity, Entry]) -> Iterator[Diagnostic]:
    """Give the workloads among `entries` their replicas and their autoscalers. Yield a note for each surprise."""
    autoscalers = _by_target(entry.value for entry in entries if isinstance(entry.value, Autoscaler))
    for entry in entries:
        workload = entry.value
        if not (isinstance(workload, Workload) and workload.controller.has_scale) or workload.is_being_deleted:
            continue
        replicas = workload.replicas
        if workload.leaves_replicas_out and entry.identity in served:
            replicas = served[entry.identity].value.replicas
        autoscaler = autoscalers.get(entry.identity)
        if autoscaler and autoscaler.settled(replicas) != replicas:
            replicas = autoscaler.settled(replicas)
            message = f"is planned with {counted(replicas, 'replica')}, as {autoscaler.identity} scales it to that"
            yield entry.document.finding("note", message, code=ASSUMPTION)
        if autoscaler or replicas != workload.replicas:
            entry.value = replace(workload, replicas=replicas, autoscaler=autoscaler)


def _by_target(autoscalers: Iterable[Autoscaler]) -> dict[Identity, Autoscaler]:
    """A ScaledObject outranks a HorizontalPodAutoscaler, since KEDA makes and keeps one of its own."""
    found = {}
    for each in sorted(autoscalers, key=lambda each: each.identity.kind == SCALED_OBJECT):
        if kind := find_kind(each.target_kind, each.target_api_version):
            found[Identity(kind.group_kind, each.identity.namespace, each.target_name)] = each
    return found
