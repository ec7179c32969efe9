"""The model values of an input by type, and those of them that plugins consult."""

from collections.abc import Container, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.admission import Admission
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import Expansion
from kubenear.manifests.entries import Entry
from kubenear.model.devices import DeviceObject
from kubenear.model.identity import DEPLOYMENT, GroupKind, Identity
from kubenear.model.inventory import ClusterObject, SpreadSelector
from kubenear.model.network import DeclaredGroup, WorkloadSize
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim, Volume


class TypedObjects(Struct):
    """The model values of a catalog's entries, by type."""

    nodes: list[Node] = []
    pods: list[Pod] = []
    workloads: list[Workload] = []
    claims: list[Claim] = []
    others: list[object] = []


def by_type(entries: Iterable[Entry], served: Mapping[Identity, Entry]) -> TypedObjects:
    """An object of the files keeps what only the cluster can give it."""
    objects = TypedObjects()
    for entry in entries:
        value = entry.value
        if isinstance(value, Pod):
            objects.pods.append(value)
        elif isinstance(value, Workload):
            objects.workloads.append(value)
        elif isinstance(value, Node | Claim | Volume):
            old = served.get(entry.identity, entry).value
            if isinstance(value, Node):
                objects.nodes.append(_node_over(value, old))
            elif isinstance(value, Claim):
                # Applying a claim's manifest again does not undo its binding.
                objects.claims.append(old if old.volume else value)
            else:
                objects.others.append(_volume_over(value, old))
        else:
            objects.others.append(value)
    return objects


def _node_over(node: Node, old: Node) -> Node:
    """A file cannot change a node's status, so a sketch of a real node keeps its resources."""
    if node.allocatable is not None:
        return node
    return replace(
        node,
        allocatable=old.allocatable,
        image_bytes=old.image_bytes,
        declared_features=old.declared_features,
        kubelet=old.kubelet,
    )


def _volume_over(volume: Volume, old: Volume) -> Volume:
    """Applying a volume's manifest again does not take its claimRef away."""
    if old is volume or old.claim is None:
        return volume
    return replace(volume, claim=old.claim, available=False, released=old.released)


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
