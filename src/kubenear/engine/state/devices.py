"""The cluster's devices, its claims on them, and which devices those claims hold."""

from collections.abc import Hashable

from msgspec.structs import replace

from kubenear.engine.state.indexes import Postings, swap
from kubenear.engine.state.journal import Journal
from kubenear.model.devices import (
    IMPLICIT_RESOURCE_PREFIX,
    MOST_USERS_OF_A_CLAIM,
    AllocatedDevice,
    ClaimUser,
    DeviceClass,
    DeviceObject,
    DeviceTaintRule,
    PoolId,
    Reach,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from kubenear.model.pod import Pod
from kubenear.model.resources import demand_of

Holders = list[tuple[str, AllocatedDevice]]
"""The allocations of one device, each after the key of its claim. Those for admin access are not among them."""
SliceChange = tuple[ResourceSlice | None, ResourceSlice | None]
"""A slice before and after. With neither, a DeviceTaintRule has changed."""


def is_pod(user: ClaimUser | None, pod: Pod) -> bool:
    """Whether a claim's user or owner is this pod. Objects from files may have no uid."""
    if user is None or user.resource != "pods" or user.name != pod.name:
        return False
    return not (user.uid and pod.uid) or user.uid == pod.uid


class Devices:
    def __init__(self) -> None:
        self.slices: dict[str, ResourceSlice] = {}
        self.classes: dict[str, DeviceClass] = {}
        self.taint_rules: dict[str, DeviceTaintRule] = {}
        self.claims: dict[tuple[str, str], ResourceClaim] = {}
        self.templates: dict[tuple[str, str], ResourceClaimTemplate] = {}
        self.slices_by_pool: Postings[PoolId, str] = Postings()
        self.holders: dict[PoolId, dict[str, Holders]] = {}
        """By pool and device. No inner value is empty."""
        self.slice_journal: Journal[SliceChange] = Journal()
        self.use_journal: Journal[PoolId] = Journal()
        """The pools in which a device has been allocated or freed."""
        self.version = 0
        """Counts every change."""
        self._claims_by_pod: Postings[tuple[str, str], str] = Postings()
        """By a pod's namespace and name, the names of the claims that it owns or is a user of."""
        self._classes_by_resource: dict[str, DeviceClass] = {}

    def change(self, item: DeviceObject, present: bool) -> DeviceObject | None:
        """Store or remove an object, and return the one that had its name."""
        old, new = self._swap(item, present), item if present else None
        if old == new:
            return old
        self.version += 1
        for each, sign in ((old, -1), (new, 1)):
            if isinstance(each, ResourceClaim):
                self._index_claim(each, sign)
            elif isinstance(each, ResourceSlice):
                self.slices_by_pool.file([each.pool], each.name, sign)
        if isinstance(old, ResourceSlice | None) and isinstance(new, ResourceSlice | None):
            self.slice_journal.record((old, new))
        elif isinstance(item, DeviceTaintRule):
            self.slice_journal.record((None, None))
        elif isinstance(item, DeviceClass):
            self._index_classes()
        return old

    def may_help(self, item: DeviceObject, present: bool) -> bool:
        """Whether this change, which has not been made yet, could let a pod in that did not fit.

        Most changes to a claim cannot: an allocation only narrows the choices that there were before it.
        """
        old = self.claims.get((item.namespace, item.name)) if isinstance(item, ResourceClaim) else None
        if old is None or not isinstance(item, ResourceClaim):
            return True
        if not present:
            return old.allocation is not None
        if old.allocation and (item.allocation is None or item.allocation.devices != old.allocation.devices):
            return True
        is_another = (old.uid, old.spec, old.owner) != (item.uid, item.spec, item.owner)
        return is_another or len(item.users) < MOST_USERS_OF_A_CLAIM <= len(old.users)

    def _swap(self, item: DeviceObject, present: bool) -> DeviceObject | None:
        match item:
            case ResourceClaim():
                return swap(self.claims, (item.namespace, item.name), item, present)
            case ResourceSlice():
                return swap(self.slices, item.name, item, present)
            case DeviceClass():
                return swap(self.classes, item.name, item, present)
            case DeviceTaintRule():
                return swap(self.taint_rules, item.name, item, present)
            case ResourceClaimTemplate():
                return swap(self.templates, (item.namespace, item.name), item, present)

    def _index_claim(self, claim: ResourceClaim, sign: int) -> None:
        pods = [(claim.namespace, each.name) for each in (*claim.users, claim.owner) if each is not None]
        self._claims_by_pod.file(pods, claim.name, sign)
        if claim.allocation is None:
            return
        for allocated in claim.allocation.devices:
            if allocated.admin_access:
                continue
            pool, name = allocated.device.pool_id, allocated.device.device
            holders = self.holders.setdefault(pool, {}).setdefault(name, [])
            if sign > 0:
                holders.append((claim.key, allocated))
            else:
                holders.remove((claim.key, allocated))
            if not holders:
                del self.holders[pool][name]
            if not self.holders[pool]:
                del self.holders[pool]
        for pool in {each.device.pool_id for each in claim.allocation.devices}:
            self.use_journal.record(pool)

    def _index_classes(self) -> None:
        """Of several classes with one extended resource the newest counts, and then the first by name."""
        self._classes_by_resource = {}
        for each in sorted(self.classes.values(), key=lambda each: (-each.created, each.name)):
            self._classes_by_resource[IMPLICIT_RESOURCE_PREFIX + each.name] = each
            if each.extended_resource:
                self._classes_by_resource.setdefault(each.extended_resource, each)

    def class_for(self, resource: str) -> DeviceClass | None:
        """The class whose devices stand in for an extended resource, on the nodes that have none of it."""
        return self._classes_by_resource.get(resource)

    def backed_resources(self, pod: Pod) -> tuple[str, ...]:
        """The resources that the pod requests and that a class answers to."""
        if not self._classes_by_resource:
            return ()
        return tuple([name for name, _ in demand_of(pod.spec.resources).requests if name in self._classes_by_resource])

    def cycle_key(self, pod: Pod) -> Hashable:
        """What the pod's cycle depends on besides its signature. None if it takes no device."""
        if pod.spec.device_claims or self.backed_resources(pod):
            return self.version, pod.name, pod.uid
        return None

    def claims_of(self, pod: Pod) -> list[ResourceClaim]:
        """The claims that the pod owns or is a user of, by name."""
        names = sorted(self._claims_by_pod.get((pod.namespace, pod.name), ()))
        claims = [self.claims[pod.namespace, name] for name in names]
        return [each for each in claims if any(is_pod(user, pod) for user in (*each.users, each.owner))]

    def released_by(self, pod: Pod) -> list[ResourceClaim]:
        """A departed pod's claims as the resourceclaim controller leaves them: free, if it was the last user."""
        released = []
        for claim in self.claims_of(pod):
            others = tuple([user for user in claim.users if not is_pod(user, pod)])
            released.append(replace(claim, users=others, allocation=claim.allocation if others else None))
        return released

    def passed_on(self, pod: Pod, name: str) -> list[ResourceClaim]:
        """The pod's claims as they would be if it had this other name. A forecast frees a pod's name in this way."""
        renamed = ClaimUser("pods", name, pod.uid)
        return [
            replace(
                claim,
                users=tuple([renamed if is_pod(user, pod) else user for user in claim.users]),
                owner=renamed if is_pod(claim.owner, pod) else claim.owner,
            )
            for claim in self.claims_of(pod)
        ]

    def slices_for_copy(self, model: str, name: str) -> list[ResourceSlice]:
        """The slices that drivers would publish for a new node like the model: its own, in pools of the new name."""
        return [
            replace(
                each,
                name=f"{each.name}+{name}",
                pool=PoolId(each.pool.driver, f"{each.pool.pool}+{name}"),
                reach=Reach(name),
                devices=tuple([replace(device, taints=()) for device in each.devices]),
            )
            for each in self.slices.values()
            if each.reach == Reach(model)
        ]
