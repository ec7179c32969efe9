"""The volumes, and the free capacity, that would nearly do for a claim that finds none."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from kubenear.advice.words import agree, all_asked, amount, either
from kubenear.engine.plugins.volume_binding.matching import suits
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import counted, quoted, some
from kubenear.model.labels import Labels
from kubenear.model.pod import Pod
from kubenear.model.quantity import MEMORY
from kubenear.model.storage import NO_PROVISIONER, Claim, Volume

_MOST_SHOWN = 3
_MOST_FAULTS = 2


class _Difference(NamedTuple):
    words: str
    mended: dict[str, Any]
    """The fields of the volume, as they would have to be."""


def near_misses_of_pod(cluster: Cluster, pod: Pod) -> list[str]:
    """`near_misses` for each of the pod's claims that is not bound."""
    claims = (cluster.storage.claims.get((pod.namespace, name)) for name in pod.claims)
    return [fact for claim in claims if claim and not claim.bound for fact in near_misses(cluster, claim)]


def near_misses(cluster: Cluster, claim: Claim) -> list[str]:
    """A fact for each of the volumes that come closest to suiting an unbound claim, the closest first."""
    storage = cluster.storage
    if claim.volume and claim.volume not in storage.volumes:
        return []
    misses, taken = [], []
    for volume in [storage.volumes[claim.volume]] if claim.volume else storage.volumes.values():
        is_of_class = volume.storage_class == (claim.storage_class or "")
        if _is_in_use(cluster, volume, claim) and not claim.volume:
            taken += [volume.name] if is_of_class else []
            continue
        faults = _faults(volume, claim)
        words = either(faults, "and") or _out_of_reach(cluster, volume)
        if words and len(faults) <= (_MOST_FAULTS if is_of_class or claim.volume else 1):
            misses.append((len(faults), not is_of_class, volume.name, words))
    facts = [f"volume {name} would suit claim {claim.name}, but {words}" for *_, name, words in sorted(misses)]
    if taken and not facts and not _can_be_made(cluster, claim):
        count = len(taken)
        facts.append(
            f"{counted(count, 'volume')} of its class {agree(count, 'is', 'are')} taken: {some(sorted(taken))}"
        )
    return [*facts[:_MOST_SHOWN], *_short_capacity(cluster, claim)]


def why_unbindable(cluster: Cluster, claim: Claim) -> str | None:
    """For a claim that only a volume made by hand can serve, where none suits: the one that comes closest, if any."""
    storage = cluster.storage
    storage_class = storage.classes.get(claim.storage_class or "")
    is_by_hand = claim.volume or claim.storage_class == "" or (storage_class and not _can_be_made(cluster, claim))
    if claim.bound or not is_by_hand:
        return None
    if any(not _faults(each, claim) for each in storage.volumes.values() if claim.volume in ("", each.name)):
        return None
    return next(iter(near_misses(cluster, claim)), None)


def _is_in_use(cluster: Cluster, volume: Volume, claim: Claim) -> bool:
    if volume.claim is None or volume.released or volume.claim.names(claim):
        return False
    holder = cluster.storage.claims.get((volume.claim.namespace, volume.claim.name))
    return holder.volume == volume.name if holder else not volume.available


def _can_be_made(cluster: Cluster, claim: Claim) -> bool:
    storage_class = cluster.storage.classes.get(claim.storage_class or "")
    return storage_class is not None and storage_class.provisioner != NO_PROVISIONER


def _faults(volume: Volume, claim: Claim) -> list[str]:
    """Those of the volume's differences from the claim with which the engine still rejects it, the others mended."""
    differences = list(_differences(volume, claim))
    faults = []
    for kept in differences:
        others = {field: value for each in differences if each is not kept for field, value in each.mended.items()}
        tried = replace(volume, **others)
        if tried.storage_class != (claim.storage_class or "") or not suits(tried, claim):
            faults.append(kept.words)
    return faults


def _differences(volume: Volume, claim: Claim) -> Iterator[_Difference]:
    if volume.claim and not volume.claim.names(claim):
        yield _Difference(_whose(volume, claim), {"claim": None, "available": True})
    elif not (volume.claim or volume.available):
        yield _Difference("it is not Available", {"available": True})
    if volume.deleting:
        yield _Difference("it is being deleted", {"deleting": False})
    has, asked = amount(MEMORY, volume.size_bytes), amount(MEMORY, claim.size_bytes)
    yield _Difference(f"it has {has} of the {asked} asked for", {"size_bytes": claim.size_bytes})
    lacking = either(sorted(claim.access_modes - volume.access_modes), "and")
    yield _Difference(f"it lacks the access mode {lacking}", {"access_modes": claim.access_modes})
    for field, title in (
        ("storage_class", "storageClassName"),
        ("volume_mode", "volumeMode"),
        ("attributes_class", "volumeAttributesClassName"),
    ):
        own, wanted = getattr(volume, field), getattr(claim, field) or ""
        yield _Difference(f"its {title} is {quoted(own)} and the claim's is {quoted(wanted)}", {field: wanted})
    if claim.selector and not claim.selector.matches(volume.labels):
        matching = {each.key: each.values[0] if each.values else "" for each in claim.selector.requirements}
        labels = Labels(
            {each.key: matching[each.key] for each in claim.selector.requirements if not each.accepts(None)}
        )
        yield _Difference(f"its labels do not match the claim's selector {claim.selector}", {"labels": labels})


def _whose(volume: Volume, claim: Claim) -> str:
    reference = volume.claim
    assert reference is not None
    name = reference.name if reference.namespace == claim.namespace else f"{reference.namespace}/{reference.name}"
    holder = f"an earlier claim {name}" if name == claim.name else f"claim {name}"
    return (
        f"it is Released, and its claimRef still names {holder}" if volume.released else f"its claimRef names {holder}"
    )


def _out_of_reach(cluster: Cluster, volume: Volume) -> str:
    """For a volume that suits the claim, where the pod would have to run. Empty if that is anywhere."""
    if volume.affinity is None:
        return ""
    nodes = [cluster.nodes.names[row] for row in cluster.nodes.rows_matching(volume.affinity)]
    if nodes:
        return f"it can be reached only from {some(nodes)}"
    return f"it needs {either([all_asked(term.labels) for term in volume.affinity])}, which no node has"


def _short_capacity(cluster: Cluster, claim: Claim) -> list[str]:
    storage = cluster.storage
    storage_class = storage.classes.get(claim.storage_class or "")
    driver = storage.drivers.get(storage_class.provisioner) if storage_class else None
    if not (storage_class and storage_class.delayed and driver and driver.reports_capacity):
        return []
    own = [each for each in storage.capacities.values() if each.storage_class == storage_class.name]
    if not own:
        return [f"{driver.name} has published no CSIStorageCapacity for class {storage_class.name}"]
    roomiest = max(own, key=lambda each: each.largest_bytes or 0)
    if (roomiest.largest_bytes or 0) >= claim.size_bytes:
        return []
    largest = amount(MEMORY, roomiest.largest_bytes or 0)
    return [f"the largest volume that class {storage_class.name} can make is {largest}, at {roomiest.nodes}"]
