"""Holding the room that `--for` frees, and handing it over to the workload."""

from msgspec.structs import replace

from kubenear.advice.rebalance.holds import hold_for
from kubenear.advice.rebalance.planning import Target
from kubenear.advice.rebalance.room import Way
from kubenear.api.moving.one_move import wait_until
from kubenear.api.moving.session import TAINT_SECONDS, Session, StoppedError
from kubenear.engine.queries.group_health import place_name
from kubenear.engine.state.cluster import Cluster
from kubenear.kube.node_holds import add_toleration
from kubenear.kube.writes import node_of
from kubenear.model.diagnostic import some
from kubenear.results.rebalance import Room


async def check_right_to_hand_over(session: Session, target: Target) -> None:
    """Raises ClusterError if the API server would not let the workload's pods into the room."""
    await add_toleration(session.client, target.pods[0], hold_for(target.name), dry_run=True)


async def hold_for_first_move(session: Session, target: Target, way: Way) -> bool:
    """Close the nodes that the replacement must not take, and open its own. True if any node has changed.

    A node that is held already stays so, or a scheduler that wavers between two nodes would have this go on for ever.
    """
    _, destination = way.moves[0]
    held = (way.held_during(0) | session.held) - {destination}
    if not await session.hold(held, hold_for(target.name)):
        return False
    session.say(f"Holding {some(sorted(held))} for {target.name}.")
    await session.pause(TAINT_SECONDS)
    return True


async def hand_over(session: Session, target: Target, room: Room, cluster: Cluster, timeout: float) -> Room:
    """Let the workload's pods into the room, which stays closed to all others until they are bound."""
    if session.held:
        await session.hold(session.held | set(room.nodes), hold_for(target.name))
        for pod in target.pods:
            await add_toleration(session.client, pod, hold_for(target.name))
    session.say(f"Waiting for {target.name} to be bound.")
    nodes: dict[str, str] = {}

    async def is_bound() -> bool:
        for pod in (each for each in target.pods if each.key not in nodes):
            node = await node_of(session.client, pod)
            if node is None:
                raise StoppedError(f"{pod.key} has been deleted.")
            if not node:
                return False
            nodes[pod.key] = node
        return True

    if not await wait_until(session, timeout, is_bound):
        raise StoppedError(f"{target.name} has room, but its scheduler has not bound it in {timeout:g} s.")
    names = tuple(sorted(set(nodes.values())))
    known = [name for name in names if name in cluster.nodes.rows]
    return replace(room, nodes=names, place=place_name(cluster, target.pods, known))
