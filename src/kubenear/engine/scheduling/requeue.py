"""Which changes can help a pod that got no node. A hint may say yes in vain, but never a wrong no."""

from collections.abc import Hashable

from msgspec import Struct

from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, RoomHint
from kubenear.engine.plugins.resources import charge
from kubenear.engine.scheduling.decision import Decision, NoPreemption
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod


class RequeueHint(Struct, frozen=True, eq=False):
    """It is made from the filters that rejected the pod, and outlasts the epoch."""

    events: ClusterEvent
    """Those that help wherever they happen."""
    static: tuple[tuple[object, ...], ...] | None = None
    """The identities of the static filters that a changed node has to pass. None if no one node can help."""
    room: tuple[RoomHint, ...] = ()
    evicts_below: int | None = None
    """The priority below which the pods of a node count as room."""
    lacks_room: bool = False
    """Whether the departure of just any pod can help on its own node."""
    on_departure: tuple[Filter, ...] = ()
    on_arrival: tuple[Filter, ...] = ()
    """With these two, a pod that one of the filters `concerns` helps wherever it is."""


def requeue_hint(engine: Engine, pod: Pod, decision: Decision, in_group: bool) -> RequeueHint:
    """For the decision that has just been made. A group may fail on any filter, though each member passes it alone."""
    cycle, plugins = engine.cycle(pod), engine.plugins
    if cycle.rejection:
        plugin = plugins.get(cycle.rejection.plugin)
        return RequeueHint(plugin.requeue_on if plugin else ClusterEvent.NONE)
    cycle.sync()
    evicts = _would_evict(engine, pod, decision)
    rejecting = cycle.filters if in_group else _rejecting(engine, pod, evicts)
    events = ClusterEvent.NONE
    for each in rejecting:
        events |= plugins[each.name].requeue_on | each.also_requeue_on
    across_nodes = tuple(each for each in rejecting if not (each.static or each.local))
    if across_nodes or cycle.scoring_fault:
        events |= ClusterEvent.NODE
    return RequeueHint(
        events,
        static=tuple(each.identity for each in rejecting if each.static),
        room=tuple(filter(None, (each.room_hint() for each in cycle.dynamic))),
        evicts_below=pod.priority if evicts else None,
        # Without such filters the pod can sleep through a node's arrival, and then come to lack only room there.
        lacks_room=not across_nodes or any(each.local for each in rejecting),
        on_departure=across_nodes,
        on_arrival=_helped_by_arrivals(engine, rejecting),
    )


def _would_evict(engine: Engine, pod: Pod, decision: Decision) -> bool:
    """Whether the pod's next attempt may look for victims."""
    is_nominated = decision.eviction is not None or decision.no_preemption is NoPreemption.AWAITS_VICTIMS
    return engine.may_preempt(pod) and pod.spec.preemption_policy != "Never" and not is_nominated


def _helped_by_arrivals(engine: Engine, filters: list[Filter]) -> tuple[Filter, ...]:
    plugins = engine.plugins
    waiting = [each for each in filters if ClusterEvent.POD_ARRIVAL in plugins[each.name].requeue_on]
    return tuple(each for each in waiting if each.helped_by_arrivals or each.local)


def _rejecting(engine: Engine, pod: Pod, evicts: bool) -> list[Filter]:
    """The static filters that some node fails, and the others that may be in the way on a node that passes those."""
    cycle, cluster = engine.cycle(pod), engine.cluster
    found = [each for each in cycle.filters if each.static and each.passed is not None and not each.passed.all()]
    large_enough = cycle.static
    for each in cycle.dynamic:
        if (could_pass := each.could_pass()) is not None:
            large_enough = large_enough & could_pass
    if not large_enough.any():
        return found
    has_victims = evicts and cluster.pods.any_below(pod.priority)
    for each in cycle.dynamic:
        fails_now = each.passed is not None and not each.passed[large_enough].all()
        # `passed` shows neither what nominees take, nor what is lost with the victims.
        if fails_now or cluster.nominees or (has_victims and each.helped_by_arrivals):
            found.append(each)
    return found


class _FreeResources(dict[str, int]):
    """What one node has free, once the pods below a priority have left."""

    def __init__(self, cluster: Cluster, name: str, below: int | None) -> None:
        self._cluster, self._row = cluster, cluster.nodes.rows[name]
        there = cluster.pods.by_node.get(name, {}).values()
        self._leaving = [] if below is None else [pod for pod in there if pod.priority < below]

    def __missing__(self, resource: str) -> int:
        offered, used = self._cluster.nodes.offered(resource), self._cluster.pods.used(resource)
        freed = sum(charge(pod, resource) for pod in self._leaving)
        self[resource] = offered.item(self._row) - used.item(self._row) + freed
        return self[resource]


class NodeCheck:
    """Tests single nodes against hints. Many pods ask the same, so answers are kept until anything changes."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._version: Hashable = None
        self._free: dict[tuple[str, int | None], _FreeResources] = {}

    def passing_static(self, pod: Pod, hint: RequeueHint, names: set[str]) -> set[str]:
        """Those of the nodes that exist and pass the hint's static filters."""
        rows, classes = self._cluster.nodes.rows, {identity[0] for identity in hint.static or ()}
        masks = [each.passed for each in self._engine.filters(pod) if type(each) in classes] if classes else []
        return {name for name in names if name in rows and all(mask is None or mask[rows[name]] for mask in masks)}

    def has_room(self, hint: RequeueHint, name: str) -> bool:
        cluster = self._cluster
        version = cluster.epoch, cluster.pods.journal.end
        if version != self._version:
            self._version, self._free = version, {}
        if name not in cluster.nodes.rows:
            return False
        key = name, hint.evicts_below
        if key not in self._free:
            self._free[key] = _FreeResources(cluster, *key)
        return all(is_enough(self._free[key]) for is_enough in hint.room)
