"""The pods that have a node, with each node's totals and the indexes that plugins read."""

from collections import defaultdict

import numpy as np

from kubenear.engine.arrays import Ints
from kubenear.engine.state.indexes import CountIndex, PodsByLabels, SelectorIndex
from kubenear.engine.state.journal import Journal, PodChange
from kubenear.engine.state.nodes import NodeTable
from kubenear.engine.state.peers import PlacedPeers
from kubenear.model.affinity import PodTerm
from kubenear.model.labels import Selector
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.pod import Pod
from kubenear.model.quantity import LARGEST, Amounts
from kubenear.model.resources import demand_of
from kubenear.model.storage import Volumes
from kubenear.topology.arrays import read_only

PlacedTerm = tuple[PodTerm, str]
"""A term of a placed pod, with that pod's namespace."""


class PlacedPods:
    """A pod is known by its node's name, so it can arrive before its node and outlast it."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.journal: Journal[PodChange] = Journal()
        self.by_key: dict[str, Pod] = {}
        self.by_node: dict[str, dict[str, Pod]] = {}
        self._totals: dict[str, dict[str, int]] = {}
        self._used: dict[str, memoryview] = {}
        """The buffers of the arrays, in which an item is several times quicker to set."""
        self._used_read_only: dict[str, Ints] = {}
        self._free_everywhere: dict[str, int] = {}
        """For some resources, an amount that every node is known to have free. Nodes may have more."""
        self.priorities: defaultdict[int, int] = defaultdict(int)
        self.by_labels = PodsByLabels()
        self.ports: CountIndex[tuple[str, int], tuple[str, str]] = CountIndex()
        """(protocol, number) to (node, address)."""
        self.disks: CountIndex[str, tuple[str, bool]] = CountIndex()
        """A disk's name to (node, shareable)."""
        self.claims: CountIndex[tuple[str, str], str] = CountIndex()
        """(namespace, name) to node, for claims that are not ephemeral."""
        self.peers = PlacedPeers(self.by_key)
        self.revisions: CountIndex[tuple[str, str], str] = CountIndex()
        """A Deployment's namespace and name to the ReplicaSet, for pods that are not terminating."""
        self.terms: CountIndex[PlacedTerm, str] = CountIndex()
        self.terms_by_selector: SelectorIndex[PlacedTerm] = SelectorIndex()
        self.term_label_keys: set[str] = set()
        """Every label key that a placed pod's term has read. Other labels cannot matter to those terms."""
        self.anti_affinity_across_namespaces: set[Selector] = set()
        """The selector of every such pod's required anti-affinity term that has read the labels of namespaces."""
        self.had_terms = self.had_peer_rules = False
        self.term_generation = 0
        """Counts the changes to the four fields above, which only grow. Plugins use them to skip work."""

    def used(self, resource: str) -> Ints:
        """Each node's total. It is kept current until a node is added or removed."""
        found = self._used_read_only.get(resource)
        if found is None:
            if resource not in self._used:
                totals = [self._totals.get(name, {}).get(resource, 0) for name in self._nodes.names]
                self._used[resource] = np.array([min(each, LARGEST + 1) for each in totals], dtype=np.int64).data
            found = self._used_read_only[resource] = read_only(np.asarray(self._used[resource]))
        return found

    def is_free_everywhere(self, amounts: Amounts) -> bool:
        """Whether every node has all this free. The nodes are looked at only when that is in doubt."""
        known = self._free_everywhere
        for resource, amount in amounts:
            if known.get(resource, -1) < amount:
                free = self._nodes.allocatable(resource).amounts - self.used(resource)
                known[resource] = free.item(free.argmin()) if len(free) else -1
                if known[resource] < amount:
                    return False
        return True

    def any_below(self, priority: int) -> bool:
        """Whether any placed pod has a lower priority."""
        return min(self.priorities, default=priority) < priority

    def has_leaving_victim(self, node: str, priority: int) -> bool:
        """Whether a pod of lower priority on the node is terminating because it was preempted."""
        return any(pod.preempted and pod.priority < priority for pod in self.by_node.get(node, {}).values())

    def node_changed(self) -> None:
        self._free_everywhere.clear()

    def node_added(self, name: str) -> None:
        row, totals = self._nodes.rows[name], self._totals.get(name, {})
        self._used_read_only.clear()
        for resource, used in self._used.items():
            self._used[resource] = np.insert(used, row, min(totals.get(resource, 0), LARGEST + 1)).data

    def node_removed(self, row: int) -> None:
        self._used_read_only.clear()
        self._used = {resource: np.delete(used, row).data for resource, used in self._used.items()}

    def add(self, key: str, pod: Pod) -> None:
        self.by_key[key] = pod
        if pod.node not in self.by_node:
            self.by_node[pod.node], self._totals[pod.node] = {}, {}
        self.by_node[pod.node][key] = pod
        self._count(key, pod, 1)

    def remove(self, key: str) -> Pod:
        pod = self.by_key.pop(key)
        self._count(key, pod, -1)
        del self.by_node[pod.node][key]
        if not self.by_node[pod.node]:
            del self.by_node[pod.node], self._totals[pod.node]
        if not self.priorities[pod.priority]:
            del self.priorities[pod.priority]
        return pod

    def register_terms(self, pod: Pod) -> None:
        """Note the label keys that the pod's terms read, and whether it binds its peers."""
        before = self._registered()
        self.had_peer_rules |= pod.network.binds_peers
        for term in pod.spec.pod_terms:
            self.had_terms = True
            if term.selector:
                self.term_label_keys.update([each.key for each in term.selector.requirements])
                if term.is_required_anti_affinity and term.reads_namespace_labels:
                    self.anti_affinity_across_namespaces.add(term.selector)
        if self._registered() != before:
            self.term_generation += 1

    def _registered(self) -> tuple[int, ...]:
        return len(self.term_label_keys), len(self.anti_affinity_across_namespaces), self.had_terms, self.had_peer_rules

    def _count(self, key: str, pod: Pod, sign: int) -> None:
        """Count a pod in (sign 1) or out (sign -1) of every total and index."""
        spec, node = pod.spec, pod.node
        row, totals = self._nodes.rows.get(node), self._totals[node]
        columns, free_everywhere = self._used, self._free_everywhere
        for resource, amount in demand_of(spec.resources).charges:
            totals[resource] = total = totals.get(resource, 0) + sign * amount
            if row is not None and resource in columns:
                columns[resource][row] = total if total <= LARGEST else LARGEST + 1
                if resource in free_everywhere and sign > 0:
                    free_everywhere[resource] -= amount
        self.priorities[spec.priority or 0] += sign
        self.by_labels.add((pod.namespace, pod.labels, pod.terminating), node, sign)
        for port in spec.host_ports:
            self.ports.add((port.protocol, port.number), (node, port.address), sign)
        if spec.pod_terms:
            self._count_terms(pod, sign)
        if spec.volumes:
            self._count_volumes(pod, spec.volumes, sign)
        if (pod.owner or pod.network.group is not None or self.peers.label_keys) and not pod.terminating:
            self._count_peer(key, pod, sign)
        self.journal.record((pod, row, sign))

    def _count_terms(self, pod: Pod, sign: int) -> None:
        for term in pod.spec.pod_terms:
            if term.selector and self.terms.add((term, pod.namespace), pod.node, sign):
                self.terms_by_selector.file(term.selector, (term, pod.namespace), sign)
                self.register_terms(pod)

    def _count_volumes(self, pod: Pod, volumes: Volumes, sign: int) -> None:
        for disk in volumes.disks:
            self.disks.add(disk.name, (pod.node, disk.shareable), sign)
        for mount in volumes.mounts:
            if not mount.template:
                self.claims.add((pod.namespace, mount.name), pod.node, sign)

    def _count_peer(self, key: str, pod: Pod, sign: int) -> None:
        if sign > 0:
            self.peers.add(key, pod)
        else:
            self.peers.remove(key, pod)
        if pod.owner and pod.owner.deployment:
            self.revisions.add((pod.namespace, pod.owner.deployment), pod.owner.name, sign)
        if not self.had_peer_rules and pod.network is not NO_ANNOTATIONS and pod.network.binds_peers:
            self.register_terms(pod)
