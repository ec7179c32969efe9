"""Which pending pods are placed together, what they have agreed on, and whether they still have to wait."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.pods import PeerSetKey, peer_sets_of
from kubenear.model.diagnostic import quoted, some
from kubenear.model.network import PREFIX, TopologyAnnotations, plain_number
from kubenear.model.pod import Owner, Pod


class Group(Struct, frozen=True):
    peer_set: PeerSetKey
    members: tuple[Pod, ...]
    """Pending, all peers of each other, and by priority."""

    @property
    def name(self) -> str:
        namespace, member_class, name = self.peer_set
        owner = self.members[0].owner
        return f"{namespace}/{owner.deployment if member_class != 'group' and owner and owner.deployment else name}"

    @property
    def owners(self) -> set[Owner]:
        return {pod.owner for pod in self.members if pod.owner}


def group_key_of(pod: Pod) -> PeerSetKey | None:
    """The circle in which a pending pod may have to be placed together with others."""
    rules = pod.network
    if rules.group is None and rules.group_size is None:
        return None
    return next(iter(peer_sets_of(pod)), None)


def groups_of(peer_set: PeerSetKey, pending: Sequence[Pod]) -> list[Group]:
    """The groups among a circle's pending pods. Revisions of one Deployment never share a group."""
    if not any(pod.network.group_size for pod in pending):
        return []
    sizes = Counter(pod.owner for pod in pending if pod.owner and pod.owner.deployment)
    ranks: dict[Owner | None, int] = {}
    for owner in sorted(sizes, key=lambda each: (-sizes[each], each.name)):
        ranks[owner] = sum(owner.is_other_revision(other) for other in ranks)
    parts: dict[int, list[Pod]] = {}
    for pod in sorted(pending, key=lambda pod: -pod.priority):
        parts.setdefault(ranks.get(pod.owner, 0), []).append(pod)
    return [Group(peer_set, tuple(pods)) for pods in parts.values() if any(pod.network.group_size for pod in pods)]


def groups_among(pending: Iterable[Pod]) -> dict[str, Group]:
    """Each member's group, by the member's key."""
    peer_sets: dict[PeerSetKey, list[Pod]] = {}
    for pod in pending:
        if peer_set := group_key_of(pod):
            peer_sets.setdefault(peer_set, []).append(pod)
    groups = (group for peer_set, pods in peer_sets.items() for group in groups_of(peer_set, pods))
    return {pod.key: group for group in groups for pod in group.members}


def placed_members(group: Group, cluster: Cluster) -> list[Pod]:
    nodes, owners = dict.fromkeys(node for node, _, _ in cluster.pods.peers.get(group.peer_set, ())), group.owners
    return [
        pod
        for node in nodes
        for pod in cluster.pods.by_node[node].values()
        if not pod.terminating
        and group.peer_set in peer_sets_of(pod)
        and not any(own.is_other_revision(pod.owner) for own in owners)
    ]


def is_replacing(group: Group, cluster: Cluster) -> bool:
    """Whether a pod of another revision is placed."""
    return any(
        name != owner.name
        for owner in group.owners
        for name in cluster.pods.revisions.get((group.peer_set[0], owner.deployment), ())
    )


def has_started(group: Group, cluster: Cluster) -> bool:
    """Once it has, nobody waits."""
    return (
        group.peer_set in cluster.pods.peers
        or is_replacing(group, cluster)
        or any(map(cluster.completions.precede, group.members))
    )


def _affinity(rules: TopologyAnnotations) -> str | None:
    return rules.near_peers or ",".join(map("=".join, rules.anchors)) or None


def _limit(rules: TopologyAnnotations) -> str | None:
    return None if rules.max_distance is None else str(plain_number(rules.max_distance))


def disagreement(members: Sequence[Pod], started: bool) -> str | None:
    """A member that leaves a rule out takes the others'. One that leaves the size out would not wait, so must say."""
    topics: dict[str, Callable[[TopologyAnnotations], str | None]] = {}
    if not started:
        topics["group-size"] = lambda rules: str(rules.group_size or "")
    if any(rules.near_peers for rules in {pod.network for pod in members}):
        topics |= {"affinity": _affinity, "max-distance": _limit, "metric": lambda rules: rules.metric}
    for name, read in topics.items():
        if len({read(rules) for rules in {pod.network for pod in members}} - {None}) > 1:
            camps: dict[str, list[str]] = {}
            for pod in members:
                if (value := read(pod.network)) is not None:
                    camps.setdefault(value, []).append(pod.name)
            told = [f"{quoted(value) if value else 'none'} on {some(names, 1)}" for value, names in camps.items()]
            return f"has members that disagree on {PREFIX}{name} ({'; '.join(told[:3])}); give them all one value"
    return None


def common_rules(members: Sequence[Pod]) -> TopologyAnnotations:
    """The size, and what the members say about their distance from each other. They must not disagree."""
    stated = list(dict.fromkeys(pod.network for pod in members))
    size = max((rules.group_size or 1 for rules in stated), default=1)
    if (level := next((rules.near_peers for rules in stated if rules.near_peers), None)) is None:
        return TopologyAnnotations(group_size=size)
    limit = next((rules.max_distance for rules in stated if rules.max_distance is not None), None)
    metric = next((rules.metric for rules in stated if rules.metric), None)
    return TopologyAnnotations(peer_level=level, max_distance=limit, metric=metric, group_size=size)
