"""The state that decisions are made on, and every way to change it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, TypeVar

from kubenear.engine.state.attached import Attached
from kubenear.engine.state.devices import Devices
from kubenear.engine.state.groups import Groups
from kubenear.engine.state.indexes import SelectorIndex, swap
from kubenear.engine.state.journal import Journal
from kubenear.engine.state.lasting import LastingIndex
from kubenear.engine.state.nodes import NodeTable
from kubenear.engine.state.pods import PlacedPods
from kubenear.engine.state.storage import Storage
from kubenear.model.devices import DeviceObject
from kubenear.model.identity import DEPLOYMENT, GroupKind
from kubenear.model.inventory import ClusterObject, DisruptionBudget, Inventory, Namespace, SpreadSelector
from kubenear.model.labels import NAMESPACE_NAME, Labels, Selector
from kubenear.model.network import DeclaredGroup, Matrix, WorkloadSize
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.release import Release
from kubenear.topology.network import Network

L = TypeVar("L", bound=LastingIndex)
Selecting = TypeVar("Selecting", SpreadSelector, DisruptionBudget)

_MOST_LASTING = 64


class Cluster:
    """Each change returns whether it changed anything, so a heartbeat costs no cache."""

    def __init__(self, inventory: Inventory, levels: Sequence[str] | None = None) -> None:
        self.nodes = NodeTable(inventory.nodes)
        self.pods = PlacedPods(self.nodes)
        self.nominees: dict[str, Pod] = {}
        """Pending pods that hold room on the node that they were nominated to."""
        self.nominee_journal: Journal[str] = Journal()
        """The nodes that have gained or lost one."""
        self.groups = Groups()
        self.storage = Storage()
        self.devices = Devices()
        self.matrix = inventory.matrix
        self.release = inventory.release
        """Whose scheduler is copied."""
        self.node_sources = inventory.node_sources
        """Where more nodes can come from. Advice reads it, and no decision does."""
        self.unreadable: frozenset[GroupKind] = frozenset()
        """The kinds that may not be listed. Nothing is known of their objects, not even that there are none."""
        self.surroundings_version = 0
        """Counts the changes to namespaces, the matrix, the release and the unreadable kinds."""
        self.epoch = 0
        """Counts those, and the entries of the nodes' journal. No extension outlasts an epoch."""
        self.spread_selectors_version = 0
        self.declared_groups_version = 0
        self.budgets_and_nominees_version = 0
        self.budgets: dict[tuple[str, str], DisruptionBudget] = {}
        """By namespace and name."""
        self.budget_journal: Journal[DisruptionBudget] = Journal()
        """Each budget that has changed, as it was and as it is."""
        self._budget_index: defaultdict[str, SelectorIndex[DisruptionBudget]] = defaultdict(SelectorIndex)
        self._levels = levels
        self._namespaces: dict[str, Namespace] = {}
        self.spread_selectors: dict[tuple[str, str, str], SpreadSelector] = {}
        """By kind, namespace and name."""
        self._services: defaultdict[str, SelectorIndex[SpreadSelector]] = defaultdict(SelectorIndex)
        self._network: Network | None = None
        self._attached = Attached(self.nodes, self.pods, self.storage)
        self._lasting: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._undo: list[Callable[[], object]] | None = None
        for item in inventory.objects:
            self.change(item)
        for pod in inventory.pods:
            if pod.node or pod.nominated_node or pod.succeeded:
                self.set_pod(pod.key, pod)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, every change made inside. Trials nest."""
        outer, steps = self._undo, list[Callable[[], object]]()
        self._undo = steps
        try:
            yield
        finally:
            self._undo = None
            for step in reversed(steps):
                step()
            self._undo = outer

    def set_pod(self, key: str, pod: Pod | None, keeps_claims: bool = False) -> bool:
        """Record a pod in any state, or None for one that is gone. True if what holds room has changed.

        Inside a trial, a placed pod that is gone frees its devices, as the resourceclaim controller would, unless
        `keeps_claims`. Outside one, only the watch frees them.
        """
        if key in self.groups.succeeded or (pod is not None and pod.succeeded):
            self._note_completion(key, pod)
        if pod is not None and not _holds_room(pod, self.release):
            pod = None
        if pod is not None and (pod.spec.sidecar_ports or pod.spec.resources.resize):
            pod = pod.under(self.release)
        old = self.pods.by_key.get(key) or self.nominees.get(key)
        if old == pod:
            return False
        if old is not None:
            self._remove_pod(key, old)
        if pod is not None:
            self._add_pod(key, pod)
        if self._undo is not None:
            self._undo.append(partial(self.set_pod, key, old))
            if pod is None and not keeps_claims:
                self._free_devices(old)
        return True

    def _free_devices(self, gone: Pod | None) -> None:
        if gone and gone.node and self.devices.claims:
            for claim in self.devices.released_by(gone):
                self.change(claim)

    def _add_pod(self, key: str, pod: Pod) -> None:
        if pod.node:
            self.pods.add(key, pod)
        else:
            self.nominees[key] = pod
            self.pods.register_terms(pod)
            self.nominee_journal.record(pod.nominated_node)
            self.budgets_and_nominees_version += 1

    def _remove_pod(self, key: str, pod: Pod) -> None:
        if pod.node:
            self.pods.remove(key)
        else:
            del self.nominees[key]
            self.nominee_journal.record(pod.nominated_node)
            self.budgets_and_nominees_version += 1

    def set_node(self, name: str, node: Node | None) -> bool:
        old = self.nodes.get(name)
        if old == node:
            return False
        if old and node and not self._could_notice(old, node):
            self.nodes.put_unnoticed(node)
            return self._changed(partial(self.set_node, name, old))
        if node is None:
            row = self.nodes.rows[name]
            self.pods.node_removed(row)
            self.nodes.remove(name)
        else:
            self.nodes.put(node)
            self.pods.node_changed()
            row = self.nodes.rows[name]
            if old is None:
                self.pods.node_added(name)
        old_labels, new_labels = old.labels if old else None, node.labels if node else None
        if self._network and not self._network.change_node(row, old_labels, new_labels):
            self._network = None
        self.epoch += 1
        return self._changed(partial(self.set_node, name, old))

    def _could_notice(self, old: Node, new: Node) -> bool:
        """Whether the two differ in anything that a filter, or the network, has read."""
        if (old.taints, old.cordoned, old.allocatable) != (new.taints, new.cordoned, new.allocatable):
            return True
        if old.declared_features != new.declared_features:
            return True
        keys = {key for key, _ in old.labels.items() ^ new.labels.items()}
        return any(key in self.nodes.keys_read or (self._network and self._network.reads(key)) for key in keys)

    def set_matrix(self, matrix: Matrix | None) -> bool:
        if matrix == self.matrix:
            return False
        old, self.matrix, self._network = self.matrix, matrix, None
        self._surroundings_changed()
        return self._changed(partial(self.set_matrix, old))

    def set_release(self, release: Release) -> bool:
        if release == self.release:
            return False
        old, self.release = self.release, release
        self._lasting.clear()
        self._count_pods_again()
        self._surroundings_changed()
        return self._changed(partial(self.set_release, old))

    def _count_pods_again(self) -> None:
        """What a pod holds depends on the release. No undo is kept, since undoing `set_release` counts them again."""
        undo, self._undo = self._undo, None
        for key, pod in [*self.pods.by_key.items(), *self.nominees.items()]:
            self.set_pod(key, pod)
        self._undo = undo

    def set_unreadable(self, kinds: frozenset[GroupKind]) -> bool:
        if kinds == self.unreadable:
            return False
        old, self.unreadable = self.unreadable, kinds
        self.groups.declarations.unreadable = kinds
        self._surroundings_changed()
        return self._changed(partial(self.set_unreadable, old))

    def change(self, item: ClusterObject, present: bool = True) -> bool:
        """Add or replace an object, or remove the one that has its name."""
        old = self._swap(item, present)
        if old == (item if present else None):
            return False
        match item:
            case Namespace():
                self._surroundings_changed()
            case SpreadSelector():
                self.spread_selectors_version += 1
            case DisruptionBudget():
                self._budget_changed(old, item if present else None)
            case DeclaredGroup() | WorkloadSize():
                self.declared_groups_version += 1
        return self._changed(partial(self.change, old or item, old is not None))

    def _surroundings_changed(self) -> None:
        self.surroundings_version += 1
        self.epoch += 1

    def _budget_changed(self, old: ClusterObject | None, new: DisruptionBudget | None) -> None:
        self.budgets_and_nominees_version += 1
        for budget in (old, new):
            if isinstance(budget, DisruptionBudget):
                self.budget_journal.record(budget)

    def _swap(self, item: ClusterObject, present: bool) -> ClusterObject | None:
        """Store or remove an object, and return the one that had its name."""
        match item:
            case Namespace():
                return swap(self._namespaces, item.name, item, present)
            case SpreadSelector():
                old = swap(self.spread_selectors, (item.kind, item.namespace, item.name), item, present)
                if item.kind == "Service":
                    _refile(self._services[item.namespace], old, item if present else None)
                return old
            case DisruptionBudget():
                old_budget = swap(self.budgets, (item.namespace, item.name), item, present)
                _refile(self._budget_index[item.namespace], old_budget, item if present else None)
                return old_budget
            case DeclaredGroup() | WorkloadSize():
                return self.groups.declarations.change(item, present)
        if isinstance(item, DeviceObject):
            return self.devices.change(item, present)
        return self.storage.change(item, present)

    @property
    def network(self) -> Network:
        if self._network is None:
            self._network = Network(self.nodes.labels, self.matrix, self._levels)
        return self._network

    def attached(self) -> Attached:
        self._attached.sync()
        return self._attached

    def lasting(self, index: Callable[..., L], *arguments: Hashable) -> L:
        """`index(self, *arguments)`, up to date. The most recently used of each class are kept."""
        if index not in self._lasting:
            self._lasting[index] = lru_cache(_MOST_LASTING)(partial(index, self))
        found: L = self._lasting[index](*arguments)
        found.sync()
        return found

    def namespace_labels(self, name: str) -> Labels:
        """A namespace that the input leaves out is taken to exist, with the one label that all have."""
        namespace = self._namespaces.get(name)
        return namespace.labels if namespace else Labels({NAMESPACE_NAME: name})

    def services_of(self, pod: Pod) -> list[SpreadSelector]:
        """The Services that select the pod, by name."""
        services = self._services.get(pod.namespace)
        return sorted(services.matching(pod.labels), key=lambda each: each.name) if services else []

    def default_spread_selector(self, pod: Pod) -> Selector | None:
        """The pods that this one is spread from by default: those of its Services and its controller.

        kube-scheduler reads no Deployment's selector.
        """
        sets, owner = self.services_of(pod), pod.owner
        if owner and owner.kind != DEPLOYMENT.kind:
            controller = self.spread_selectors.get((owner.kind, pod.namespace, owner.name))
            if controller:
                sets.append(controller)
        if not sets:
            return None
        requirements = dict.fromkeys(each for spread_selector in sets for each in spread_selector.selector.requirements)
        return Selector(tuple(requirements)) if requirements else None

    def budgets_covering(self, pod: Pod) -> list[DisruptionBudget]:
        """The budgets that cover a pod. For preemption, none covers a pod without labels."""
        index = self._budget_index.get(pod.namespace)
        return index.matching(pod.labels) if index and pod.labels else []

    def _note_completion(self, key: str, pod: Pod | None) -> None:
        self._changed(partial(self.groups.note_completion, key, self.groups.succeeded.get(key)))
        self.groups.note_completion(key, pod)

    def _changed(self, undo: Callable[[], object]) -> bool:
        """Keep the way back, if a trial is open."""
        if self._undo is not None:
            self._undo.append(undo)
        return True


def _holds_room(pod: Pod, release: Release) -> bool:
    if pod.finished:
        return False
    if pod.node:
        return True
    return bool(pod.nominated_node) and pod.pending and (not pod.spec.gates or release.gated_nominees_hold_room)


def _refile(index: SelectorIndex[Selecting], old: Selecting | None, new: Selecting | None) -> None:
    """For both kinds, an empty selector selects nothing."""
    for item, sign in ((old, -1), (new, 1)):
        if item and item.selector and item.selector.requirements:
            index.file(item.selector, item, sign)
