"""The order in which the pods that are in a group's way are expected to leave."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from kubenear.engine.groups.membership import Group, common_spec
from kubenear.engine.queries.group_forecast import pods_in_the_way, suitable_nodes
from kubenear.engine.queries.run_times import UNKNOWN_END, expected_end, keeps_running
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod
from kubenear.model.resources import demand_of
from kubenear.topology.reach import widest_first


class Departure(NamedTuple):
    end: float
    pods: list[Pod]


class Departures:
    """A *count* stands for the state after that many departures, so 0 is the cluster as it is.

    Pods with an estimate leave first, by their expected ends. The others follow node by node, starting in the domains
    that have the fewest of them, since the fewer pods a group waits for, the sooner it is likely to start.
    """

    def __init__(self, engine: Engine, group: Group, now: float) -> None:
        self._cluster, self._group, self._now = engine.cluster, group, now
        self._nodes = suitable_nodes(engine, group)
        by_end: dict[float, list[Pod]] = {}
        for pod in pods_in_the_way(self._cluster, group, self._nodes):
            if not keeps_running(self._cluster, pod):
                by_end.setdefault(expected_end(self._cluster, pod, now), []).append(pod)
        without_estimate = by_end.pop(UNKNOWN_END, [])
        self._all = [Departure(end, by_end[end]) for end in sorted(by_end)] + self._node_by_node(without_estimate)
        self.count_for = {pod.key: count for count, each in enumerate(self._all, 1) for pod in each.pods}
        """By a pod's key, the first count at which it is gone."""

    def __len__(self) -> int:
        return len(self._all)

    def gone(self, count: int) -> list[Pod]:
        return [pod for each in self._all[:count] for pod in each.pods]

    def moment(self, count: int) -> float:
        return self._all[count - 1].end if count else self._now

    def likely_count(self, needed: int) -> int:
        """The first count at which the free resources add up to what so many members ask for.

        It ignores every other rule, so it is only the place for a search to start.
        """
        lacking = self._lacking(needed)
        for count, departure in enumerate(self._all):
            if all(amount <= 0 for amount in lacking.values()):
                return count
            for pod in departure.pods:
                for resource, amount in demand_of(pod.spec.resources).charges:
                    if resource in lacking:
                        lacking[resource] -= amount
        return len(self._all)

    def _lacking(self, needed: int) -> dict[str, int]:
        asked: dict[str, int] = {}
        for pod in self._group.members[:needed]:
            for resource, amount in demand_of(pod.spec.resources).requests:
                asked[resource] = asked.get(resource, 0) + amount
        lacking = {}
        for resource, amount in asked.items():
            free = self._cluster.nodes.offered(resource) - self._cluster.pods.used(resource)
            lacking[resource] = amount - sum(np.maximum(free, 0)[self._nodes].tolist())
        return lacking

    def _node_by_node(self, pods: list[Pod]) -> list[Departure]:
        by_node: dict[str, list[Pod]] = {}
        for pod in pods:
            by_node.setdefault(pod.node, []).append(pod)
        domains = self._domains(list(by_node))
        in_domain = Counter(domains[pod.node] for pod in pods)

        def order(node: str) -> tuple[int, str, int, str]:
            return in_domain[domains[node]], str(domains[node]), len(by_node[node]), node

        return [Departure(UNKNOWN_END, by_node[node]) for node in sorted(by_node, key=order)]

    def _domains(self, names: list[str]) -> dict[str, Hashable]:
        """Each node's domain at the level at which the group keeps together. Without one, each node is its own."""
        spec, nodes = common_spec(self._group.members, self._cluster), self._cluster.nodes
        if spec.shape.within:
            return {name: nodes.labels_of(name).get(spec.shape.within) for name in names}
        term, domains = widest_first(spec.nearness, self._cluster.network).to_peers, self._cluster.network.domains
        if term is None or term.level not in domains.carried:
            return {name: name for name in names}
        of_node = domains.level(term.level).of_node
        return {name: of_node.item(nodes.rows[name]) for name in names}
