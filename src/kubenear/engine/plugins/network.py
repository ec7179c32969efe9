"""NetworkTopology: anti-affinity, the limits on distance, `within` and slices, and which nodes are nearest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import and_

import numpy as np

from kubenear.engine.arrays import Floats, Ints, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.distance_checks import MAX_DISTANCE as MAX_DISTANCE
from kubenear.engine.framework.distance_checks import NO_KNOWN_DISTANCE as NO_KNOWN_DISTANCE
from kubenear.engine.framework.distance_checks import TOO_FAR
from kubenear.engine.framework.extensions import DistanceFilter, Key
from kubenear.engine.framework.group_constraints import AntiAffinity, Shared
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.groups import JointPlacement
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.peers import PeerSetKey, is_peer, own_peer_set
from kubenear.model.diagnostic import counted
from kubenear.model.labels import Operator, Requirement
from kubenear.model.network import (
    NO_ANNOTATIONS,
    NearAnchors,
    Nearness,
    NearPeers,
    Shape,
    TopologyAnnotations,
    plain_number,
)
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.profile import Profile
from kubenear.topology.domains import NOWHERE
from kubenear.topology.faults import fault_in
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.reach import Limit, Reach, metric_of, widest_first
from kubenear.topology.shape import SharedDomains

_OUTSIDE_PEERS = "node(s) were outside the domain that the pod must share with its peers"
_OUTSIDE_SLICE = "node(s) were outside the domain that the pod must share with its slice"
_FIELD = "metadata", "annotations"
WITHIN = Stage("topology-within", "within and slices", StageRole.PINS, rank=5, field=_FIELD)
TOPOLOGY_ANTI_AFFINITY = Stage(
    "topology-anti-affinity", "topology anti-affinity", StageRole.OCCUPIED, rank=4, field=_FIELD
)


def depends_on(pod: Pod, other: Pod) -> bool:
    """Whether the node of `other` can make a difference to where `pod` may go."""
    if not is_peer(other, own_peer_set(pod), pod.owner):
        return False
    return pod.network.refers_to_peers or other.network.binds_peers


class NetworkTopologyFilter(DistanceFilter):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        # A pod without annotations is still bound by those of its controller's other pods.
        if pod.network == NO_ANNOTATIONS and not (pod.owner and cluster.pods.had_peer_rules):
            return None
        stated, joint = cluster.groups.annotations_for(pod), cluster.groups.joint_for(pod)
        # Members that are placed jointly leave their shape to the group, which knows all their ranks.
        ranked = None
        if stated.shape.slices and not (joint or stated.is_outside):
            ranked = Pod(pod.namespace, pod.name, PodSpec(), pod.labels, pod.network, pod.owner)
        return stated, own_peer_set(pod), pod.owner, joint, ranked

    def __init__(
        self,
        cluster: Cluster,
        stated: TopologyAnnotations,
        peer_set: PeerSetKey | None,
        owner: Owner | None,
        joint: JointPlacement | None,
        ranked: Pod | None,
    ) -> None:
        """`ranked` is all that gives the pod its rank, if it has slices."""
        super().__init__(cluster)
        self._network = cluster.network
        self._peer_set, self._owner = peer_set, owner
        self._is_annotated = stated != NO_ANNOTATIONS
        self._anti_affinity = stated.anti_affinity
        self._is_outside, self._ranked = stated.is_outside, ranked
        self._shape = Shape() if stated.is_outside or joint else stated.shape
        nearness = joint.nearness if joint and not stated.nearness.to_anchors else stated.nearness
        self._nearness = Nearness() if stated.is_outside else widest_first(nearness, self._network)
        self._metric = metric_of(self._nearness, self._network)
        self._placed_jointly = joint.members if joint else frozenset()
        self._binding: dict[TopologyAnnotations, bool] = {}
        self._reaches: list[Reach] = []
        """One for each of the pod's terms."""
        self.measures = bool(self._nearness.terms)
        if fault := fault_in(stated, self._network, has_peers=peer_set is not None):
            self.rejection = PreFilterRejection(RejectionCode.BAD_ANNOTATION, fault.message)
            return
        self._avoided = self.nodes.constant(False)
        for key, value in self._anti_affinity.labels:
            self._avoided |= self.nodes.meeting(Requirement(key, Operator.IN, (value,)))

    def rebuild(self) -> None:
        if self.rejection:
            return
        self._peer_counts: dict[str, Ints] = {}
        """For each key to keep apart on, the peers that close each domain: int64, (domains + 1,)."""
        for key in self._anti_affinity.peer_keys:
            self._counts_for(key)[NOWHERE] = 1
        self._build_reaches()
        size = self.cluster.groups.size_for(self._ranked) if self._ranked else None
        self._shared = SharedDomains(self._network, self.nodes.rows, self._shape, self._ranked, size)
        pods, has_shape = self.cluster.pods, self._shared.has_within or self._shared.has_slices
        peers_matter = self._to_all_peers or self._anti_affinity.peer_keys or has_shape or pods.had_peer_rules
        peers = pods.peers.get(self._peer_set, {}) if self._peer_set and peers_matter else {}
        self.rebuild_after = 32 + self._add(pod for pod in peers.values() if self._is_peer(pod))
        self.retest()

    def _build_reaches(self) -> None:
        self._reaches = []
        self._limits: list[tuple[Limit, Reach]] = []
        """The pod's own, and then those that only its peers have."""
        self._to_all_peers: list[Reach] = []
        self._own_peer_limits: set[Limit] = set()
        self._peers_limits: dict[Limit, Reach] = {}
        """The distances to the peers that have each limit."""
        for term in self._nearness.terms:
            limit = Limit.of(term, self._metric, self._network)
            if isinstance(term, NearAnchors):
                reach = Reach.to_anchors(self._network, term, self._metric)
            else:
                reach = Reach.to_peers(self._network, term.level, self._metric)
                self._to_all_peers.append(reach)
                if limit:
                    self._own_peer_limits.add(limit)
            self._reaches.append(reach)
            if limit:
                self._limits.append((limit, reach))

    def follow(self, changes: list[PodChange]) -> None:
        if self.rejection:
            return
        peers = [(pod, sign) for pod, _, sign in changes if self._is_peer(pod)]
        if any(sign < 0 for _, sign in peers):
            self.rebuild()
        elif peers:
            self._add(pod for pod, _ in peers)
            self.retest()

    def _is_peer(self, pod: Pod) -> bool:
        return is_peer(pod, self._peer_set, self._owner)

    def _binds(self, annotations: TopologyAnnotations) -> bool:
        """A peer's annotations are ignored if they are not valid."""
        if annotations not in self._binding:
            is_valid = not fault_in(annotations, self._network, has_peers=True)
            self._binding[annotations] = is_valid and annotations.binds_peers
        return self._binding[annotations]

    def _keys_apart_from(self, peer: TopologyAnnotations) -> set[str]:
        keys = set(self._anti_affinity.peer_keys)
        if self._binds(peer):
            keys.update(peer.anti_affinity.peer_keys)
        return keys

    def _counts_for(self, key: str) -> Ints:
        if key not in self._peer_counts:
            self._peer_counts[key] = np.zeros(len(self._network.domains.level(key)) + 1, dtype=np.int64)
        return self._peer_counts[key]

    def _add(self, peers: Iterable[Pod]) -> int:
        """Take in placed peers. Returns the work that it took."""
        jointly = self._placed_jointly
        alike: Counter[tuple[str, TopologyAnnotations, bool]] = Counter()
        for pod in peers:
            is_joint = bool(jointly) and pod.key in jointly
            alike[pod.node, pod.network, is_joint] += 1
            if not self._is_outside:
                binds = pod.network.shape.within and not is_joint and self._binds(pod.network)
                self._shared.add_peer(pod, pod.network.shape.within if binds else None)
        for (node, annotations, is_joint), count in alike.items():
            row = self.nodes.rows.get(node)
            for key in self._keys_apart_from(annotations):
                domain = NOWHERE if row is None else self._network.domains.level(key).of_node[row]
                # A node in no domain cannot show that it is apart.
                self._counts_for(key)[[domain, NOWHERE]] += count
            if self._is_outside or annotations.is_outside:
                continue
            for reach in self._to_all_peers:
                reach.add_peers(row, count)
            if not is_joint and self._binds(annotations):
                self._add_limits_of_peer(annotations, row, count)
        return len(alike)

    def _add_limits_of_peer(self, annotations: TopologyAnnotations, row: int | None, count: int) -> None:
        metric = metric_of(annotations.nearness, self._network)
        for term in widest_first(annotations.nearness, self._network).terms:
            limit = Limit.of(term, metric, self._network) if isinstance(term, NearPeers) else None
            if limit is None or limit in self._own_peer_limits:
                continue
            if limit not in self._peers_limits:
                self._peers_limits[limit] = Reach.to_peers(self._network, limit.level, limit.metric)
                self._limits.append((limit, self._peers_limits[limit]))
            self._peers_limits[limit].add_peers(row, count)

    def _domains_closed_by(self, pod: Pod) -> int:
        return len(self._keys_apart_from(pod.network)) if self._is_peer(pod) else 0

    def tests(self, view: View) -> list[Values]:
        tests = []
        if self._anti_affinity.labels or self._peer_counts:
            closed = view.change(self._domains_closed_by)
            for key, counts in self._peer_counts.items():
                closed = closed + counts.take(view.pick(self._network.domains.level(key).of_node))
            tests.append(~view.pick(self._avoided) & (closed <= 0))
        if self._limits:
            known, within = [], []
            for limit, reach in self._limits:
                distances = reach.farthest[view.pick(reach.level.of_node)]
                known.append(distances != UNKNOWN)
                within.append(distances <= limit.most)
            tests += [reduce(and_, known), reduce(and_, within)]
        if self._shared.has_within:
            tests.append(view.pick(self._shared.nodes_for_within()))
        if self._shared.has_slices:
            tests.append(view.pick(self._shared.nodes_for_slices()))
        return tests

    def checks(self) -> list[Check]:
        checks = []
        if self._anti_affinity.labels or self._peer_counts:
            message = "node(s) didn't match the pod's topology anti-affinity"
            checks.append(Check(TOPOLOGY_ANTI_AFFINITY, message, self._anti_affinity_detail, resolvable=~self._avoided))
        if self._limits:
            unknown, far = partial(self._limit_detail, unknown=True), partial(self._limit_detail, unknown=False)
            checks.append(Check(MAX_DISTANCE, NO_KNOWN_DISTANCE, unknown))
            checks.append(Check(MAX_DISTANCE, TOO_FAR, far))
        if self._shared.has_within:
            checks.append(Check(WITHIN, _OUTSIDE_PEERS, self._shared.within_detail, subject="within"))
        if self._shared.has_slices:
            checks.append(Check(WITHIN, _OUTSIDE_SLICE, self._shared.slice_detail, subject="slice-within"))
        return checks

    def concerns(self, pod: Pod) -> bool:
        return self._is_peer(pod)

    def replica_limits(self) -> dict[str, Ints] | None:
        return None if self._is_annotated else {}

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[AntiAffinity]:
        """The limit on distance and the shape are not among them: the choice of the group's domains keeps them."""
        for key in self._anti_affinity.peer_keys:
            domain_of_node = self._network.domains.level(key).of_node
            yield AntiAffinity(("level", key), domain_of_node, frozenset(range(len(roles))), needs_domain=True)

    def distance(self, row: int) -> float | None:
        found = self._reaches[0].at(row) if self._reaches else UNKNOWN
        return None if found == UNKNOWN else plain_number(found)

    def distances(self) -> Floats:
        first = self._reaches[0]
        return first.farthest.take(first.level.of_node)

    def nearest(self, rows: Rows) -> Rows:
        for reach in self._reaches:
            rows = reach.nearest(rows)
        return rows

    def _anti_affinity_detail(self, row: int) -> str:
        labels = self.nodes.nodes[row].labels
        details = [f"has {key}={value}" for key, value in self._anti_affinity.labels if labels.get(key) == value]
        for key, counts in sorted(self._peer_counts.items()):
            level = self._network.domains.level(key)
            domain = int(level.of_node[row])
            if domain == NOWHERE:
                details.append(f"is in no domain of {key}")
            elif counts[domain]:
                details.append(f"{level.name(domain)} holds {counted(int(counts[domain]), 'peer')}")
        return "; ".join(details)

    def _limit_detail(self, row: int, unknown: bool) -> str:
        """About the limits that the node fails for an unknown distance, or else about those that it exceeds."""
        details = []
        for limit, reach in self._limits:
            distance, domain = reach.at(row), int(reach.level.of_node[row])
            if distance <= limit.most or (distance == UNKNOWN) != unknown:
                continue
            whose = "the limit" if reach in self._reaches else "a peer's limit"
            if domain == NOWHERE:
                details.append(f"is in no domain of {limit.level}")
            elif unknown:
                details.append(f"no distance is known from {reach.level.name(domain)} to {reach.target}")
            else:
                far, most = plain_number(distance), plain_number(limit.most)
                details.append(f"{reach.level.name(domain)} is {far} from {reach.target}, {whose} is {most}")
        return "; ".join(sorted(set(details)))


PLUGIN = Plugin(
    name="NetworkTopology",
    filter=NetworkTopologyFilter,
    stages=(TOPOLOGY_ANTI_AFFINITY, MAX_DISTANCE, WITHIN),
    requeue_on=ClusterEvent.NODE | ClusterEvent.POD_DEPARTURE | ClusterEvent.MATRIX | ClusterEvent.GROUP,
    is_upstream=False,
)
TOPOLOGY_ONLY = Profile(filters=(PLUGIN.name,))
"""For judging the topology annotations alone."""
