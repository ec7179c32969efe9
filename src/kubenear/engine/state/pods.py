"""The pods that have a node, with each node's totals and the indexes that rules read."""

from collections import Counter

import numpy as np

from kubenear.engine.arrays import Ints
from kubenear.engine.state.indexes import CountIndex, PodsByLabels, SelectorIndex
from kubenear.engine.state.journal import Journal
from kubenear.engine.state.nodes import NodeTable
from kubenear.model.affinity import PodTerm
from kubenear.model.network import TopologyAnnotations
from kubenear.model.pod import Owner, Pod
from kubenear.model.quantity import LARGEST
from kubenear.model.resources import demand_of

HeldTerm = tuple[PodTerm, str]
"""A term of a placed pod, with that pod's namespace."""

PeerSetKey = tuple[str, str, str]
"""A set of peers: the namespace, then "group" or a controller's kind, then its name."""

Peer = tuple[str, TopologyAnnotations, Owner | None]
"""A placed peer: its node, its own rules and its controller."""


def peer_sets_of(pod: Pod) -> list[PeerSetKey]:
    """The sets of peers that count this pod. The first is the one that it counts."""
    peer_sets = [] if pod.network.group is None else [(pod.namespace, "group", pod.network.group)]
    if pod.owner:
        peer_sets.append((pod.namespace, pod.owner.kind, pod.owner.name))
    return peer_sets


class PlacedPods:
    """A pod is known by its node's name, so it can arrive before its node and outlast it."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.journal = Journal()
        self.by_key: dict[str, Pod] = {}
        self.by_node: dict[str, dict[str, Pod]] = {}
        self._totals: dict[str, dict[str, int]] = {}
        self._used: dict[str, Ints] = {}
        self.priorities: Counter[int] = Counter()
        self.label_sets = PodsByLabels()
        self.ports: CountIndex[tuple[str, int], tuple[str, str]] = CountIndex()
        """(protocol, number) to (node, address)."""
        self.disks: CountIndex[str, tuple[str, bool]] = CountIndex()
        """A disk's name to (node, shareable)."""
        self.claims: CountIndex[tuple[str, str], str] = CountIndex()
        """(namespace, name) to node, for claims that are not ephemeral."""
        self.peers: CountIndex[PeerSetKey, Peer] = CountIndex()
        self.revisions: CountIndex[tuple[str, str], str] = CountIndex()
        """A Deployment's namespace and name to the ReplicaSet, for pods that are not terminating."""
        self.terms: CountIndex[HeldTerm, str] = CountIndex()
        self.terms_by_selector: SelectorIndex[HeldTerm] = SelectorIndex()
        self.term_label_keys: set[str] = set()
        """Every label key that a placed pod's term has read. Other labels cannot matter to those terms."""
        self.had_terms = self.had_peer_rules = False
        self.term_generation = 0
        """Counts the changes to the three fields above, which only grow. Rules use them to skip work."""

    def used(self, resource: str) -> Ints:
        """Each node's total. It is kept current until a node is added or removed."""
        if resource not in self._used:
            totals = [self._totals.get(name, {}).get(resource, 0) for name in self._nodes.names]
            self._used[resource] = np.array([min(each, LARGEST + 1) for each in totals], dtype=np.int64)
        return self._used[resource]

    def node_added(self, name: str) -> None:
        row, totals = self._nodes.rows[name], self._totals.get(name, {})
        for resource, used in self._used.items():
            self._used[resource] = np.insert(used, row, min(totals.get(resource, 0), LARGEST + 1))

    def node_removed(self, row: int) -> None:
        self._used = {resource: np.delete(used, row) for resource, used in self._used.items()}

    def add(self, key: str, pod: Pod) -> None:
        self.by_key[key] = pod
        if pod.node not in self.by_node:
            self.by_node[pod.node], self._totals[pod.node] = {}, {}
        self.by_node[pod.node][key] = pod
        self._count(pod, 1)

    def remove(self, key: str) -> Pod:
        pod = self.by_key.pop(key)
        self._count(pod, -1)
        del self.by_node[pod.node][key]
        if not self.by_node[pod.node]:
            del self.by_node[pod.node], self._totals[pod.node]
        if not self.priorities[pod.priority]:
            del self.priorities[pod.priority]
        return pod

    def register_terms(self, pod: Pod) -> None:
        """Widen the horizon to take in the pod's terms and peer rules."""
        before = len(self.term_label_keys), self.had_terms, self.had_peer_rules
        self.had_peer_rules |= pod.network.binds_peers
        for term in pod.spec.pod_terms:
            self.had_terms = True
            if term.selector:
                self.term_label_keys.update([each.key for each in term.selector.requirements])
        self.term_generation += before != (len(self.term_label_keys), self.had_terms, self.had_peer_rules)

    def _count(self, pod: Pod, sign: int) -> None:
        spec, node = pod.spec, pod.node
        row, totals, columns = self._nodes.rows.get(node), self._totals[node], self._used
        for resource, amount in demand_of(spec.resources).charges:
            totals[resource] = total = totals.get(resource, 0) + sign * amount
            if row is not None and resource in columns:
                columns[resource][row] = total if total <= LARGEST else LARGEST + 1
        self.priorities[spec.priority or 0] += sign
        self.label_sets.add((pod.namespace, pod.labels, pod.terminating), node, sign)
        for port in spec.host_ports:
            self.ports.add((port.protocol, port.number), (node, port.address), sign)
        for term in spec.pod_terms:
            if term.selector and self.terms.add((term, pod.namespace), node, sign):
                self.terms_by_selector.file(term.selector, (term, pod.namespace), sign)
                self.register_terms(pod)
        if spec.volumes:
            for disk in spec.volumes.disks:
                self.disks.add(disk.name, (node, disk.shareable), sign)
            for mount in spec.volumes.mounts:
                if not mount.template:
                    self.claims.add((pod.namespace, mount.name), node, sign)
        if (pod.owner or pod.network.group is not None) and not pod.terminating:
            for peer_set in peer_sets_of(pod):
                self.peers.add(peer_set, (node, pod.network, pod.owner), sign)
            if pod.owner and pod.owner.deployment:
                self.revisions.add((pod.namespace, pod.owner.deployment), pod.owner.name, sign)
            if not self.had_peer_rules and pod.network.binds_peers:
                self.register_terms(pod)
        self.journal.record((pod, row, sign))
