"""Edits that show their worth only in the whole workload: a request that all replicas can have, and fewer replicas."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.fixes.edits import Cost, Edit, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.fixes.resources import OVERCOMMITTABLE, lowered_to
from kubenear.engine.plugins.resources import RESOURCES, charge
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.model.diagnostic import counted
from kubenear.model.quantity import CPU

_MOST_HALVINGS = 5
_LEAST_SHARE = 8
"""No request is cut to less than this fraction of itself for the sake of other replicas."""


def shared_requests(replicas: Replicas, target: PatchTarget, similar_nodes: list[SimilarNodes]) -> Iterator[list[Edit]]:
    """For each resource that the pod's own pool lacks, propose the largest request with which every replica runs."""
    if replicas.before.replicas < 2 or not target.is_rolled_out:
        return
    failures = chain.from_iterable(each.failures for each in similar_nodes if not (each.foreign or each.down))
    for resource in dict.fromkeys(each.subject for each in failures if each.stage is RESOURCES):
        if resource in OVERCOMMITTABLE and (edits := _shared_request(replicas, target, resource)):
            yield edits


def _shared_request(replicas: Replicas, target: PatchTarget, resource: str) -> list[Edit] | None:
    """Bisect the amounts. The first is tried first, since it does whenever room is all that limits the replicas."""
    amounts, best = _amounts_worth_trying(replicas, resource), None
    low, high, at = 0, len(amounts), 0
    for _ in range(_MOST_HALVINGS):
        if low >= high:
            break
        edits = lowered_to(target, resource, amounts[at] if resource == CPU else 1000 * amounts[at])
        revised = target.revised(edits) if edits else None
        if revised is None:
            high = at
        elif not replicas.has_time:
            return best or edits
        elif replicas.at_once(revised).waiting:
            low = at + 1
        else:
            best, high = edits, at
        at = (low + high) // 2
    return best


def _amounts_worth_trying(replicas: Replicas, resource: str) -> list[int]:
    """The requests at which some node holds one more replica and all hold enough, in scheduler units, largest first."""
    context, pod, wanted = replicas.context, replicas.pod, replicas.before.replicas
    asked = charge(pod, resource)
    with context.cluster.trial():
        for each in replicas.pods:
            context.cluster.set_pod(each.key, None)
        weightless = replace(pod, spec=replace(pod.spec, resources=type(pod.spec.resources)()))
        failures = FilterFailures(context.engine, pod)
        free_on = {node.name: failures.free(resource, node) for node in context.cluster.nodes.nodes}
        free = [free_on[node.name] for node in FilterFailures(context.engine, weightless).feasible()]
    least = max(1, asked // _LEAST_SHARE)
    shares = [room // count for room in free for count in range(1, min(wanted, room // least) + 1)]
    shares.sort(reverse=True)
    return [each for each in dict.fromkeys(shares[wanted - 1 :]) if each < asked]


def fewer_replicas(replicas: Replicas) -> Edit | None:
    """Propose to want only the replicas that run, unless that would take down one of them or not last."""
    workload, before = replicas.workload, replicas.before
    if not (workload and workload.controller.has_scale and 0 < before.running < workload.replicas):
        return None
    if workload.autoscaler or replicas.companions or before.old_left or replicas.superseded:
        return None
    running = {pod.name for pod in (*replicas.existing, *before.placed) if pod.node}
    if not running.issuperset(workload.controller.stable_names(workload)[: before.running]):
        return None
    summary = f"lower replicas from {workload.replicas:,} to {before.running:,}"
    gives_up = f"it does without {counted(workload.replicas - before.running, 'replica')}"
    return Edit(summary, gives_up, Cost.SCALE_DOWN, setting(("spec", "replicas"), before.running), at_top=True)
