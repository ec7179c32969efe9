"""The model values of an input by type, and those of them that plugins consult."""

from collections.abc import Container

from msgspec import Struct

from kubenear.manifests.admission import Admission
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import Expansion
from kubenear.model.devices import DeviceObject
from kubenear.model.identity import DEPLOYMENT, GroupKind
from kubenear.model.inventory import ClusterObject, SpreadSelector
from kubenear.model.network import DeclaredGroup, WorkloadSize
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim


class TypedObjects(Struct):
    """The model values of a catalog's entries, by type."""

    nodes: list[Node] = []
    pods: list[Pod] = []
    workloads: list[Workload] = []
    claims: list[Claim] = []
    others: list[object] = []


def _not_in_input(
    made: list[ClusterObject], given: list[ClusterObject], workloads: list[Workload]
) -> list[ClusterObject]:
    """One of each size and PodGroup in `made`. What the input has outranks what a controller would make."""
    chosen: dict[tuple[GroupKind, str, str], ClusterObject] = {}
    own_sizes = {id(each) for workload in workloads for each in workload.objects if _is_size_of(each, workload)}
    for each in made:
        if isinstance(each, WorkloadSize | DeclaredGroup):
            key = each.kind, each.namespace, each.name
            if key not in chosen or id(each) in own_sizes:
                chosen[key] = each
    for each in given:
        if isinstance(each, DeclaredGroup):
            chosen.pop((each.kind, each.namespace, each.name), None)
    return list(chosen.values())


def _is_size_of(found: ClusterObject, workload: Workload) -> bool:
    return isinstance(found, WorkloadSize) and found.kind == workload.controller.kind


def surroundings(
    objects: TypedObjects, expansion: Expansion, admission: Admission, refused_claims: Container[tuple[str, str]]
) -> list[ClusterObject]:
    """All that plugins consult besides nodes and pods. A claim that exists outranks one that would be made."""
    claims = {(each.namespace, each.name): each for each in (*expansion.claims, *objects.claims)}
    found: list[ClusterObject] = [
        each for each in objects.others if isinstance(each, ClusterObject) and not isinstance(each, DeviceObject)
    ]
    found += _not_in_input(expansion.objects, found, objects.workloads)
    found += [admission.claim(claim) for key, claim in claims.items() if key not in refused_claims]
    found += expansion.spread_selectors
    found += [each.spread_selector for each in objects.workloads if each.spread_selector]
    # `near: deploy/NAME` finds a Deployment by this selector. The default topology spread passes over it.
    found += [
        SpreadSelector(each.kind, each.namespace, each.name, each.selector)
        for each in objects.workloads
        if each.controller.kind == DEPLOYMENT and each.selector
    ]
    return found
