"""Which pods are peers, and the index of the placed ones."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from kubenear.model.pod import Owner, Pod


class PeerSetKey(Struct, frozen=True, order=True, cache_hash=True, gc=False):
    """Names the pods of one group, or of one controller."""

    namespace: str
    controller_kind: str | None
    """None for a group."""
    name: str
    """Empty for a group that is defined by labels."""
    scope: str = ""
    """It tells another project's group from one of ours, and from a third's, of the same name."""
    labels: tuple[tuple[str, str], ...] = ()
    """If there are any, the set holds every pod of the namespace that has them, whatever its annotations."""


def peer_sets_of(pod: Pod) -> list[PeerSetKey]:
    """The sets that the pod's own annotations and owner put it in. The first holds the pods that are peers to it."""
    found, rules = [], pod.network
    if rules.group_labels:
        found.append(PeerSetKey(pod.namespace, None, "", labels=rules.group_labels))
    elif rules.group is not None:
        found.append(PeerSetKey(pod.namespace, None, rules.group, rules.group_scope))
    if pod.owner:
        found.append(PeerSetKey(pod.namespace, pod.owner.kind, pod.owner.name))
    return found


def own_peer_set(pod: Pod) -> PeerSetKey | None:
    """The set of the pods that are peers to this one. None if it has neither a group nor a controller."""
    found = peer_sets_of(pod)
    return found[0] if found else None


def is_in(pod: Pod, peer_set: PeerSetKey | None) -> bool:
    if peer_set and peer_set.labels:
        has_labels = all(pod.labels.get(key) == value for key, value in peer_set.labels)
        return has_labels and pod.namespace == peer_set.namespace
    return peer_set in peer_sets_of(pod)


def is_peer(other: Pod, peer_set: PeerSetKey | None, owner: Owner | None) -> bool:
    """Whether `other` is a peer to a pod with this peer set and owner. Revisions of one Deployment never are."""
    if other.terminating or not is_in(other, peer_set):
        return False
    return owner is None or not owner.is_other_revision(other.owner)


def group_key_of(pod: Pod) -> PeerSetKey | None:
    """The peer set in which a pending pod may have to be placed together with others."""
    rules = pod.network
    if rules.group is None and rules.group_size is None and rules.sized_by is None:
        return None
    return own_peer_set(pod)


def group_name(peer_set: PeerSetKey, member: Pod) -> str:
    """`NAMESPACE/NAME`. A ReplicaSet's pods go by the name of its Deployment."""
    if peer_set.controller_kind and member.owner and member.owner.deployment:
        return f"{peer_set.namespace}/{member.owner.deployment}"
    if peer_set.labels:
        named = member.network.group if member.network.group_labels == peer_set.labels else None
        return f"{peer_set.namespace}/{named or '-'.join(value for _, value in peer_set.labels)}"
    return f"{peer_set.namespace}/{peer_set.name}"


class PlacedPeers(Mapping[PeerSetKey, dict[str, Pod]]):
    """The placed pods of each peer set that are not terminating, by their keys. No set is empty.

    Pods are indexed by a list of label keys from the first time that a pod or a question names those keys.
    """

    def __init__(self, placed: Mapping[str, Pod]) -> None:
        self._placed = placed
        self._sets: dict[PeerSetKey, dict[str, Pod]] = {}
        self.label_keys: set[tuple[str, ...]] = set()

    def __getitem__(self, peer_set: PeerSetKey) -> dict[str, Pod]:
        if peer_set.labels:
            self._index_by(peer_set.labels)
        return self._sets[peer_set]

    def __iter__(self) -> Iterator[PeerSetKey]:
        return iter(list(self._sets))

    def __len__(self) -> int:
        return len(self._sets)

    def add(self, key: str, pod: Pod) -> None:
        if pod.network.group_labels:
            self._index_by(pod.network.group_labels)
        for peer_set in self._sets_with(pod):
            self._sets.setdefault(peer_set, {})[key] = pod

    def remove(self, key: str, pod: Pod) -> None:
        for peer_set in self._sets_with(pod):
            del self._sets[peer_set][key]
            if not self._sets[peer_set]:
                del self._sets[peer_set]

    def _sets_with(self, pod: Pod) -> list[PeerSetKey]:
        found = peer_sets_of(pod)
        for keys in self.label_keys:
            by_labels = _set_by_labels(pod, keys)
            if by_labels and by_labels not in found:
                found.append(by_labels)
        return found

    def _index_by(self, labels: tuple[tuple[str, str], ...]) -> None:
        keys = tuple(key for key, _ in labels)
        if keys in self.label_keys:
            return
        self.label_keys.add(keys)
        for key, pod in self._placed.items():
            if not pod.terminating and (peer_set := _set_by_labels(pod, keys)):
                self._sets.setdefault(peer_set, {})[key] = pod


def _set_by_labels(pod: Pod, keys: tuple[str, ...]) -> PeerSetKey | None:
    for key in keys:
        if key not in pod.labels:
            return None
    return PeerSetKey(pod.namespace, None, "", labels=tuple([(key, pod.labels[key]) for key in keys]))
