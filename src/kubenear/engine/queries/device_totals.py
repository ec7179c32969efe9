"""How many devices of each driver the nodes reach, and how many of those are free."""

from collections import Counter
from collections.abc import Iterable

from kubenear.engine.plugins.dynamic_resources.offers import counters_left, room_left
from kubenear.engine.plugins.dynamic_resources.pools import NodePools, Pool
from kubenear.engine.state.cluster import Cluster
from kubenear.model.devices import Device, DeviceId


class DeviceTotals:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pools = cluster.lasting(NodePools, cluster.release).by_node
        self._states: dict[Pool, list[tuple[DeviceId, bool]]] = {}
        counts, _ = self.of(range(len(cluster.nodes)))
        self.drivers = tuple(sorted(counts, key=lambda driver: (-counts[driver], driver)))

    def of(self, rows: Iterable[int]) -> tuple[Counter[str], Counter[str]]:
        """By driver, all the devices of these nodes and the free ones. One that several of them reach counts once."""
        nodes, seen = self._cluster.nodes, set()
        every: set[DeviceId] = set()
        free: set[DeviceId] = set()
        for row in rows:
            node = nodes.nodes[row]
            for pool in self._pools[node.name]:
                if (pool, node.cordoned) not in seen:
                    seen.add((pool, node.cordoned))
                    every.update(device for device, _ in self._state_of(pool))
                    free.update(device for device, is_free in self._state_of(pool) if is_free and not node.cordoned)
        return Counter(each.driver for each in every), Counter(each.driver for each in free)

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
