"""Clauses about a pod's claims and their volumes."""

from functools import reduce
from operator import or_

from msgspec.structs import replace

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.inter_pod import rollout_facts
from kubenear.advice.new_nodes.pool_labels import canonical
from kubenear.advice.starting.claim_candidates import near_misses_of_pod
from kubenear.advice.words import all_asked, either, names, where
from kubenear.engine.plugins.volume_binding.filtering import VOLUMES, VolumeBindingFilter
from kubenear.engine.plugins.volume_restrictions import VolumeRestrictionsFilter
from kubenear.engine.plugins.volume_zone import VOLUME_ZONES, VolumeZoneFilter
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.queries.node_list import NodeList
from kubenear.model.labels import REGION, ZONE
from kubenear.model.storage import Claim, Volume, Volumes


def binding(context: CauseContext) -> Clause:
    """Name the volume whose node affinity rules out the failed nodes, or say where the pod's claims can be bound."""
    volume_binding = context.failures.filter(VolumeBindingFilter)
    row = context.failures.row(context.failed[0])
    return _pinned_by(context, volume_binding.unreachable_claim(context.failure.check, row))


def zones(context: CauseContext) -> Clause:
    """Name the volume whose zone or region label rules out the failed nodes, and where it can be reached from."""
    row = context.failures.row(context.failed[0])
    return _pinned_by(context, context.failures.filter(VolumeZoneFilter).unreachable_claim(context.pod, row))


def single_pod_claims(context: CauseContext) -> Clause:
    """Name the pod's ReadWriteOncePod claims that are in use, and the pods that use them."""
    restrictions = context.failures.filter(VolumeRestrictionsFilter)
    users = [each for each in context.advice.cluster.pods.by_key.values() if restrictions.is_user(each)]
    claims = either(list(restrictions.in_use))
    return Clause(f"claim {claims} is ReadWriteOncePod, and is used by {names(users)}", rollout_facts(context, users))


def _pinned_by(context: CauseContext, claim: Claim | None) -> Clause:
    """`claim` is the bound one whose volume the failed nodes cannot reach, if that is why they fail."""
    cluster, detail = context.advice.cluster, context.detail()
    if claim is None:
        if context.left:
            return Clause(f"its claims leave {where(cluster, context.left, context.failed)}", [detail])
        return Clause("its claims leave no node", [detail, *near_misses_of_pod(cluster, context.pod)])
    if context.left:
        return Clause(f"{_volume_of(claim)} pins it to {where(cluster, context.left, context.failed)}")
    if reaching := context.failures.passing(context.failure):
        places = where(cluster, reaching, context.failed)
        return Clause(f"{_volume_of(claim)} can be reached only from {places}", [detail])
    return _out_of_reach(context, claim)


def _volume_of(claim: Claim) -> str:
    return f"volume {claim.volume} (claim {claim.name})"


def _out_of_reach(context: CauseContext, first: Claim) -> Clause:
    """No node reaches all the pod's volumes: either one of them is where no node is, or they are apart."""
    cluster, reaches = context.advice.cluster, _reaches(context)
    for claim, nodes in reaches.items():
        if not nodes:
            return _where_no_node_is(claim, cluster.storage.volumes[claim.volume])
    if len(reaches) < 2:
        return Clause(f"{_volume_of(first)} can be reached from no node", [context.detail()])
    places = [
        f"{_volume_of(claim)} is in {where(cluster, nodes, NodeList(cluster.nodes, ~nodes.mask))}"
        for claim, nodes in reaches.items()
    ]
    summary = f"{either(places, 'and')}, and no node reaches {'both' if len(places) == 2 else 'them all'}"
    return Clause(summary, ["a WaitForFirstConsumer class makes all of a pod's volumes in one place"])


def _reaches(context: CauseContext) -> dict[Claim, NodeList]:
    """For each bound claim whose volume some node cannot reach, the nodes that can."""
    cluster, pod, found = context.advice.cluster, context.pod, {}
    for mount, name in zip(pod.spec.volumes.mounts if pod.spec.volumes else (), pod.claims, strict=True):
        claim = cluster.storage.claims[pod.namespace, name]
        if claim.volume in cluster.storage.volumes:
            only_this = replace(pod, spec=replace(pod.spec, volumes=Volumes((mount,))))
            failures = FilterFailures(context.advice.engine, only_this).all
            if failed := [each.failed for each in failures if each.stage in (VOLUMES, VOLUME_ZONES)]:
                found[claim] = NodeList(cluster.nodes, ~reduce(or_, failed))
    return found


def _where_no_node_is(claim: Claim, volume: Volume) -> Clause:
    terms = [all_asked(term.labels) for term in volume.affinity or ()]
    terms = terms or [f"{key}={value}" for key, value in volume.labels.items() if canonical(key) in (ZONE, REGION)]
    return Clause(f"{_volume_of(claim)} can be reached from no node", [f"it needs {either(terms)}, which no node has"])
