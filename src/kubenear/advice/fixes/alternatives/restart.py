"""Whether pods with affinity to each other, which started where not all of them fit, would all fit somewhere else."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.words import agree, amount, domain_noun, names
from kubenear.manifests.sources import recreated
from kubenear.model.affinity import PodTerm
from kubenear.model.labels import Labels
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS
from kubenear.results.placement import Alternative

_MOST_DOMAINS = 3


class _Room(NamedTuple):
    """A domain that holds the whole job."""

    domain: str
    node: str
    """The node that the explained pod gets."""
    holds: int
    may_hold_more: bool


def restart_elsewhere(context: AlternativeContext) -> Finding:
    """Try the job in other domains. It is made of the pods that share the pod's first required affinity term."""
    term = next((each for each in context.pod.spec.pod_terms if each.is_required_affinity), None)
    if term is None or context.companions:
        return Finding()
    matched = context.failures().matched_by(term)
    started = [each for each in matched if term in each.spec.pod_terms and not each.terminating]
    if not started:
        return Finding()
    room = _room_elsewhere(context, term, started)
    if room is None:
        return Finding()
    holds = f"{room.holds:,} or more" if room.may_hold_more else f"{room.holds:,}"
    summary = f"restart the whole job in {room.domain}, which has room for {holds}"
    return Finding(Alternative(summary, room.node, _gives_up(context, term, started)), cost=Cost.CORRECT + 8)


def _other_pending_members(context: AlternativeContext, term: PodTerm) -> list[Pod]:
    pod, placed = context.pod, context.cluster.pods.by_key
    pending = [each for each in context.advice.pods if each.pending and each.key != pod.key and each.key not in placed]
    return [each for each in pending if each.namespace == pod.namespace and term in each.spec.pod_terms]


def _room_elsewhere(context: AlternativeContext, term: PodTerm, started: list[Pod]) -> _Room | None:
    """With the started pods gone, try the other domains that have the most feasible nodes."""
    cluster, key = context.cluster, term.topology_key
    members = [*(recreated(each, each.name) for each in started), context.pod, *_other_pending_members(context, term)]
    present = {cluster.nodes.labels_of(each.node).get(key) for each in started}
    with cluster.trial():
        for each in started:
            cluster.set_pod(each.key, None)
        domains = [node.labels[key] for node in context.failures().feasible() if key in node.labels]
        for domain, _ in Counter(each for each in domains if each not in present).most_common(_MOST_DOMAINS):
            if room := _room_in(context, members, key, domain):
                return room
    return None


def _room_in(context: AlternativeContext, members: list[Pod], key: str, domain: str) -> _Room | None:
    """Place the members in the domain, and as many again to measure its room. Return None if a member does not fit."""
    pod = context.pod
    spare = [recreated(pod, f"{pod.name}+{number}") for number in range(len(members))]
    pinned = [
        replace(each, spec=replace(each.spec, node_selector=Labels({**each.spec.node_selector, key: domain})))
        for each in (*members, *spare)
    ]
    with context.cluster.trial():
        decisions = context.advice.settle(pinned).decisions
    nodes = {each.key: decision.node for each, decision in decisions if decision.node}
    if any(each.key not in nodes for each in members):
        return None
    return _Room(domain, nodes[pod.key], holds=len(nodes), may_hold_more=len(nodes) == len(decisions))


def _gives_up(context: AlternativeContext, term: PodTerm, started: list[Pod]) -> str:
    text = (
        f"{names(started)} {agree(len(started), 'loses its', 'lose their')} work; "
        f"they chose a {domain_noun(term.topology_key)} that holds only {len(started):,}"
    )
    needs = context.failures().needs
    resources = [name for name in needs if name != PODS]
    if not resources:
        return text
    # An extended resource, such as a GPU, is the most costly to leave idle.
    scarce = next((name for name in resources if "/" in name), resources[0])
    return f"{text}, and meanwhile hold {amount(scarce, needs[scarce] * len(started))} {scarce} for nothing"
