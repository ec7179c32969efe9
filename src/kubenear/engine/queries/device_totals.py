"""How many devices of each driver the nodes reach, and how many of those are free."""

from collections import Counter
from collections.abc import Iterable

from kubenear.engine.plugins.dynamic_resources.offers import counters_left, room_left
from kubenear.engine.plugins.dynamic_resources.pools import NodePools, Pool
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import Device, DeviceId


def _by_driver(devices: set[DeviceId]) -> Counter[str]:
    return Counter(each.driver for each in devices)


class DeviceTotals:
    def __init__(self, cluster: Cluster, closed_rows: set[int]) -> None:
        """`closed_rows` are those of the nodes that ordinary pods cannot use."""
        self._cluster, self._closed_rows = cluster, closed_rows
        self._pools = cluster.lasting(NodePools, cluster.release).by_node
        self._states: dict[Pool, list[tuple[DeviceId, bool]]] = {}
        counts, _, _ = self.of(range(len(cluster.nodes)))
        self.drivers = tuple(sorted(counts, key=lambda driver: (-counts[driver], driver)))

    def of(self, rows: Iterable[int]) -> tuple[Counter[str], Counter[str], Counter[str]]:
        """By driver: all the devices of these nodes, the free ones, and the unused ones that only closed nodes reach.

        One that several of the nodes reach counts once.
        """
        nodes, seen = self._cluster.nodes, set()
        every: set[DeviceId] = set()
        free: set[DeviceId] = set()
        apart: set[DeviceId] = set()
        for row in rows:
            is_closed = row in self._closed_rows
            for pool in self._pools[nodes.nodes[row].name]:
                if (pool, is_closed) not in seen:
                    seen.add((pool, is_closed))
                    every.update(device for device, _ in self._state_of(pool))
                    (apart if is_closed else free).update(device for device, unused in self._state_of(pool) if unused)
        return _by_driver(every), _by_driver(free), _by_driver(apart - free)

    def _state_of(self, pool: Pool) -> list[tuple[DeviceId, bool]]:
        if pool not in self._states:
            self._states[pool] = [(DeviceId(*pool.id, each.name), self._is_free(pool, each)) for each in pool.devices]
        return self._states[pool]

    def _is_free(self, pool: Pool, device: Device) -> bool:
        """Whether a request without tolerations could get it, or a share of it."""
        skipped = pool.is_incomplete and self._cluster.release.skips_incomplete_and_invalid_pools
        if skipped or pool.why_invalid or any(taint.blocks for taint in device.taints):
            return False
        holders = self._cluster.devices.holders.get(pool.id, {})
        if device.name in holders:
            room = room_left(device, holders[device.name])
            return room is not None and all(amount > 0 for amount in room)
        left = counters_left(pool, holders) if device.consumes else {}
        return all(amount <= left.get(counter, 0) for counter, amount in device.consumes)
