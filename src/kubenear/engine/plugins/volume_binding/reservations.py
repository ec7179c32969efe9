"""The two ways in which a waiting claim gets its volume. kubenear writes one field, and the controllers do the rest."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from kubenear.engine.framework.reservation import (
    READY,
    WAITING,
    PreBindStatus,
    Reservation,
    ReservationConflictError,
    never_ready,
)
from kubenear.engine.state.nodes import NodeTable
from kubenear.model.identity import PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, Identity
from kubenear.model.storage import Claim, ClaimRef, Volume

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def _identity_of(claim: Claim) -> Identity:
    return Identity(PERSISTENT_VOLUME_CLAIM, claim.namespace, claim.name)


class _ForClaim(Reservation):
    noun = "volume"

    def __init__(self, identity: Identity, reserved: Claim | Volume, node: str, claim: Claim) -> None:
        super().__init__(identity, reserved, node)
        self.claim = claim

    def status(self, served: Mapping[Identity, object], nodes: NodeTable) -> PreBindStatus:
        claim = served.get(_identity_of(self.claim))
        if not isinstance(claim, Claim) or claim.deleting:
            return never_ready(f"claim {self.claim.name} was deleted")
        if not claim.bound:
            return self._status_while_unbound(claim, served.get(self.identity))
        volume = served.get(Identity(PERSISTENT_VOLUME, "", claim.volume))
        if not isinstance(volume, Volume):
            return WAITING
        if volume.affinity is not None and nodes.rows.get(self.node) not in nodes.rows_matching(volume.affinity):
            return never_ready(f"claim {claim.name} got volume {volume.name}, which the node cannot reach")
        return READY

    @abstractmethod
    def _status_while_unbound(self, claim: Claim, served: object) -> PreBindStatus:
        """`served` is the reserved object as the watch shows it."""

    def _is_written(self, holder: str | None, wanted: str) -> bool:
        if holder and holder != wanted:
            raise ReservationConflictError(f"{self.identity.name} has been taken for {holder}")
        return bool(holder)


class Provisioning(_ForClaim):
    """The claim is marked with the node, and its provisioner makes a volume there."""

    def __init__(self, claim: Claim, node: str) -> None:
        super().__init__(_identity_of(claim), replace(claim, selected_node=node), node, claim)

    def is_superseded(self, served: object) -> bool:
        return not isinstance(served, Claim) or bool(served.volume or served.selected_node)

    def patch(self, current: dict[str, Any]) -> dict[str, Any] | None:
        if self._is_written(current["metadata"].get("annotations", {}).get(_SELECTED_NODE), self.node):
            return None
        return {"metadata": {"annotations": {_SELECTED_NODE: self.node}}}

    def _status_while_unbound(self, claim: Claim, served: object) -> PreBindStatus:
        # A provisioner that gives up takes the mark off.
        if claim.selected_node != self.node:
            return never_ready(f"no volume could be made there for claim {claim.name}")
        return WAITING


class StaticBinding(_ForClaim):
    """A free volume is pointed at the claim, and the volume controller completes the binding."""

    def __init__(self, volume: Volume, claim: Claim, node: str) -> None:
        reserved = replace(volume, claim=ClaimRef(claim.namespace, claim.name, claim.uid))
        super().__init__(Identity(PERSISTENT_VOLUME, "", volume.name), reserved, node, claim)

    def is_superseded(self, served: object) -> bool:
        return not isinstance(served, Volume) or served.claim is not None

    def patch(self, current: dict[str, Any]) -> dict[str, Any] | None:
        claim, reference = self.claim, current["spec"].get("claimRef")
        holder = f"{reference.get('namespace')}/{reference.get('name')}" if reference else None
        if self._is_written(holder, f"{claim.namespace}/{claim.name}"):
            return None
        named = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
        return {
            "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
            "spec": {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **named}},
        }

    def _status_while_unbound(self, claim: Claim, served: object) -> PreBindStatus:
        if isinstance(served, Volume) and served.claim and served.claim.names(claim):
            return WAITING
        return never_ready(f"volume {self.identity.name} is no longer reserved for claim {claim.name}")
