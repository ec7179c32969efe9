"""What follows from a decision. A plan, the group solver's trials and `run` all apply decisions through here."""

from functools import lru_cache
from typing import Protocol

from msgspec.structs import replace

from kubenear.engine.scheduling.decision import Decision, Eviction
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import group_key_of
from kubenear.model.labels import REGION, ZONE, Labels
from kubenear.model.pod import Pod


class DecisionTarget(Protocol):
    """Where the effects go. Each has to show in `cluster` by the time the method returns."""

    cluster: Cluster

    def assume(self, pod: Pod, node: str, decision: Decision) -> None:
        """The pod counts as on the node, and its reservations as made."""

    def preempt(self, pod: Pod, eviction: Eviction, decision: Decision) -> None:
        """The victims are evicted, and their room is the pod's."""

    def clear_nomination(self, pod: Pod) -> None:
        """The pod holds no room. It may have held none before."""


def apply_decision(target: DecisionTarget, pod: Pod, decision: Decision) -> None:
    if decision.node is not None:
        target.assume(pod, decision.node, decision)
    elif decision.eviction:
        for nominee in _displaced_nominees(target.cluster, pod, decision.eviction.node):
            target.clear_nomination(nominee)
        target.preempt(pod, decision.eviction, decision)
    elif not decision.keeps_nomination:
        target.clear_nomination(pod)


def _displaced_nominees(cluster: Cluster, preemptor: Pod, node: str) -> list[Pod]:
    """The node's nominees of lower priority, and the rest of their groups, which have no use for a part of the room."""
    nominees = cluster.nominees.values()
    outranked = [each for each in nominees if each.nominated_node == node and each.priority < preemptor.priority]
    if not outranked:
        return []
    whole_groups = {group_key_of(each) for each in nominees if cluster.groups.size_for(each)} - {None}
    displaced: dict[str, Pod] = {}
    for nominee in outranked:
        if nominee.key in displaced:
            continue
        group = group_key_of(nominee)
        if group not in whole_groups:
            displaced[nominee.key] = nominee
        elif group != group_key_of(preemptor):
            displaced |= {each.key: each for each in nominees if group_key_of(each) == group}
    return list(displaced.values())


@lru_cache(maxsize=1024)
def _with_topology(labels: Labels, zone: str | None, region: str | None) -> Labels:
    """A pod's labels once the API server has copied its node's zone and region onto it, as it does at binding."""
    copied = {key: value for key, value in ((ZONE, zone), (REGION, region)) if value is not None}
    return Labels({**labels, **copied}) if copied else labels


class Simulation:
    """The target for a plan or a trial. Victims leave at once, so that a preemptor gets its node at once."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def assume(self, pod: Pod, node: str, decision: Decision) -> None:
        for reservation in decision.reservations:
            self.cluster.change(reservation.reserved)
        bound = replace(pod, node=node)
        if self.cluster.release.pod_topology_labels:
            of_node = self.cluster.nodes.labels_of(node)
            bound = replace(bound, labels=_with_topology(pod.labels, of_node.get(ZONE), of_node.get(REGION)))
        self.cluster.set_pod(pod.key, bound)

    def preempt(self, pod: Pod, eviction: Eviction, decision: Decision) -> None:
        cluster = self.cluster
        for victim in eviction.victims:
            cluster.set_pod(victim.key, None, keeps_claims=True)
            for budget in cluster.budgets_covering(victim):
                if budget.allowed > 0 and victim.name not in budget.disrupted:
                    cluster.change(replace(budget, allowed=budget.allowed - 1))
        self.assume(pod, eviction.node, decision)

    def clear_nomination(self, pod: Pod) -> None:
        if pod.key in self.cluster.nominees:
            self.cluster.set_pod(pod.key, None)
