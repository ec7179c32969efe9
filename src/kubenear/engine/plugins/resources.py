"""NodeResourcesFit: whether the requests fit, and how full that leaves the node."""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from functools import partial

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key, NodeScorer, RoomHint
from kubenear.engine.framework.group_constraints import Capacity, Shared
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.framework.view import View, one_node
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.model.curve import Curve, read_curve, score_on_curve
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile
from kubenear.model.quantity import CPU, LARGEST, MEMORY, PODS, STORAGE, Amounts, is_extended, show
from kubenear.model.resources import SCORED, demand_of

RESOURCES = Stage("resources", "resources", StageRole.OCCUPIED, rank=8, field=("spec", "containers"))

_BASIC = (CPU, MEMORY, STORAGE)
_CPU_AND_MEMORY: Amounts = ((CPU, 1), (MEMORY, 1))


class Strategy(StrEnum):
    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"
    RATIO = "RequestedToCapacityRatio"


class FitArguments(Struct, frozen=True, cache_hash=True):
    strategy: Strategy = Strategy.LEAST_ALLOCATED
    scored_resources: Amounts = _CPU_AND_MEMORY
    shape: Curve = ()
    """RequestedToCapacityRatio's."""
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()

    def ignores(self, resource: str) -> bool:
        if not is_extended(resource):
            return False
        return resource in self.ignored_resources or resource.partition("/")[0] in self.ignored_resource_groups


def _read_arguments(args: ArgumentReader) -> FitArguments:
    scoring = args.mapping("scoringStrategy", "type resources requestedToCapacityRatio")
    strategy = scoring.choice("type", tuple(Strategy), Strategy.LEAST_ALLOCATED)
    return FitArguments(
        strategy,
        scoring.weighted_resources("resources") or _CPU_AND_MEMORY,
        read_curve(scoring.mapping("requestedToCapacityRatio", "shape")) if strategy is Strategy.RATIO else (),
        frozenset(args.texts("ignoredResources")),
        frozenset(args.texts("ignoredResourceGroups")),
    )


ARGUMENTS = Arguments("ignoredResources ignoredResourceGroups scoringStrategy", _read_arguments, FitArguments())


def charge(pod: Pod, resource: str) -> int:
    """How much of a resource the pod takes of its node."""
    for name, amount in demand_of(pod.spec.resources).charges:
        if name == resource:
            return amount
    return 0


class NodeResourcesFitFilter(Filter):
    reports_all = True
    local = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        requests, arguments = demand_of(pod.spec.resources).requests, profile.arguments(ARGUMENTS)
        if arguments.ignored_resources or arguments.ignored_resource_groups:
            requests = tuple((resource, amount) for resource, amount in requests if not arguments.ignores(resource))
        return requests, cluster.devices.backed_resources(pod)

    def __init__(self, cluster: Cluster, requests: Amounts, from_devices: Collection[str]) -> None:
        """On a node that has none of a resource in `from_devices`, DynamicResources judges it and this does not."""
        super().__init__(cluster)
        self._amounts, self._from_devices = ((PODS, 1), *requests), from_devices
        self._with_arrays: list[tuple[str, int, Ints, Ints]] = []

    @property
    def _needs(self) -> list[tuple[str, int, Ints, Ints]]:
        """Each resource and amount, with what the nodes offer and use of it."""
        if not self._with_arrays:
            for resource, amount in self._amounts:
                offered = self.nodes.allocatable(resource).amounts
                if resource in self._from_devices:
                    offered = np.where(offered == 0, LARGEST, offered)
                self._with_arrays.append((resource, amount, offered, self.cluster.pods.used(resource)))
        return self._with_arrays

    def rebuild(self) -> None:
        """While every node has room, no array over the nodes is made or read."""
        if self.cluster.pods.is_free_everywhere(self._amounts):
            self.passed = None
        else:
            self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        if self.passed is None:
            self.rebuild()
            return
        for _, row, _ in changes:
            if row is not None:
                self.passed[row] = all(self.tests(one_node(row)))

    def tests(self, view: View) -> list[Values]:
        pick, change = view.pick, view.change
        return [
            pick(offered) - pick(used) >= amount + change(charge, resource)
            for resource, amount, offered, used in self._needs
        ]

    def capacities(self, shared: Shared, view: View) -> Iterator[Capacity]:
        def free(resource: str, offered: Ints, used: Ints) -> tuple[None, Ints]:
            return None, offered - used - view.change(charge, resource)

        for resource, amount, offered, used in self._needs:
            yield Capacity((self.name, resource), amount, partial(free, resource, offered, used))

    def replica_limits(self) -> dict[str, Ints]:
        return {resource: (offered - used) // amount for resource, amount, offered, used in self._needs}

    def room_hint(self) -> RoomHint:
        needs = [(resource, amount) for resource, amount in self._amounts if resource not in self._from_devices]

        def has_room(free: Mapping[str, int]) -> bool:
            return all(free[resource] >= amount for resource, amount in needs)

        return has_room

    def could_pass(self) -> Mask:
        """The nodes whose allocatable amounts cover the requests. As in kube-scheduler, the pod limit is left out."""
        mask = self.nodes.constant(True)
        for resource, amount, offered, _ in self._needs:
            if resource != PODS:
                mask &= offered >= amount
        return mask

    def checks(self) -> list[Check]:
        resolvable = self.could_pass() if self.cluster.release.oversized_request_is_unresolvable else True
        return [
            Check(
                RESOURCES,
                "Too many pods" if resource == PODS else f"Insufficient {resource}",
                partial(_shortage, resource, amount, offered, used),
                resolvable=resolvable,
                subject=resource,
                even_when_empty=offered < amount,
            )
            for resource, amount, offered, used in self._needs
        ]


def _shortage(resource: str, amount: int, offered: Ints, used: Ints, row: int) -> str:
    total, taken = offered.item(row), used.item(row)
    if resource == PODS:
        return f"has {taken} of {total} pods" if total else "the node's allocatable allows no pods"
    needed, free = show(resource, amount), show(resource, max(0, total - taken))
    if needed == free:
        needed, free = str(amount), str(total - taken)
    return f"needs {needed}, {free} free of {show(resource, total)}" if total else f"needs {needed}, has none"


class NodeResourcesFitScore(NodeScorer):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        return demand_of(pod.spec.resources).scored_incoming, profile.arguments(ARGUMENTS)

    def __init__(self, cluster: Cluster, incoming: Amounts, arguments: FitArguments) -> None:
        super().__init__(cluster)
        wanted = dict(incoming)
        self._scores_free = arguments.strategy is Strategy.LEAST_ALLOCATED
        self._curve = None
        if arguments.strategy is Strategy.RATIO:
            self._curve = np.array([score_on_curve(arguments.shape, percent) for percent in range(101)])
        self._parts = []
        self._on_every_node = True
        """Whether every node has every scored resource. The sum of the weights is then one number for all."""
        weights: Values = 0
        for name, weight in arguments.scored_resources:
            if name in _BASIC or wanted.get(name):
                allocatable = self.nodes.allocatable(name)
                self._parts.append(
                    (weight, wanted.get(name, 0), allocatable, cluster.pods.used(SCORED.get(name, name)))
                )
                if allocatable.on_every_node:
                    weights = weights + weight
                else:
                    # A resource that a node lacks counts for nothing there, weight included.
                    self._on_every_node = False
                    weights = weights + weight * (allocatable.amounts > 0)
        self._weights: Values = max(weights, 1) if self._on_every_node else np.maximum(weights, 1)

    def formula(self, view: View) -> Values:
        if not self._parts:
            return view.pick(np.zeros(len(self.nodes), dtype=np.int64))
        pick, curve, on_every_node = view.pick, self._curve, self._on_every_node
        total: Values = None
        curve_weights = 0
        for weight, wanted, allocatable, used in self._parts:
            size = view.pick_fixed(allocatable.amounts)
            free = view.larger(size - pick(used) - wanted, 0)
            share = free if self._scores_free else size - free
            if isinstance(share, int):
                score: Values = share * 100 // (size or 1)
            elif allocatable.is_exact_in_floats:
                # Many processors divide floats several times as fast as 64-bit integers.
                score = (share * 100.0 / view.pick_fixed(allocatable.divisor)).astype(np.int64)
            else:
                score = share * 100 // np.maximum(size, 1)
            if curve is not None:
                score = curve[score] * (size > 0)
                curve_weights += (score > 0) * weight
            if weight != 1:
                score *= weight
            total = score if total is None else total + score
        if curve is not None:
            # This mean is rounded to the nearest, and leaves out the resources that score 0.
            return (2 * total + curve_weights) // view.larger(2 * curve_weights, 1)
        return total // (self._weights if on_every_node else pick(self._weights))


PLUGIN = Plugin(
    name="NodeResourcesFit",
    filter=NodeResourcesFitFilter,
    scoring=Scoring(scorer=NodeResourcesFitScore, weight=1, title="free resources", heading="FIT"),
    stages=(RESOURCES,),
    requeue_on=ClusterEvent.POD_DEPARTURE,
    arguments=ARGUMENTS,
    needs_pre_filter=True,
)
