"""NetworkTopology: anti-affinity, the limit on distance, and which nodes are nearest."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from kubenear.engine.arrays import Ints, Rows, Values
from kubenear.engine.framework.group_constraints import AntiAffinity, Shared
from kubenear.engine.framework.plugin import Check, Filter, Key, PreFilterRejection, Stage
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.pods import Peer, PeerSetKey, peer_sets_of
from kubenear.model.diagnostic import counted
from kubenear.model.labels import Operator, Requirement
from kubenear.model.network import NETWORK_TOPOLOGY, NO_ANNOTATIONS, TopologyAnnotations, plain_number
from kubenear.model.pod import Owner, Pod
from kubenear.model.profile import Profile
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN, Floats
from kubenear.topology.reach import Limit, Reach, fault_in


class NetworkTopologyFilter(Filter):
    name = NETWORK_TOPOLOGY

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        # A pod without annotations is still bound by the rules of its controller's other pods.
        if pod.network == NO_ANNOTATIONS and not (pod.owner and cluster.pods.had_peer_rules):
            return None
        peer_sets = peer_sets_of(pod)
        return pod.network, peer_sets[0] if peer_sets else None, pod.owner

    def __init__(
        self, cluster: Cluster, rules: TopologyAnnotations, peer_set: PeerSetKey | None, owner: Owner | None
    ) -> None:
        super().__init__(cluster)
        self._rules, self._peer_set, self._owner = rules, peer_set, owner
        self._network = cluster.network
        self._binding: dict[TopologyAnnotations, bool] = {}
        self._reach: Reach | None = None
        if fault := fault_in(rules, self._network, has_peers=peer_set is not None):
            self.rejection = PreFilterRejection(self.name, fault)
            return
        self._avoided = self.nodes.constant(False)
        for key, value in rules.avoid:
            self._avoided |= self.nodes.meeting(Requirement(key, Operator.IN, (value,)))
        self._own = Limit.of(rules, self._network)

    def rebuild(self) -> None:
        if self.rejection:
            return
        self._crowds: dict[str, Ints] = {}
        """For each key to keep apart on, the peers that close each domain: int64, (domains + 1,)."""
        for key in self._rules.apart:
            self._counts(key)[NOWHERE] = 1
        self._bounds: dict[Limit, Reach] = {}
        """The limits of peers that differ from the pod's own, with the distances to those peers."""
        self._reach = Reach.of(self._rules, self._network)
        peers = self.cluster.pods.peers.get(self._peer_set, {}) if self._peer_set else {}
        self._add(peers.items())
        self.rebuild_after = 32 + len(peers)
        self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        peers = [((pod.node, pod.network, pod.owner), sign) for pod, _, sign in changes if self._is_peer(pod)]
        if any(sign < 0 for _, sign in peers):
            self.rebuild()
        elif peers and not self.rejection:
            self._add(peers)
            self.retest()

    def _is_peer(self, pod: Pod) -> bool:
        return not pod.terminating and self._peer_set in peer_sets_of(pod) and not self._is_other_revision(pod.owner)

    def _is_other_revision(self, owner: Owner | None) -> bool:
        return self._owner is not None and self._owner.is_other_revision(owner)

    def _binds(self, rules: TopologyAnnotations) -> bool:
        """A peer's rules are ignored if they are not valid."""
        if rules not in self._binding:
            self._binding[rules] = rules.binds_peers and not fault_in(rules, self._network, has_peers=True)
        return self._binding[rules]

    def _apart_from(self, rules: TopologyAnnotations) -> set[str]:
        return {*self._rules.apart, *(rules.apart if self._binds(rules) else ())}

    def _counts(self, key: str) -> Ints:
        if key not in self._crowds:
            self._crowds[key] = np.zeros(len(self._network.domains.level(key)) + 1, dtype=np.int64)
        return self._crowds[key]

    def _add(self, peers: Iterable[tuple[Peer, int]]) -> None:
        for (node, rules, owner), count in peers:
            if self._is_other_revision(owner):
                continue
            row = self.nodes.rows.get(node)
            for key in self._apart_from(rules):
                domain = NOWHERE if row is None else self._network.domains.level(key).of_node[row]
                # A node in no domain cannot show that it is apart.
                self._counts(key)[[domain, NOWHERE]] += count
            if self._reach and self._rules.near_peers:
                self._reach.add_peers(row, count)
            limit = Limit.of(rules, self._network) if self._binds(rules) and rules.near_peers else None
            if limit and not (limit == self._own and self._rules.near_peers):
                if limit not in self._bounds:
                    self._bounds[limit] = Reach.to_peers(self._network, limit.level, limit.metric)
                self._bounds[limit].add_peers(row, count)

    def _limits(self) -> list[tuple[Limit, Reach]]:
        own = [(self._own, self._reach)] if self._own and self._reach else []
        return [*own, *self._bounds.items()]

    def _closings(self, pod: Pod) -> int:
        return len(self._apart_from(pod.network)) if self._is_peer(pod) else 0

    def tests(self, view: View) -> list[Values]:
        tests = []
        if self._rules.avoid or self._crowds:
            closed = view.change(self._closings)
            for key, counts in self._crowds.items():
                closed = closed + counts.take(view.pick(self._network.domains.level(key).of_node))
            tests.append(~view.pick(self._avoided) & (closed <= 0))
        if limits := self._limits():
            known: Values = True
            within: Values = True
            for limit, reach in limits:
                distances = reach.farthest.take(view.pick(reach.level.of_node))
                known, within = known & (distances != UNKNOWN), within & (distances <= limit.most)
            tests += [known, within]
        return tests

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[AntiAffinity]:
        """The limit on distance is not among them: it is kept by the choice of the group's domains."""
        for key in self._rules.apart:
            cells = self._network.domains.level(key).of_node
            yield AntiAffinity(("level", key), cells, frozenset(range(len(roles))), labelled=True)

    def checks(self) -> list[Check]:
        checks = []
        if self._rules.avoid or self._crowds:
            message = "node(s) didn't match the pod's topology anti-affinity"
            checks.append(Check(Stage.TOPOLOGY_ANTI_AFFINITY, message, self._crowded, resolvable=~self._avoided))
        if self._limits():
            unknown, far = partial(self._beyond, unknown=True), partial(self._beyond, unknown=False)
            checks.append(Check(Stage.MAX_DISTANCE, "node(s) had no known topology distance", unknown))
            checks.append(Check(Stage.MAX_DISTANCE, "node(s) exceeded the pod's max topology distance", far))
        return checks

    @property
    def measures(self) -> bool:
        return self._rules.measures

    def distance(self, row: int) -> float | None:
        found = self._reach.at(row) if self._reach else UNKNOWN
        return None if found == UNKNOWN else plain_number(found)

    def distances(self) -> Floats:
        assert self._reach is not None
        return self._reach.farthest.take(self._reach.level.of_node)

    def nearest(self, rows: Rows) -> Rows:
        return self._reach.nearest(rows) if self._reach else rows

    def _crowded(self, row: int) -> str:
        labels = self.nodes.nodes[row].labels
        details = [f"has {key}={value}" for key, value in self._rules.avoid if labels.get(key) == value]
        for key, counts in sorted(self._crowds.items()):
            level = self._network.domains.level(key)
            if (domain := int(level.of_node[row])) == NOWHERE:
                details.append(f"is in no domain of {key}")
            elif counts[domain]:
                details.append(f"{level.name(domain)} holds {counted(int(counts[domain]), 'peer')}")
        return "; ".join(details)

    def _beyond(self, row: int, unknown: bool) -> str:
        details = []
        for limit, reach in self._limits():
            distance, domain = reach.at(row), int(reach.level.of_node[row])
            if distance <= limit.most or (distance == UNKNOWN) != unknown:
                continue
            whose = "the limit" if reach is self._reach else "a peer's limit"
            if domain == NOWHERE:
                details.append(f"is in no domain of {limit.level}")
            elif unknown:
                details.append(f"no distance is known from {reach.level.name(domain)} to {reach.target}")
            else:
                far, most = plain_number(distance), plain_number(limit.most)
                details.append(f"{reach.level.name(domain)} is {far} from {reach.target}, {whose} is {most}")
        return "; ".join(sorted(set(details)))
