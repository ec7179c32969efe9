"""Which pending pods are placed together, what they ask for as one, and whether they still have to wait."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.groups.failures import Disagreement
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import PeerSetKey, group_key_of, group_name
from kubenear.model.groups import Minimums
from kubenear.model.network import GroupSpec, Lifetime, Nearness, NearPeers, Shape, plain_number
from kubenear.model.pod import Owner, Pod


class Group(Struct, frozen=True):
    peer_set: PeerSetKey
    members: tuple[Pod, ...]
    """Pending, all peers of each other, and by priority."""

    @property
    def name(self) -> str:
        return group_name(self.peer_set, self.members[0])

    @property
    def owners(self) -> set[Owner]:
        return {pod.owner for pod in self.members if pod.owner}


def groups_of(cluster: Cluster, peer_set: PeerSetKey, pending: Sequence[Pod]) -> list[Group]:
    """The groups with a size among the pending pods of a peer set. Revisions of one Deployment never share a group."""
    counts = Counter(pod.owner for pod in pending if pod.owner and pod.owner.deployment)
    # The largest revision of each Deployment goes in the first group, the next largest in the second, and so on.
    numbers: dict[Owner | None, int] = {}
    for owner in sorted(counts, key=lambda each: (-counts[each], each.name)):
        numbers[owner] = sum(owner.is_other_revision(other) for other in numbers)
    parts: dict[int, list[Pod]] = {}
    for pod in sorted(pending, key=lambda pod: -pod.priority):
        parts.setdefault(numbers.get(pod.owner, 0), []).append(pod)
    return [Group(peer_set, tuple(pods)) for pods in parts.values() if any(map(cluster.groups.size_for, pods))]


def groups_among(cluster: Cluster, pending: Iterable[Pod]) -> dict[str, Group]:
    """Each member's group, by the member's key."""
    peer_sets: dict[PeerSetKey, list[Pod]] = {}
    for pod in pending:
        if peer_set := group_key_of(pod):
            peer_sets.setdefault(peer_set, []).append(pod)
    groups = (group for peer_set, pods in peer_sets.items() for group in groups_of(cluster, peer_set, pods))
    return {pod.key: group for group in groups for pod in group.members}


def placed_members(group: Group, cluster: Cluster) -> list[Pod]:
    owners = group.owners
    peers = cluster.pods.peers.get(group.peer_set, {}).values()
    return [pod for pod in peers if not any(own.is_other_revision(pod.owner) for own in owners)]


def is_replacing(group: Group, cluster: Cluster) -> bool:
    """Whether a pod of another revision is placed."""
    return any(
        name != owner.name
        for owner in group.owners
        for name in cluster.pods.revisions.get((group.peer_set.namespace, owner.deployment), ())
    )


def has_started(group: Group, cluster: Cluster) -> bool:
    """Whether any member, of any revision, is placed or has succeeded. From then on no member waits for others.

    A peer without a size does not count, since it has not waited for the others.
    """
    placed = cluster.pods.peers.get(group.peer_set, {}).values()
    return (
        any(map(cluster.groups.size_for, placed))
        or is_replacing(group, cluster)
        or any(map(cluster.groups.follows_a_completion, group.members))
    )


def _stated_specs(members: Sequence[Pod], cluster: Cluster) -> list[GroupSpec]:
    """One for each set of annotations among the members, in their order."""
    return [_spec_within_group(pod, cluster) for pod in {pod.network: pod for pod in members}.values()]


def _spec_within_group(pod: Pod, cluster: Cluster) -> GroupSpec:
    """A member with `affinity: none` has no say in the group's distances and shape."""
    spec = cluster.groups.spec_for(pod)
    return replace(spec, nearness=Nearness(), shape=Shape()) if pod.network.is_outside else spec


def _limit_of(nearness: Nearness) -> float | None:
    return nearness.to_peers.max_distance if nearness.to_peers else nearness.max_distance


def _affinity_text(spec: GroupSpec) -> str | None:
    items: list[str] = []
    for term in spec.nearness.terms:
        items += [term.level] if isinstance(term, NearPeers) else map("=".join, term.labels)
    return ",".join(sorted(items)) or None


def _limit_text(spec: GroupSpec) -> str | None:
    limit = _limit_of(spec.nearness)
    return None if limit is None else str(plain_number(limit))


def disagreement(group: str, members: Sequence[Pod], started: bool, cluster: Cluster) -> Disagreement | None:
    """The first annotation to which members give different values.

    A member that leaves one out takes the others' value. The size is the exception until the group has started,
    since a member without one would not have waited.
    """
    specs = _stated_specs(members, cluster)
    value_of: dict[str, Callable[[GroupSpec], str | None]] = {}
    # A workload's own size differs by role, as that of a leader which is made first does. The largest holds.
    if not started and not any(pod.network.size_is_auto for pod in members):
        value_of["group-size"] = lambda spec: str(spec.size or "")
    value_of |= {
        "within": lambda spec: spec.shape.within,
        "slice-size": lambda spec: ",".join(str(each.size) for each in spec.shape.slices) or None,
        "slice-within": lambda spec: ",".join(each.key for each in spec.shape.slices) or None,
        "rank-by": lambda spec: ",".join(spec.shape.rank_by) or None,
    }
    if any(spec.nearness.to_peers for spec in specs):
        value_of |= {
            "affinity": _affinity_text,
            "max-distance": _limit_text,
            "metric": lambda spec: spec.nearness.metric,
        }
    for annotation, read in value_of.items():
        if len(set(map(read, specs)) - {None}) > 1:
            members_by_value: dict[str, list[str]] = {}
            for pod in members:
                if (value := read(_spec_within_group(pod, cluster))) is not None:
                    members_by_value.setdefault(value, []).append(pod.name)
            return Disagreement(group, annotation, members_by_value)
    return None


def common_spec(members: Sequence[Pod], cluster: Cluster) -> GroupSpec:
    """What members that do not disagree ask for as one. It has no terms unless they want to be near each other."""
    specs = _stated_specs(members, cluster)
    size = max((spec.size or 1 for spec in specs), default=1)
    shape = Shape(
        within=next((spec.shape.within for spec in specs if spec.shape.within), None),
        slices=next((spec.shape.slices for spec in specs if spec.shape.slices), ()),
        rank_by=next((spec.shape.rank_by for spec in specs if spec.shape.rank_by), ()),
    )
    patiences = [spec.lifetime.patience_seconds for spec in specs if spec.lifetime.patience_seconds is not None]
    together = bool(specs) and all(spec.lifetime.disrupts_together for spec in specs)
    lifetime = Lifetime(min(patiences, default=None), together)
    minimums = next((spec.minimums for spec in specs if spec.minimums != Minimums()), Minimums())
    return GroupSpec(size, _common_nearness(specs), shape, lifetime, minimums)


def _common_nearness(specs: Sequence[GroupSpec]) -> Nearness:
    stated = [spec.nearness for spec in specs]
    first = next((each for each in stated if each.to_peers), None)
    if first is None:
        return Nearness()
    limit = next((limit for limit in map(_limit_of, stated) if limit is not None), None)
    metric = next((each.metric for each in stated if each.metric), None)
    return replace(first.with_peer_limit(limit), metric=metric)
