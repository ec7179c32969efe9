"""The pools of devices that each node reaches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.devices import SliceChange
from kubenear.engine.state.indexes import Postings
from kubenear.engine.state.journal import Journal
from kubenear.engine.state.lasting import LastingIndex
from kubenear.model.devices import Counter, Device, DeviceId, PoolId, Reach, ResourceSlice
from kubenear.model.release import Release


class Pool(Struct, frozen=True, eq=False):
    """A pool as some nodes see it. Nodes that reach the same devices of it share one value."""

    id: PoolId
    devices: tuple[Device, ...] = ()
    """Those in reach, in the order in which they are tried. Each has its `reach`, and the taints of all rules."""
    counters: dict[Counter, int] = {}
    consumers: dict[str, Device] = {}
    """By name, the devices that take from the counters, whether or not they are in reach."""
    is_incomplete: bool = False
    why_invalid: str = ""

    @property
    def order(self) -> tuple[bool, PoolId]:
        """Pools with binding conditions are tried last."""
        return any(device.binding_conditions for device in self.devices), self.id


class NodePools(LastingIndex):
    def __init__(self, cluster: Cluster, release: Release) -> None:
        super().__init__(cluster.nodes, cluster.devices.slice_journal, cluster.nodes.journal)
        self._release, self._devices = release, cluster.devices
        self.journal: Journal[str | None] = Journal()
        """The nodes whose pools have changed. None stands for all."""

    def rebuild(self) -> None:
        self.by_node: dict[str, tuple[Pool, ...]] = {}
        self.nodes_by_pool: Postings[PoolId, str] = Postings()
        self._slices: Postings[Reach, str] = Postings()
        self._pools: defaultdict[PoolId, dict[frozenset[Reach], Pool]] = defaultdict(dict)
        for each in self._devices.slices.values():
            self._slices.file(each.reaches, each.name, 1)
        self._wide = [reach for reach in self._slices if not reach.node]
        wide_by_row: defaultdict[int, list[Reach]] = defaultdict(list)
        for reach in self._wide:
            for row in self.nodes.rows_matching(reach.terms).tolist():
                wide_by_row[row].append(reach)
        for row, name in enumerate(self.nodes.names):
            self._gather(name, wide_by_row[row])
        self.journal.record(None)

    def follow(self, slice_changes: list[SliceChange], node_names: list[str]) -> None:
        changed = set(node_names)
        for old, new in slice_changes:
            slices = [(each, sign) for each, sign in ((old, -1), (new, 1)) if each is not None]
            if not slices or any(not reach.node for each, _ in slices for reach in each.reaches):
                self.rebuild()
                return
            for each, sign in slices:
                self._slices.file(each.reaches, each.name, sign)
                self._pools.pop(each.pool, None)
                changed.update(self.nodes_by_pool.get(each.pool, ()), [reach.node for reach in each.reaches])
        for name in changed:
            self.nodes_by_pool.file([pool.id for pool in self.by_node.pop(name, ())], name, -1)
            if (row := self.nodes.rows.get(name)) is not None:
                self._gather(name, [reach for reach in self._wide if row in self.nodes.rows_matching(reach.terms)])
            self.journal.record(name)

    def _gather(self, name: str, wide: Sequence[Reach]) -> None:
        reaches: defaultdict[PoolId, set[Reach]] = defaultdict(set)
        for reach in (Reach(name), *wide):
            for slice_name in self._slices.get(reach, ()):
                reaches[self._devices.slices[slice_name].pool].add(reach)
        pools = []
        for pool_id, some in reaches.items():
            known, key = self._pools[pool_id], frozenset(some)
            if key not in known:
                known[key] = self._pool(pool_id, key)
            pools.append(known[key])
        self.by_node[name] = tuple(sorted(pools, key=lambda pool: pool.order))
        self.nodes_by_pool.file(reaches, name, 1)

    def _pool(self, pool_id: PoolId, reaches: frozenset[Reach]) -> Pool:
        """From 1.35, slices that are out of reach count towards a pool's being complete, and can outdate the rest."""
        every = [self._devices.slices[name] for name in sorted(self._devices.slices_by_pool[pool_id])]
        in_reach = [each for each in every if not reaches.isdisjoint(each.reaches)]
        generation = max(each.generation for each in in_reach)
        in_reach = whole = [each for each in in_reach if each.generation == generation]
        expected = in_reach[0].slice_count
        if len(in_reach) != expected and self._release.skips_incomplete_and_invalid_pools:
            if any(each.generation > generation for each in every):
                return Pool(pool_id)
            whole = [each for each in every if each.generation == generation]
        devices = [
            self._with_rules(pool_id, replace(device, reach=device.reach or each.reach))
            for each in in_reach
            for device in each.devices
            if each.reach is not None or device.reach in reaches
        ]
        counters = [counter for each in whole for counter in each.counters]
        consumers = {device.name: device for each in whole for device in each.devices if device.consumes}
        is_incomplete = len(whole) != expected
        why_invalid = _duplicate_device(in_reach)
        if not why_invalid and not is_incomplete:
            why_invalid = _counter_fault(whole, consumers.values())
        return Pool(pool_id, tuple(devices), dict(counters), consumers, is_incomplete, why_invalid)

    def _with_rules(self, pool_id: PoolId, device: Device) -> Device:
        rules = self._devices.taint_rules.values()
        added = [rule.taint for rule in rules if rule.selects(DeviceId(*pool_id, device.name))]
        return replace(device, taints=(*device.taints, *added)) if added else device


def _duplicate_device(slices: Sequence[ResourceSlice]) -> str:
    seen = set()
    for each in slices:
        for device in each.devices:
            if device.name in seen:
                return f"duplicate device name {device.name}"
            seen.add(device.name)
    return ""


def _counter_fault(slices: Sequence[ResourceSlice], consumers: Iterable[Device]) -> str:
    sets: set[str] = set()
    for each in slices:
        names = {counter.counter_set for counter, _ in each.counters}
        if names & sets:
            return f"duplicate counter set name {min(names & sets)}"
        sets |= names
    declared = {counter for each in slices for counter, _ in each.counters}
    for device in consumers:
        for counter, _ in device.consumes:
            if counter.counter_set not in sets:
                return f"counter set {counter.counter_set} not found"
            if counter not in declared:
                return f"counter {counter.name} not found in counter set {counter.counter_set}"
    return ""
