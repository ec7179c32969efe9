"""A group's ranks, and what its `within` and its slices mean for the members that are to be placed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from operator import and_

from kubenear.engine.arrays import Mask
from kubenear.engine.groups.membership import Group, common_spec
from kubenear.engine.groups.solver.slices import Slicing, slice_levels
from kubenear.engine.state.cluster import Cluster
from kubenear.model.network import GroupSpec, Shape
from kubenear.model.pod import Pod
from kubenear.model.ranks import Ranks, is_leader
from kubenear.topology.domains import NOWHERE
from kubenear.topology.shape import domain_of, nodes_sharing, slice_ranks

_Bond = tuple[str, int, int]
"""Members that must share a domain: its key, and the size and number of their slice. Both are 0 for `within`."""


class GroupShape:
    def __init__(
        self, cluster: Cluster, pending: Sequence[Pod], placed: Sequence[Pod], rules: Shape, size: int | None
    ) -> None:
        """`pending` has every member without a node, even one that cannot be placed, since it has a rank too."""
        self._cluster, self.rules, self._size = cluster, rules, size
        self.sets_rules_aside = False
        """Whether members state hard rules that `rules` stands in for, even if it has none."""
        self._pending, self._all_placed = pending, placed
        self.placed = [pod for pod in placed if not pod.network.is_outside]
        self.ranks = Ranks([*placed, *pending], rules.rank_by)
        self.ring = tuple(pod for pod in self.ranks.pods if not pod.network.is_outside)
        """The members that are not outside, in rank order."""
        self.position = {pod.key: position for position, pod in enumerate(self.ranks.pods)}
        """By key, each member's place in rank order."""

    def changed(self, rules: Shape, edited: Sequence[Pod]) -> "GroupShape":
        """That of the same group under other rules, with these pending members in place of their namesakes."""
        pending = {pod.key: pod for pod in (*self._pending, *edited)}
        other = GroupShape(self._cluster, list(pending.values()), self._all_placed, rules, self._size)
        other.sets_rules_aside = self.is_hard
        return other

    @property
    def is_hard(self) -> bool:
        return bool(self.rules.within or self.rules.slices)

    @property
    def keys(self) -> list[str]:
        """Those of the hard rules, widest first."""
        within = [self.rules.within] if self.rules.within else []
        return [*within, *(each.key for each in reversed(self.rules.slices))]

    def in_precedence(self, members: Iterable[Pod]) -> list[Pod]:
        """In the order in which they get room if not all fit: a leader, then by priority, then by rank."""
        return sorted(members, key=lambda pod: (not is_leader(pod), -pod.priority, self.position[pod.key]))

    @cached_property
    def slicing(self) -> Slicing | None:
        slices, network = self.rules.slices, self._cluster.network
        if not slices:
            return None
        ranks = slice_ranks(self.ranks, self._size, slices, network, self._cluster.nodes.rows)
        return Slicing(slice_levels(slices, network), ranks, self._absent_ranks(ranks))

    def _absent_ranks(self, ranks: Mapping[str, int]) -> tuple[int, ...]:
        """As in a Slicing. Ranks from the group's size on are not expected."""
        end = (self._size or 0) - sum(pod.network.is_outside for pod in self.ranks.pods)
        absent: set[int] = set()
        for size in (each.size for each in self.rules.slices):
            begun = {rank // size for rank in ranks.values()} - {ranks[pod.key] // size for pod in self.placed}
            absent.update(rank for number in begun for rank in range(number * size, min(number * size + size, end)))
        return tuple(sorted(absent - set(ranks.values())))

    @property
    def key_to_choose(self) -> str | None:
        """The `within` key, if there is one and no placed member has settled its domain."""
        return None if self.placed else self.rules.within

    def allowed_nodes(self, members: Iterable[Pod], others: Mapping[str, int] | None = None) -> dict[str, Mask]:
        """By key, the nodes that the placed members, and `others` on these rows, leave to each member under a rule.

        Members with the same nodes get the same array.
        """
        if not self.is_hard:
            return {}
        held, levels = self._domains_held(others or {}), self._cluster.network.domains
        masks: dict[Hashable, Mask] = {}
        found = {}
        for pod in members:
            if pins := tuple((bond[0], frozenset(held.get(bond, ()))) for bond in self._bonds(pod)):
                if pins not in masks:
                    masks[pins] = reduce(and_, (nodes_sharing(levels.level(key), each) for key, each in pins))
                found[pod.key] = masks[pins]
        return found

    def holds(self, rows: Mapping[str, int]) -> bool:
        """Whether members on these rows, by key, keep every rule with each other and with the placed members."""
        if not self.is_hard:
            return True
        held = self._domains_held(rows)
        bonds = {bond for key in rows for bond in self._bonds(self.ranks.pods[self.position[key]])}
        return all(len(held[bond]) == 1 and NOWHERE not in held[bond] for bond in bonds)

    def _bonds(self, pod: Pod) -> list[_Bond]:
        if pod.network.is_outside:
            return []
        bonds = [(self.rules.within, 0, 0)] if self.rules.within else []
        if self.slicing:
            rank = self.slicing.ranks[pod.key]
            bonds += [(each.key, each.size, rank // each.size) for each in self.rules.slices]
        return bonds

    def _domains_held(self, rows: Mapping[str, int]) -> dict[_Bond, set[int]]:
        levels = self._cluster.network.domains
        places = [(pod, self._cluster.nodes.rows.get(pod.node)) for pod in self.placed]
        places += [(self.ranks.pods[self.position[key]], row) for key, row in rows.items()]
        held: defaultdict[_Bond, set[int]] = defaultdict(set)
        for pod, row in places:
            for bond in self._bonds(pod):
                held[bond].add(domain_of(levels.level(bond[0]), row))
        return held


def shape_of(cluster: Cluster, group: Group, spec: GroupSpec, placed: Sequence[Pod]) -> GroupShape:
    """`spec` is that of the pending members. A rule that none of them states is that of the placed ones."""
    rules = spec.shape
    if binding := [pod for pod in placed if pod.network.fault is None]:
        theirs = common_spec(binding, cluster).shape
        rules = Shape(rules.within or theirs.within, rules.slices or theirs.slices, rules.rank_by or theirs.rank_by)
    return GroupShape(cluster, group.members, placed, rules, spec.size)
