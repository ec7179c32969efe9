"""The nodes that can reach a pod's bound volumes, and on which its waiting claims can get one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import Affinity, Capacity, Shared
from kubenear.engine.framework.reservation import Reservation
from kubenear.engine.framework.view import View
from kubenear.engine.plugins.volume_binding.matching import CapacityCounts, Matching, shape_of, suits
from kubenear.engine.plugins.volume_binding.reservations import Provisioning, StaticBinding
from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import some
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.quantity import MEMORY, show
from kubenear.model.storage import NO_PROVISIONER, Claim

VOLUMES = Stage("volumes", "volumes", StageRole.PINS, rank=1, field=("spec", "volumes"))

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
    static = needs_volumes = True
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
        self._waiting: list[tuple[Claim, Mask]] = []
        """Each claim that is not bound, with the nodes on which it finds a volume that exists."""
        if isinstance(claims, PreFilterRejection):
            self.rejection = claims
            return
        self._reach([claim for claim in claims if claim.bound])
        self._bind([claim for claim in claims if not claim.bound])

    def reserve(self, row: int) -> list[Reservation]:
        node = self.nodes.names[row]
        if not self._waiting:
            return []
        reservations: list[Reservation] = [
            Provisioning(claim, node) for claim, _ in self._waiting if claim.selected_node
        ]
        for claim, volume in zip(self._matching.claims, self._matching.volumes_on(row), strict=True):
            reservations.append(StaticBinding(volume, claim, node) if volume else Provisioning(claim, node))
        return reservations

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
        for claim in dict.fromkeys(claim for claim, _ in self._waiting):
            name = claim.storage_class or ""
            reserved = claim in self._matching.reserved
            if self._storage.classes[name].provisioner == NO_PROVISIONER and not (reserved or claim.name in shared):
                wanted.update([(name, None), (name, shape_of(claim))])
        for key, count in wanted.items():
            yield Capacity((self.name, key), count, partial(self._stock, *key))

    def _stock(self, storage_class: str, shape: Claim | None) -> tuple[Rows, Ints]:
        """Nodes that reach one volume lie in one domain."""
        free = {
            affinity: sum(shape is None or suits(volume, shape) for volume in volumes)
            for affinity, volumes in self._storage.free_volumes[storage_class].by_affinity.items()
        }
        cells, stock = np.arange(len(self.nodes)), np.zeros(len(self.nodes) + 1, dtype=np.int64)
        for affinity, count in free.items():
            if not count:
                continue
            joined = np.unique(cells.take(self.nodes.rows_matching(affinity)))
            if len(joined):
                stock[joined[0]] = stock.take(joined).sum() + count
            if len(joined) > 1:
                cells[np.isin(cells, joined)] = joined[0]
        return cells, stock

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[Affinity]:
        """A volume that is still to be made is made for one node, and only that node is known to reach it."""
        count = len(self.nodes)
        for claim, matched in self._waiting:
            if claim.name in shared and not claim.selected_node and not matched.any():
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
                self._waiting.append((claim, self.nodes.constant(False)))
        self._matching = Matching(self.cluster, [claim for claim in claims if not claim.selected_node])
        self._waiting += zip(self._matching.claims, self._matching.matched, strict=True)
        for claim, matched in self._waiting:
            self._provision(claim, left, ~matched)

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
            capacities = self.cluster.lasting(CapacityCounts, storage_class.name, claim.size_bytes)
            short = needed & (capacities.counts() == 0)
            self._fail(
                claim, left, short, _NO_SPACE, f"class {storage_class.name} has no {size} there for {claim.name}"
            )
