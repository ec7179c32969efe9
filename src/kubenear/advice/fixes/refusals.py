"""Fixes for a pod that the API server would not create: a larger quota, or amounts that its namespace allows."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.advice.fixes.context import EditOptions
from kubenear.advice.fixes.edits import Cost, Edit, apply, removing, setting
from kubenear.advice.fixes.patch_target import ListItem, PatchTarget
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.fixes.resources import lowered_to
from kubenear.manifests.quota_usage import usage_of_pod
from kubenear.model.identity import Identity
from kubenear.model.quantity import CPU, LARGEST, MEMORY
from kubenear.model.quotas import RESOURCE_QUOTA, Bounds, ResourceQuota, quantity_text
from kubenear.model.resources import Container


def _needed(replicas: Replicas) -> list[tuple[ResourceQuota, dict[str, int]]]:
    """Each quota that is too small, with what its short items would have to be.

    That is the most that is in use while the workload, and its rivals for the quota, get all their pods.
    """
    ledger = replicas.context.sources.quotas
    quotas = ledger.by_namespace.get(replicas.pod.namespace, [])
    lifted = [replace(each, hard=dict.fromkeys(each.hard, 1000 * LARGEST)) for each in quotas]
    with ledger.imagining(lifted), ledger.recording_peaks() as peaks:
        replicas.with_same_template()
    found = []
    for quota in quotas:
        most = {name: peaks[quota.namespace, quota.name, name] for name in quota.hard}
        if short := {name: millis for name, millis in most.items() if millis > quota.hard[name]}:
            found.append((quota, short))
    return found


def quota_offers(replicas: Replicas) -> Iterator[Offer]:
    """Offer to raise the quotas by what all the refused replicas need. There is a patch if one quota is short."""
    refusal = replicas.pod.spec.refusal
    needed = _needed(replicas) if refusal and refusal.is_shortage else []
    if not needed:
        return
    edits = []
    for quota, short in needed:
        for name, millis in short.items():
            old, new = quantity_text(name, quota.hard[name]), quantity_text(name, millis)
            which = f"raise {name} in ResourceQuota {quota.name}" if name == next(iter(short)) else name
            summary = f"{which} from {old} to {new}"
            gives_up = f"namespace {quota.namespace} may take more of the cluster"
            edits.append(Edit(summary, gives_up, Cost.ADD_ROOM / len(short), setting(("spec", "hard", name), new)))
    identity = Identity(RESOURCE_QUOTA, needed[0][0].namespace, needed[0][0].name)
    written = replicas.context.sources.written(identity) if len(needed) == 1 else None
    patched = apply(written, edits) if written else None
    raised = tuple(replace(quota, hard=quota.hard | short) for quota, short in needed)
    yield Offer(identity, edits, patched.patch if patched else [], "", quotas=raised)


def within_quota(replicas: Replicas, target: PatchTarget) -> EditOptions:
    """Propose the requests of cpu and memory with which all the replicas fit in the quotas."""
    refusal = replicas.pod.spec.refusal
    if not (refusal and refusal.is_shortage):
        return
    usage, most = usage_of_pod(replicas.pod.spec.resources), dict[str, int]()
    for quota, short in _needed(replicas):
        for name, millis in short.items():
            resource = name.removeprefix("requests.")
            if resource not in (CPU, MEMORY):
                return
            cut = -((quota.hard[name] - millis) // len(replicas.pods))
            most[resource] = min(most.get(resource, usage[name]), usage[name] - cut)
    if all(each > 0 for each in most.values()):
        yield [edit for resource, millis in most.items() for edit in lowered_to(target, resource, millis)]


def admissible(target: PatchTarget) -> EditOptions:
    """Propose edits after which the pod's LimitRanges and its namespace's node selector allow it."""
    refusal = target.pod.spec.refusal
    if refusal and refusal.kind == "namespace-selector":
        key = refusal.field[-1]
        gives_up = f"it runs on the nodes of namespace {target.pod.namespace}"
        yield [Edit(f"drop {key} from the nodeSelector", gives_up, Cost.ADJUST, removing(("spec", *refusal.field)))]
    elif refusal and refusal.kind == "limit-range":
        ranges = target.advice.sources.admission.ranges.get(target.pod.namespace, ())
        bounds = [each for limit_range in ranges for each in limit_range.bounds if each.type == "Container"]
        containers = list(zip(target.containers(), target.before.spec.resources.containers, strict=True))
        for keeps_request in (True, False):
            yield [edit for each in containers for edit in _into_bounds(target, *each, bounds, keeps_request)]


def _into_bounds(
    target: PatchTarget, item: ListItem, container: Container, bounds: list[Bounds], keeps_request: bool
) -> Iterator[Edit]:
    """Where a request and a limit do not go together, the limit gives way if `keeps_request`."""
    requests, limits = dict(container.requests), dict(container.limits)
    whose = "its" if len(target.containers()) == 1 else f"{item.raw.get('name')}'s"
    for name in sorted(requests):
        least = max((each.least.get(name, 0) for each in bounds), default=0)
        most = min((each.most[name] for each in bounds if name in each.most), default=1000 * LARGEST)
        ratio = min((each.ratio[name] for each in bounds if name in each.ratio), default=None)
        request = min(max(requests[name], least), most)
        limit = min(max(limits.get(name, request), least), most)
        if request > limit:
            request = limit = request if keeps_request else limit
        if ratio and 1000 * limit > ratio * request:
            request, limit = (request, request * ratio // 1000) if keeps_request else (-(-1000 * limit // ratio), limit)
        for word, old, new in (("request", requests[name], request), ("limit", limits.get(name, limit), limit)):
            if new != old:
                before, after = quantity_text(name, old), quantity_text(name, new)
                summary = f"{'raise' if new > old else 'lower'} {whose} {name} {word} from {before} to {after}"
                changes = setting((*item.path, "resources", f"{word}s", name), after)
                gives_up, cost = (f"it has less {name}", Cost.ADJUST) if new < old else ("", Cost.CORRECT)
                yield Edit(summary, gives_up, cost, changes)
