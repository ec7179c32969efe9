"""Clauses for the stages that need few words: max-distance, host ports, and any that has no clause of its own."""

from collections.abc import Callable

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.inter_pod import rollout_facts
from kubenear.advice.words import nominated, where
from kubenear.engine.plugins.ports import NodePortsFilter
from kubenear.model.diagnostic import some
from kubenear.model.network import plain_number
from kubenear.model.node import Node
from kubenear.model.pod import HostPort


def saying(what: str) -> Callable[[CauseContext], Clause]:
    """Make a clause function that says `what` of the failed nodes, and gives the check's detail as its fact."""

    def clause(context: CauseContext) -> Clause:
        return Clause(f"{what} on {context.these}", [f"{context.failed[0].name}: {context.detail()}"])

    return clause


def from_check(context: CauseContext) -> Clause:
    """Word any stage from the title and the detail of its check."""
    return saying(f"it fails the check for {context.failure.check.title}")(context)


def max_distance(context: CauseContext) -> Clause:
    """Say where a max-distance keeps the pod or, if no node is within it, which node is the nearest."""
    cluster = context.advice.cluster
    near = context.pod.network.near
    own = near.max_distance if near else cluster.groups.spec_for(context.pod).nearness.max_distance
    limit = "its peers' max-distance" if own is None else f"max-distance {plain_number(own)}"
    if context.left:
        return Clause(f"{limit} keeps it to {where(cluster, context.left, context.failed)}")
    nearest = context.failures.nearest(context.failed)
    fact = f"the nearest is {nearest.name}: {context.detail(nearest)}"
    return Clause(f"{context.no_node} is within {limit}", [fact])


def within(context: CauseContext) -> Clause:
    """Say where `within` or a slice keeps the pod or, if it leaves no node, what is wrong with the first."""
    rule = "its slice" if context.failure.subject == "slice-within" else "the rule to stay within one domain"
    if context.left:
        return Clause(f"{rule} keeps it to {where(context.advice.cluster, context.left, context.failed)}")
    return Clause(f"{rule} leaves {context.no_node}", [f"{context.failed[0].name} {context.detail()}"])


def host_ports(context: CauseContext) -> Clause:
    """Name the pod's host ports that are taken on the failed nodes, and who has them on the first of those."""
    failures, first = context.failures, context.failed[0]
    conflicts_with = failures.filter(NodePortsFilter).conflicts_with

    def find_taken() -> set[HostPort]:
        return {port for node in context.failed for pod in failures.occupants(node) for port in conflicts_with(pod)}

    # Which nominees count depends on the pod's priority, and on whether it is one of them.
    nominee = context.pod.key if context.pod.key in context.advice.cluster.nominees else None
    key = "taken ports", context.pod.spec.host_ports, context.failed.identity, context.pod.priority, nominee
    taken = context.advice.remembered(key, find_taken)
    ports = dict.fromkeys(f"{each.number}/{each.protocol}" for each in context.pod.spec.host_ports if each in taken)
    placed = [pod for pod in context.same_deployment(context.failed) if conflicts_with(pod)]
    facts = [f"{first.name}: {_who_has_ports(context, first)}", *rollout_facts(context, placed)]
    return Clause(f"its host port {some(ports, 2)} is taken on {context.these}", facts)


def _who_has_ports(context: CauseContext, node: Node) -> str:
    conflicts_with = context.failures.filter(NodePortsFilter).conflicts_with
    holders = [pod for pod in context.failures.occupants(node) if conflicts_with(pod)]
    if any(pod.node for pod in holders):
        return context.detail(node)
    return f"it is held for {nominated(holders)}"
