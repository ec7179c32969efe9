"""What the PersistentVolume controller does with a new claim by itself, before any pod of it is scheduled."""

from collections.abc import Collection

from msgspec.structs import replace

from kubenear.engine.plugins.volume_binding.matching import suits
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.storage import Storage
from kubenear.model.inventory import ClusterObject
from kubenear.model.storage import Claim, ClaimRef, StorageClass, Volume


def with_claims_bound(objects: list[ClusterObject], added_volumes: Collection[str] = ()) -> list[ClusterObject]:
    """The objects once each new claim, in their order, has taken the volume that the controller would give it.

    A claim with a uid is not new: the controller has had its turn, and only one of `added_volumes` can change that.
    A claim that must be provisioned stays as it is.
    """
    claims = [each for each in objects if isinstance(each, Claim) and not each.bound]
    claims = [each for each in claims if added_volumes or not each.uid]
    volumes = [each for each in objects if isinstance(each, Volume)]
    if not (claims and volumes):
        return objects
    storage = Storage()
    for each in objects:
        if isinstance(each, Volume | StorageClass):
            storage.change(each, present=True)
    # A dump may say which volume a claim has without saying so on the volume.
    for each in objects:
        if isinstance(each, Claim) and each.bound and (volume := storage.volumes.get(each.volume)):
            storage.change(_bound(each, volume)[1], present=True)
    changed: dict[int, ClusterObject] = {}
    for claim in sorted(claims, key=lambda each: not each.volume):
        volume = _volume_for(claim, storage)
        if volume and (not claim.uid or volume.name in added_volumes):
            changed[id(claim)], changed[id(volume)] = _bound(claim, volume)
            storage.change(_bound(claim, volume)[1], present=True)
    return [changed.get(id(each), each) for each in objects]


def add_claim(cluster: Cluster, claim: Claim) -> None:
    """Add a new claim to the cluster, bound if the controller would bind it at once."""
    volume = _volume_for(claim, cluster.storage)
    for each in _bound(claim, volume) if volume else (claim,):
        cluster.change(each)


def _bound(claim: Claim, volume: Volume) -> tuple[Claim, Volume]:
    reference = ClaimRef(claim.namespace, claim.name, claim.uid)
    return replace(claim, volume=volume.name, bind_completed=True), replace(volume, claim=reference, available=False)


def _volume_for(claim: Claim, storage: Storage) -> Volume | None:
    if claim.deleting:
        return None
    if claim.volume:
        return _named_volume(claim, storage)
    names = storage.volumes_by_claim.get((claim.namespace, claim.name), ())
    candidates = [storage.volumes[name] for name in names if _would_do(storage.volumes[name], claim)]
    if not candidates and not storage.is_delayed(claim):
        free = storage.free_volumes[claim.storage_class or ""].by_affinity.values()
        candidates = [each for volumes in free for each in volumes if _would_do(each, claim)]
    # The controller tries the volumes with the fewest access modes first, and takes the smallest of those.
    return min(candidates, key=lambda each: (len(each.access_modes), each.size_bytes, each.name), default=None)


def _would_do(volume: Volume, claim: Claim) -> bool:
    return claim.access_modes <= volume.access_modes and suits(volume, claim)


def _named_volume(claim: Claim, storage: Storage) -> Volume | None:
    """The claim's selector does not count when it names its volume, and nothing does if the volume names it back."""
    volume = storage.volumes.get(claim.volume)
    if volume is None:
        return None
    if volume.claim:
        return volume if volume.claim.names(claim) else None
    is_of_class = volume.storage_class == (claim.storage_class or "")
    return volume if is_of_class and suits(volume, replace(claim, selector=None)) else None
