"""A plan, with what comes after the scheduler: the pods that would not start, and those that a node would come for."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from kubenear.advice.starting.checks import obstacles
from kubenear.advice.starting.node_name import admit_in_turn
from kubenear.advice.starting.obstacle import Obstacle
from kubenear.advice.starting.platform import platform_needs, platform_of
from kubenear.advice.starting.provisioners import not_installed, unanswered
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.inventory import Inventory
from kubenear.model.pod import Pod
from kubenear.results.placement import Plan, Progress, StartProblem


def plan_to_start(engine: Engine, inventory: Inventory, progress: Progress | None) -> Plan:
    """`make_plan`, with `will_not_start` and `awaiting_nodes`. A pod that its kubelet refuses holds no room."""
    cluster = engine.cluster
    refused = admit_in_turn(engine, inventory.self_bound)
    # This comes first, since the plan itself hands claims to their provisioners.
    stalled = {
        pod.key: found
        for pod in inventory.pods
        if pod.spec.volumes and pod.pending
        if (found := unanswered(cluster.storage, pod) or not_installed(cluster.storage, pod))
    }
    plan = make_plan(engine, inventory.pods, progress)
    problems = [_problem(pod, refused[pod.key]) for pod in inventory.self_bound if pod.key in refused]
    keys = [*(pod.key for pod in inventory.self_bound), *(each.pod for each in plan.pods if each.node)]
    placed = [cluster.pods.by_key[key] for key in keys if key in cluster.pods.by_key and key not in refused]
    plan = replace(plan, will_not_start=(*problems, *_problems(cluster, placed, stalled)))
    if not cluster.node_sources:
        return plan
    from kubenear.advice.new_nodes.awaited import awaited_nodes  # Most plans start sooner without it.

    pending = {pod.key: pod for pod in inventory.pods if pod.pending}
    left = [pending[each.pod] for each in plan.pods if not (each.node or each.preemption)]
    return replace(plan, awaiting_nodes=tuple(awaited_nodes(engine, left).values()))


def _problems(cluster: Cluster, placed: list[Pod], stalled: dict[str, Obstacle]) -> Iterator[StartProblem]:
    nodes = (node for node in cluster.nodes.nodes if any(platform_of(node.labels)))
    platforms = {node.name: (platform_of(node.labels), node.taints) for node in nodes}
    sound: set[Hashable] = {None}
    for pod in placed:
        key = (platform_needs(pod), platforms[pod.node]) if pod.node in platforms else None
        if key in sound and pod.spec.volumes is None:
            continue
        found = [each for each in obstacles(cluster, pod, pod.node) if not each.is_guess]
        if obstacle := stalled.get(pod.key) or next(iter(found), None):
            yield _problem(pod, obstacle)
        elif pod.spec.volumes is None:
            sound.add(key)


def _problem(pod: Pod, obstacle: Obstacle) -> StartProblem:
    return StartProblem(pod.key, pod.node, obstacle.kind, obstacle.summary, obstacle.fix, obstacle.certain)
