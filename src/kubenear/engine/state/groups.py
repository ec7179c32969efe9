"""Which pods are peers, and what each group asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.state.indexes import Postings
from kubenear.model.network import DeclaredGroup, GroupSpec, Nearness, TopologyAnnotations
from kubenear.model.pod import Owner, Pod

_JOB_UID = "batch.kubernetes.io/controller-uid"


class PeerSetKey(NamedTuple):
    """Names the pods of one named group, or of one controller."""

    namespace: str
    controller_kind: str | None
    """None for a named group."""
    name: str


def peer_sets_of(pod: Pod) -> list[PeerSetKey]:
    """The sets in which this pod counts as a peer. The first holds the pods that are peers to it."""
    found = []
    if pod.network.group is not None:
        found.append(PeerSetKey(pod.namespace, None, pod.network.group))
    if pod.owner:
        found.append(PeerSetKey(pod.namespace, pod.owner.kind, pod.owner.name))
    return found


def own_peer_set(pod: Pod) -> PeerSetKey | None:
    """The set of the pods that are peers to this one. None if it has neither a group nor a controller."""
    found = peer_sets_of(pod)
    return found[0] if found else None


def is_peer(other: Pod, peer_set: PeerSetKey | None, owner: Owner | None) -> bool:
    """Whether `other` is a peer to a pod with this peer set and owner. Revisions of one Deployment never are."""
    if other.terminating or peer_set not in peer_sets_of(other):
        return False
    return owner is None or not owner.is_other_revision(other.owner)


def group_key_of(pod: Pod) -> PeerSetKey | None:
    """The peer set in which a pending pod may have to be placed together with others."""
    if pod.network.group is None and pod.network.group_size is None:
        return None
    return own_peer_set(pod)


class JointPlacement(Struct, frozen=True, cache_hash=True):
    """Members whose distance from each other is being decided for all of them at once."""

    members: frozenset[str]
    """Their keys. Their own limits on distance bind nobody meanwhile."""
    nearness: Nearness
    """What each of them is held to, in place of its own."""


class _Run(NamedTuple):
    namespace: str
    owner: Owner | None
    job_uid: str | None
    """It tells a Job from an earlier one of its name."""


class Groups:
    """A group's spec comes from its members' annotations, or from a DeclaredGroup. Annotations win where both speak."""

    def __init__(self) -> None:
        self.joint: JointPlacement | None = None
        self.succeeded: dict[str, Pod] = {}
        """The members that have run to their end. A Job's last pods must not wait for them."""
        self._declared: dict[PeerSetKey, DeclaredGroup] = {}
        self._runs: Postings[_Run, str] = Postings()

    def change(self, group: DeclaredGroup, present: bool) -> DeclaredGroup | None:
        """Store or remove a declared group, and return the one that had its name."""
        key = PeerSetKey(group.namespace, None, group.name)
        old = self._declared.pop(key, None)
        if present:
            self._declared[key] = group
        return old

    def declared(self, key: PeerSetKey | None) -> GroupSpec | None:
        group = self._declared.get(key) if key else None
        return group.spec if group else None

    def spec_for(self, pod: Pod) -> GroupSpec:
        """What its group asks for, as this one member has it. Members' annotations may disagree."""
        own = GroupSpec(pod.network.group_size, pod.network.nearness, pod.network.shape, pod.network.lifetime)
        declared = self.declared(group_key_of(pod)) if self._declared else None
        if declared is None:
            return own
        nearness = own.nearness if own.nearness.terms else declared.nearness
        return replace(own, size=own.size or declared.size, nearness=nearness)

    def size_for(self, pod: Pod) -> int | None:
        """That of `spec_for`, found more quickly."""
        return self.spec_for(pod).size if self._declared else pod.network.group_size

    def annotations_for(self, pod: Pod) -> TopologyAnnotations:
        """Its own, with the nearness of its declared group if it states none."""
        nearness = self.spec_for(pod).nearness
        return pod.network if nearness is pod.network.nearness else replace(pod.network, nearness=nearness)

    @contextmanager
    def placing_jointly(self, joint: JointPlacement | None) -> Iterator[None]:
        outer, self.joint = self.joint, joint
        try:
            yield
        finally:
            self.joint = outer

    def joint_for(self, pod: Pod) -> JointPlacement | None:
        """The joint placement that this pod is part of."""
        return self.joint if self.joint and pod.key in self.joint.members else None

    def note_completion(self, key: str, pod: Pod | None) -> None:
        """Record a pod in any state, or None for one that is gone."""
        if old := self.succeeded.pop(key, None):
            self._runs.file([_run_of(old)], key, -1)
        if pod and pod.succeeded and pod.owner and not pod.terminating and self.size_for(pod):
            self.succeeded[key] = pod
            self._runs.file([_run_of(pod)], key, 1)

    def follows_a_completion(self, pod: Pod) -> bool:
        """Whether a member with the same controller has succeeded."""
        return bool(self._runs) and _run_of(pod) in self._runs


def _run_of(pod: Pod) -> _Run:
    return _Run(pod.namespace, pod.owner, pod.labels.get(_JOB_UID))
