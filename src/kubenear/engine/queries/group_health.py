"""Groups that run with too few members, and whether they would fit if they were restarted whole."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.groups.attempt import distance_spec_of
from kubenear.engine.groups.membership import Group, common_spec, has_started, is_replacing
from kubenear.engine.groups.solver.step_limit import WorkLimit
from kubenear.engine.queries.group_forecast import Forecast, forecast
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import PeerSetKey, group_key_of
from kubenear.model.diagnostic import some
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.network import plain_number
from kubenear.model.pod import Pod
from kubenear.model.quantity import CPU, show
from kubenear.model.resources import demand_of
from kubenear.topology.domains import NOWHERE
from kubenear.topology.faults import fault_in
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import widest_first


class HalfPlaced(Struct, frozen=True):
    """A group of which some members have a node, but fewer than its size."""

    peer_set: PeerSetKey
    size: int
    placed: tuple[Pod, ...]
    pending: tuple[Pod, ...]

    @property
    def name(self) -> str:
        return Group(self.peer_set, self.placed).name

    @property
    def missing(self) -> int:
        return self.size - len(self.placed)

    @property
    def whole(self) -> Group:
        """The group as it would be if all of its members had yet to be scheduled."""
        members = (replace(pod, node="", nominated_node="") for pod in (*self.placed, *self.pending))
        return Group(self.peer_set, tuple(sorted(members, key=lambda pod: (-pod.priority, pod.name))))

    @property
    def holding(self) -> str:
        """As in "1 of 2 members placed, holding 8 nvidia.com/gpu on n1"."""
        totals: Counter[str] = Counter()
        for pod in self.placed:
            totals.update(dict(demand_of(pod.spec.resources).requests))
        # An extended resource, such as a GPU, is the most costly to leave idle.
        scarce = next((name for name in sorted(totals) if "/" in name), CPU)
        amount = f"{show(scarce, totals[scarce])} {scarce}" if totals[scarce] else "room"
        nodes = some(sorted({pod.node for pod in self.placed}))
        return f"{len(self.placed):,} of {self.size:,} members placed, holding {amount} on {nodes}"


def half_placed(cluster: Cluster, peer_set: PeerSetKey, pending: Sequence[Pod]) -> HalfPlaced | None:
    """The peer set as a half-placed group, if it is one. A rollout is not, nor is a Job whose members are finishing."""
    placed = tuple(cluster.pods.peers.get(peer_set, {}).values())
    members = (*placed, *pending)
    size = max((cluster.groups.size_for(pod) or 0 for pod in members), default=0)
    if not 0 < len(placed) < size or not has_started(Group(peer_set, members), cluster):
        return None
    if is_replacing(Group(peer_set, members), cluster) or any(map(cluster.groups.follows_a_completion, members)):
        return None
    return HalfPlaced(peer_set, size, placed, tuple(pending))


def half_placed_groups(cluster: Cluster, pods: Iterable[Pod]) -> Iterator[HalfPlaced]:
    """All of the cluster's. Among `pods` are their pending members, and any that have succeeded."""
    pending: dict[PeerSetKey | None, list[Pod]] = {}
    finishing = set()
    for pod in pods:
        if pod.pending and pod.key not in cluster.pods.by_key:
            pending.setdefault(group_key_of(pod), []).append(pod)
        elif pod.succeeded and pod.owner is None:
            finishing.add(group_key_of(pod))
    for peer_set, placed in list(cluster.pods.peers.items()):
        # Most sets are those of controllers whose pods are in no group, or in a named one.
        is_group = peer_set.controller_kind is None or group_key_of(next(iter(placed.values()))) == peer_set
        if not is_group or peer_set in finishing:
            continue
        if found := half_placed(cluster, peer_set, pending.get(peer_set, ())):
            yield found


def restart_forecast(engine: Engine, half: HalfPlaced, limit: WorkLimit) -> Forecast | None:
    """Where the group would go if its placed members were evicted and made again. None if it would not fit whole.

    Raises TooMuchWorkError if the search passes `limit`.
    """
    if len(half.pending) < half.missing:
        return None
    found = forecast(engine, half.whole, half.placed, limit)
    return found if found and len(found.nodes) >= half.size else None


def place_name(cluster: Cluster, members: Sequence[Pod], nodes: Iterable[str]) -> str:
    """The domains of these nodes at the level at which the members keep together, or else the nodes' own names."""
    spec, names = common_spec(members, cluster), sorted(set(nodes))
    term, domains = widest_first(spec.nearness, cluster.network).to_peers, cluster.network.domains
    found: set[str] = set()
    if term and term.level in domains.carried:
        level = domains.level(term.level)
        used = {level.of_node.item(cluster.nodes.rows[name]) for name in names}
        found = {level.name(domain) for domain in used - {NOWHERE}}
    elif spec.shape.within:
        found = {cluster.nodes.labels_of(name).get(spec.shape.within, "") for name in names} - {""}
    return some(sorted(found) or names)


def placed_diameter(cluster: Cluster, members: Sequence[Pod]) -> float | None:
    """None if it is unknown, or if these placed members do not ask to be near each other."""
    stated = {cluster.groups.annotations_for(pod) for pod in members}
    if any(fault_in(each, cluster.network, has_peers=True) for each in stated):
        return None
    distance_spec = distance_spec_of(cluster, common_spec(members, cluster).nearness, members)
    if distance_spec is None or not distance_spec.held:
        return None
    diameter = distance_spec.diameter(np.array(distance_spec.held))
    return None if diameter == UNKNOWN else plain_number(diameter)


def covers(budget: DisruptionBudget, pod: Pod) -> bool:
    """Whether the Eviction API applies the budget to the pod. Unlike in preemption, an empty selector covers all."""
    return budget.namespace == pod.namespace and budget.selector is not None and budget.selector.matches(pod.labels)


def budget_in_the_way(cluster: Cluster, pods: Sequence[Pod]) -> DisruptionBudget | None:
    """A budget that covers more of these pods than it now allows to be evicted."""
    for _, budget in sorted(cluster.budgets.items()):
        covered = sum(covers(budget, pod) and pod.name not in budget.disrupted for pod in pods)
        if covered > budget.allowed:
            return budget
    return None
