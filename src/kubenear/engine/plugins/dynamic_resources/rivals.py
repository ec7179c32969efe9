"""Looking for another claim that holds what a claim has been given. The API server lets two claims have one device."""

from kubenear.engine.plugins.dynamic_resources.offers import counters_left, room_left
from kubenear.engine.plugins.dynamic_resources.pools import NodePools
from kubenear.engine.plugins.dynamic_resources.reservations import ClaimReservation
from kubenear.engine.state.cluster import Cluster


def rival_allocation(cluster: Cluster, reservation: ClaimReservation) -> str | None:
    """What is wrong if, with the reservation's own, the claims now hold more of a device or a counter than there is."""
    own = reservation.claim.key
    pools = {pool.id: pool for pool in cluster.lasting(NodePools, cluster.release).by_node.get(reservation.node, ())}
    for allocated in reservation.allocation.devices:
        if allocated.admin_access:
            continue
        pool_id, name = allocated.device.pool_id, allocated.device.device
        in_pool = cluster.devices.holders.get(pool_id, {})
        others = sorted({key for key, _ in in_pool.get(name, ())} - {own})
        pool = pools.get(pool_id)
        device = next((each for each in pool.devices if each.name == name), None) if pool else None
        if others:
            room = room_left(device, in_pool[name]) if device else None
            if room is None or min(room, default=0) < 0:
                return f"device {allocated.device} has also been given to claim {others[0]}"
        if pool and device and device.consumes:
            left = counters_left(pool, in_pool)
            for counter, _ in device.consumes:
                if left.get(counter, 0) < 0:
                    return f"other claims have taken the {counter.name} that device {allocated.device} needs"
    return None
