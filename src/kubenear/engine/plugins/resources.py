"""NodeResourcesFit: whether the requests fit, and how full that leaves the node."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Values
from kubenear.engine.framework.group_constraints import Capacity, Shared
from kubenear.engine.framework.plugin import Check, Filter, Key, NodeScorer, Stage
from kubenear.engine.framework.view import View, one_node
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile, Strategy
from kubenear.model.quantity import CPU, MEMORY, PODS, STORAGE, Amounts, is_extended, show
from kubenear.model.resources import SCORED, demand_of

_BASIC = (CPU, MEMORY, STORAGE)


def _charge(pod: Pod, resource: str) -> int:
    return dict(demand_of(pod.spec.resources).charges).get(resource, 0)


def _is_ignored(resource: str, profile: Profile) -> bool:
    group = resource.partition("/")[0]
    return is_extended(resource) and (resource in profile.ignored_resources or group in profile.ignored_resource_groups)


class NodeResourcesFitFilter(Filter):
    name = "NodeResourcesFit"
    reports_all = local = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        requests = demand_of(pod.spec.resources).requests
        if profile.ignored_resources or profile.ignored_resource_groups:
            requests = tuple(item for item in requests if not _is_ignored(item[0], profile))
        return (requests,)

    def __init__(self, cluster: Cluster, requests: Amounts) -> None:
        super().__init__(cluster)
        self._needs = [
            (resource, amount, self.nodes.offered(resource), cluster.pods.used(resource))
            for resource, amount in ((PODS, 1), *requests)
        ]

    def follow(self, changes: list[PodChange]) -> None:
        assert self.passed is not None
        for _, row, _ in changes:
            if row is not None:
                self.passed[row] = all(self.tests(one_node(row)))

    def tests(self, view: View) -> list[Values]:
        pick, change = view.pick, view.change
        return [
            pick(offered) - pick(used) >= amount + change(_charge, resource)
            for resource, amount, offered, used in self._needs
        ]

    def capacities(self, shared: Shared, view: View) -> Iterator[Capacity]:
        def free(resource: str, offered: Ints, used: Ints) -> tuple[None, Ints]:
            return None, offered - used - view.change(_charge, resource)

        for resource, amount, offered, used in self._needs:
            yield Capacity((self.name, resource), amount, partial(free, resource, offered, used))

    def counts(self) -> dict[str, Ints]:
        """For how many more such pods each node has each resource."""
        return {resource: (offered - used) // amount for resource, amount, offered, used in self._needs}

    def large_enough(self) -> Mask:
        """The nodes that would do if they were empty. No eviction helps the others."""
        mask = self.nodes.constant(True)
        for _, amount, offered, _ in self._needs[1:]:
            mask &= offered >= amount
        return mask

    def checks(self) -> list[Check]:
        large_enough = self.large_enough()
        messages = ["Too many pods", *(f"Insufficient {need[0]}" for need in self._needs[1:])]
        return [
            Check(Stage.RESOURCES, message, partial(self._detail, index), large_enough, self._needs[index][0])
            for index, message in enumerate(messages)
        ]

    def _detail(self, index: int, row: int) -> str:
        resource, amount, offered, used = self._needs[index]
        total, taken = offered.item(row), used.item(row)
        if resource == PODS:
            return f"has {taken} of {total} pods" if total else "the node's allocatable allows no pods"
        needed, free = show(resource, amount), show(resource, max(0, total - taken))
        if needed == free:
            needed, free = str(amount), str(total - taken)
        return f"needs {needed}, {free} free of {show(resource, total)}" if total else f"needs {needed}, has none"


class NodeResourcesFitScore(NodeScorer):
    name = "NodeResourcesFit"

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        return demand_of(pod.spec.resources).scored_incoming, profile

    def __init__(self, cluster: Cluster, incoming: Amounts, profile: Profile) -> None:
        super().__init__(cluster)
        wanted, nodes = dict(incoming), self.nodes
        self._strategy = profile.strategy
        self._parts = [
            (
                weight,
                wanted.get(name, 0),
                nodes.offered(name),
                nodes.divisor(name),
                cluster.pods.used(SCORED.get(name, name)),
            )
            for name, weight in profile.scored_resources
            if name in _BASIC or wanted.get(name)
        ]
        # A resource that a node lacks counts for nothing there, weight included.
        weights: Values = sum(
            weight if divisor is offered else weight * (offered > 0) for weight, _, offered, divisor, _ in self._parts
        )
        self._weights = weights + (weights == 0)
        if profile.strategy is Strategy.RATIO:
            self._curve = np.array([_on_curve(profile.shape, percent) for percent in range(101)])

    def formula(self, view: View) -> Values:
        if not self._parts:
            return view.pick(np.zeros(len(self.nodes), dtype=np.int64))
        pick, least = view.pick, self._strategy is Strategy.LEAST_ALLOCATED
        total = weights = 0
        for weight, wanted, offered, divisor, used in self._parts:
            size = pick(offered)
            free = view.larger(size - pick(used) - wanted, 0)
            score = (free if least else size - free) * 100 // (size if divisor is offered else pick(divisor))
            if not least and self._strategy is Strategy.RATIO:
                score = self._curve[score] * (size > 0)
                weights += (score > 0) * weight
            total += score if weight == 1 else score * weight
        if not least and self._strategy is Strategy.RATIO:
            return (2 * total + weights) // (2 * weights + (weights == 0))
        return total // (self._weights if type(self._weights) is int else pick(self._weights))


def _on_curve(shape: tuple[tuple[int, int], ...], percent: int) -> int:
    for index, (x1, y1) in enumerate(shape):
        if percent <= x1:
            if index == 0:
                return 10 * y1
            x0, y0 = shape[index - 1]
            return 10 * y0 + int(10 * (y1 - y0) * (percent - x0) / (x1 - x0))
    return 10 * shape[-1][1]
