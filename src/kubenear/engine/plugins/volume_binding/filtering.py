"""The nodes that can reach a pod's bound volumes, and on which its waiting claims can get one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import Affinity, Capacity, Shared
from kubenear.engine.framework.reservation import Reservation
from kubenear.engine.framework.view import View
from kubenear.engine.plugins.volume_binding.reservations import Provisioning, StaticBinding
from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import some
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.quantity import MEMORY, show
from kubenear.model.storage import NO_PROVISIONER, Claim, Volume

VOLUMES = Stage("volumes", "volumes", StageRole.PINS, rank=1, field=("spec", "volumes"))

_UNMATCHED = -1
_BOUND = "bound claims"
_UNREACHABLE = "node(s) didn't match PersistentVolume's node affinity"
_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
_NO_SPACE = "node(s) did not have enough free storage"
_VANISHED = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
_MESSAGES = _UNREACHABLE, _NO_VOLUME, _NO_SPACE, _VANISHED


def _claims_or_rejection(pod: Pod, cluster: Cluster) -> tuple[Claim, ...] | PreFilterRejection:
    assert pod.spec.volumes is not None
    claims = []
    for mount, name in zip(pod.spec.volumes.mounts, pod.claims, strict=True):
        claim, named = cluster.storage.claims.get((pod.namespace, name)), f'persistentvolumeclaim "{name}"'
        if claim is None:
            waiting = f"waiting for ephemeral volume controller to create the {named}"
            message = waiting if mount.template else f"{named} not found"
            return PreFilterRejection(RejectionCode.CLAIM_MISSING, message, subject=name)
        if why := _why_unusable(claim, pod, is_ephemeral=mount.template is not None):
            return PreFilterRejection(RejectionCode.CLAIM_UNUSABLE, why, subject=name)
        claims.append(claim)
    if unbound := [each.name for each in claims if not (each.bound or cluster.storage.is_delayed(each))]:
        message = "pod has unbound immediate PersistentVolumeClaims"
        detail = f"{some(unbound)}: not bound yet, and of no WaitForFirstConsumer class"
        return PreFilterRejection(RejectionCode.CLAIM_UNBOUND, message, detail, unbound[0])
    return tuple(claims)


def _why_unusable(claim: Claim, pod: Pod, is_ephemeral: bool) -> str | None:
    if claim.lost:
        return f'persistentvolumeclaim "{claim.name}" bound to non-existent persistentvolume "{claim.volume}"'
    if claim.deleting:
        return f'persistentvolumeclaim "{claim.name}" is being deleted'
    if is_ephemeral and claim.owner_pod != pod.name:
        return f"PVC {pod.namespace}/{claim.name} was not created for pod {pod.key} (pod is not owner)"
    return None


class _ClaimFailure(Struct, frozen=True):
    claim: Claim
    nodes: Mask
    detail: str


class VolumeBindingFilter(Filter):
    static = True
    reports_all = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (pod.spec.volumes and pod.spec.volumes.mounts):
            return None
        return _claims_or_rejection(pod, cluster), cluster.storage.version

    def __init__(self, cluster: Cluster, claims: tuple[Claim, ...] | PreFilterRejection, version: int) -> None:
        super().__init__(cluster)
        self._storage = cluster.storage
        self._failures: dict[str, list[_ClaimFailure]] = {message: [] for message in _MESSAGES}
        self._volumes: list[Volume] = []
        self._choices: list[tuple[Claim, Rows]] = []
        """For each waiting claim, the index in `_volumes` of the one that it takes on each node, or _UNMATCHED."""
        if isinstance(claims, PreFilterRejection):
            self.rejection = claims
            return
        self._reach([claim for claim in claims if claim.bound])
        self._bind([claim for claim in claims if not claim.bound])

    def reserve(self, row: int) -> list[Reservation]:
        node = self.nodes.names[row]
        return [
            Provisioning(claim, node)
            if choice[row] == _UNMATCHED
            else StaticBinding(self._volumes[choice[row]], claim, node)
            for claim, choice in self._choices
        ]

    def unreachable_claim(self, check: Check, row: int) -> Claim | None:
        """If the node fails this check because it cannot reach the volume of a bound claim, that claim."""
        if check.subject != _BOUND:
            return None
        return next((each.claim for each in self._failures[_UNREACHABLE] if each.nodes[row]), None)

    def replica_limits(self) -> None:
        return None

    def tests(self, view: View) -> list[Values]:
        nowhere = self.nodes.constant(False)
        return [
            ~view.pick(np.logical_or.reduce([nowhere, *(each.nodes for each in failures)]))
            for failures in self._failures.values()
        ]

    def capacities(self, shared: Shared, view: View) -> Iterator[Capacity]:
        """Where no volume can be made, claims compete for those of their class, and for those that suit them."""
        wanted: Counter[tuple[str, Claim | None]] = Counter()
        for claim in dict.fromkeys(claim for claim, _ in self._choices):
            name = claim.storage_class or ""
            reserved = any(each.claim and each.claim.names(claim) for each in self._volumes)
            if self._storage.classes[name].provisioner == NO_PROVISIONER and not (reserved or claim.name in shared):
                wanted.update([(name, None), (name, replace(claim, name="", uid="", owner_pod=""))])
        for key, count in wanted.items():
            yield Capacity((self.name, key), count, partial(self._stock, *key))

    def _stock(self, storage_class: str, shape: Claim | None) -> tuple[Rows, Ints]:
        """Nodes that reach one volume lie in one domain."""
        volumes = self._storage.volumes_by_class.get(storage_class, {}).values()
        free = Counter(each.affinity for each in volumes if not each.claim and (shape is None or _suits(each, shape)))
        cells, stock = np.arange(len(self.nodes)), np.zeros(len(self.nodes) + 1, dtype=np.int64)
        for affinity, count in free.items():
            joined = np.unique(cells.take(self.nodes.rows_matching(affinity)))
            if len(joined):
                stock[joined[0]] = stock.take(joined).sum() + count
            if len(joined) > 1:
                cells[np.isin(cells, joined)] = joined[0]
        return cells, stock

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[Affinity]:
        """A volume that is still to be made is made for one node, and only that node is known to reach it."""
        count = len(self.nodes)
        for claim, choice in self._choices:
            if claim.name in shared and not claim.selected_node and (choice == _UNMATCHED).all():
                users = frozenset(role for role, pod in enumerate(roles) if claim.name in pod.claims)
                yield Affinity(
                    claim, ((np.arange(count), np.zeros(count + 1, dtype=np.bool_)),), users, none_placed=True
                )

    def checks(self) -> list[Check]:
        return [
            Check(VOLUMES, message, partial(self._detail, message), subject=_BOUND if message == _UNREACHABLE else "")
            for message in self._failures
        ]

    def _detail(self, message: str, row: int) -> str:
        return "; ".join(each.detail for each in self._failures[message] if each.nodes[row])

    def _fail(self, claim: Claim, left: Mask, failing: Mask, message: str, detail: str) -> None:
        """Record the failing nodes among `left`, and take them out of it: only a node's first failure counts."""
        self._failures[message].append(_ClaimFailure(claim, left & failing, detail))
        left &= ~failing

    def _near(self, terms: tuple[NodeTerm, ...] | None) -> Mask:
        return self.nodes.constant(True) if terms is None else self.nodes.matching(terms)

    def _reach(self, claims: list[Claim]) -> None:
        left = self.nodes.constant(True)
        for claim in claims:
            if (volume := self._storage.volumes.get(claim.volume)) is None:
                self._fail(claim, left, left.copy(), _VANISHED, f"{claim.name} is bound to {claim.volume}")
            elif volume.affinity is not None:
                needs = " or ".join(", ".join(map(str, term.labels)) for term in volume.affinity)
                self._fail(
                    claim, left, ~self._near(volume.affinity), _UNREACHABLE, f"volume {volume.name} needs {needs}"
                )

    def _bind(self, claims: list[Claim]) -> None:
        left = self.nodes.constant(True)
        for claim in claims:
            if claim.selected_node:
                detail = f"{claim.name} is being provisioned for {claim.selected_node}"
                self._fail(claim, left, ~self.nodes.named([claim.selected_node]), _NO_VOLUME, detail)
                self._choices.append((claim, np.full(len(self.nodes), _UNMATCHED, dtype=np.intp)))
        for claim in sorted((each for each in claims if not each.selected_node), key=lambda each: each.size_bytes):
            self._choices.append((claim, self._match(claim)))
        for claim, choice in self._choices:
            self._provision(claim, left, choice == _UNMATCHED)

    def _match(self, claim: Claim) -> Rows:
        """On each node, the smallest volume that suits the claim and that no earlier claim takes there."""
        volumes = self._storage.volumes_by_class.get(claim.storage_class or "", {}).values()
        suitable = sorted((each for each in volumes if _suits(each, claim)), key=lambda v: (v.size_bytes, v.name))
        # A volume reserved for the claim decides alone.
        suitable = [each for each in suitable if each.claim][:1] or suitable
        choice = np.full(len(self.nodes), _UNMATCHED, dtype=np.intp)
        numbers = {volume.name: number for number, volume in enumerate(self._volumes)}
        tried: dict[tuple[NodeTerm, ...] | None, int] = {}
        for volume in suitable:
            # Of the volumes that the same nodes reach, earlier claims can have taken only so many.
            tried[volume.affinity] = tried.get(volume.affinity, 0) + 1
            if tried[volume.affinity] > len(self._choices) + 1:
                continue
            if (number := numbers.get(volume.name)) is None:
                number = len(self._volumes)
                self._volumes.append(volume)
            rows = self.nodes.rows_matching(volume.affinity)
            free = choice.take(rows) == _UNMATCHED
            for _, earlier in self._choices:
                free &= earlier.take(rows) != number
            choice[rows[free]] = number
        return choice

    def _provision(self, claim: Claim, left: Mask, needed: Mask) -> None:
        storage_class = self._storage.classes[claim.storage_class or ""]
        size = show(MEMORY, claim.size_bytes)
        none_free = f"no free volume there suits {claim.name} ({size}), and class {storage_class.name}"
        if storage_class.provisioner == NO_PROVISIONER:
            self._fail(claim, left, needed, _NO_VOLUME, f"{none_free} makes none")
            return
        self._fail(
            claim, left, needed & ~self._near(storage_class.topologies), _NO_VOLUME, f"{none_free} does not allow it"
        )
        driver = self._storage.drivers.get(storage_class.provisioner)
        if driver and driver.reports_capacity:
            short = needed.copy()
            for capacity in self._storage.capacities.values():
                large = capacity.largest_bytes is not None and capacity.largest_bytes >= claim.size_bytes
                if large and capacity.nodes and capacity.storage_class == storage_class.name:
                    short[self.nodes.rows_selected(capacity.nodes)] = False
            self._fail(
                claim, left, short, _NO_SPACE, f"class {storage_class.name} has no {size} there for {claim.name}"
            )


def _suits(volume: Volume, claim: Claim) -> bool:
    if volume.claim and not volume.claim.names(claim):
        return False
    if volume.deleting or volume.size_bytes < claim.size_bytes:
        return False
    if (volume.volume_mode, volume.attributes_class) != (claim.volume_mode, claim.attributes_class):
        return False
    selected = claim.selector is None or claim.selector.matches(volume.labels)
    return volume.claim is not None or (volume.available and selected and claim.access_modes <= volume.access_modes)
