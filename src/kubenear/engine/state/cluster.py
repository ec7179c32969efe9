"""The state that decisions are made on, and every way to change it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from kubenear.engine.state.groups import Groups
from kubenear.engine.state.indexes import SelectorIndex, swap
from kubenear.engine.state.nodes import NodeTable
from kubenear.engine.state.pods import PlacedPods
from kubenear.engine.state.storage import Attached, Storage
from kubenear.model.identity import GroupKind
from kubenear.model.inventory import ClusterObject, DisruptionBudget, Inventory, Namespace, SpreadSelector
from kubenear.model.labels import NAMESPACE_NAME, Labels, Selector
from kubenear.model.network import DeclaredGroup, Matrix
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.topology.network import Network

Selecting = TypeVar("Selecting", SpreadSelector, DisruptionBudget)


class Cluster:
    """Each change returns whether it changed anything, so a heartbeat costs no cache."""

    def __init__(self, inventory: Inventory, levels: Sequence[str] | None = None) -> None:
        self.nodes = NodeTable(inventory.nodes)
        self.pods = PlacedPods(self.nodes)
        self.nominees: dict[str, Pod] = {}
        """Pending pods that hold room on the node that they were nominated to."""
        self.groups = Groups()
        self.storage = Storage()
        self.matrix = inventory.matrix
        self.unreadable: frozenset[GroupKind] = frozenset()
        """The kinds that may not be listed. Nothing is known of their objects, not even that there are none."""
        self.epoch = 0
        """Counts the changes that end every plugin's state: nodes, namespaces, the matrix, unreadable kinds."""
        self.rows_version = 0
        """Counts the nodes that have come or gone, which moves the rows."""
        self.spread_selectors_version = 0
        self.declared_groups_version = 0
        self.budgets_and_nominees_version = 0
        self.budgets: dict[tuple[str, str], DisruptionBudget] = {}
        """By namespace and name."""
        self._budget_index: defaultdict[str, SelectorIndex[DisruptionBudget]] = defaultdict(SelectorIndex)
        self._levels = levels
        self._namespaces: dict[str, Namespace] = {}
        self._spread_selectors: dict[tuple[str, str, str], SpreadSelector] = {}
        self._services: defaultdict[str, SelectorIndex[SpreadSelector]] = defaultdict(SelectorIndex)
        self._network: Network | None = None
        self._attached: Attached | None = None
        self._attached_versions = -1, -1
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

    def set_pod(self, key: str, pod: Pod | None) -> bool:
        """Record a pod in any state, or None for one that is gone. True if what holds room has changed."""
        if key in self.groups.succeeded or (pod is not None and pod.succeeded):
            self._note_completion(key, pod)
        if pod is not None and not _holds_room(pod):
            pod = None
        old = self.pods.by_key.get(key) or self.nominees.get(key)
        if old == pod:
            return False
        if old is not None:
            self._remove_pod(key, old)
        if pod is not None:
            self._add_pod(key, pod)
        if self._undo is not None:
            self._undo.append(partial(self.set_pod, key, old))
        return True

    def _add_pod(self, key: str, pod: Pod) -> None:
        if pod.node:
            self.pods.add(key, pod)
        else:
            self.nominees[key] = pod
            self.pods.register_terms(pod)
            self.budgets_and_nominees_version += 1

    def _remove_pod(self, key: str, pod: Pod) -> None:
        if pod.node:
            self.pods.remove(key)
        else:
            del self.nominees[key]
            self.budgets_and_nominees_version += 1

    def set_node(self, name: str, node: Node | None) -> bool:
        old = self.nodes.get(name)
        if old == node:
            return False
        if node is None:
            self.pods.node_removed(self.nodes.rows[name])
            self.nodes.remove(name)
        else:
            self.nodes.put(node)
            if old is None:
                self.pods.node_added(name)
        if old is None or node is None:
            self.rows_version += 1
        if old is None or node is None or old.labels != node.labels:
            self._network = None
        self.epoch += 1
        return self._changed(partial(self.set_node, name, old))

    def set_matrix(self, matrix: Matrix | None) -> bool:
        if matrix == self.matrix:
            return False
        old, self.matrix, self._network = self.matrix, matrix, None
        self.epoch += 1
        return self._changed(partial(self.set_matrix, old))

    def set_unreadable(self, kinds: frozenset[GroupKind]) -> bool:
        if kinds == self.unreadable:
            return False
        old, self.unreadable = self.unreadable, kinds
        self.epoch += 1
        return self._changed(partial(self.set_unreadable, old))

    def change(self, item: ClusterObject, present: bool = True) -> bool:
        """Add or replace an object, or remove the one that has its name."""
        old = self._swap(item, present)
        if old == (item if present else None):
            return False
        match item:
            case Namespace():
                self.epoch += 1
            case SpreadSelector():
                self.spread_selectors_version += 1
            case DisruptionBudget():
                self.budgets_and_nominees_version += 1
            case DeclaredGroup():
                self.declared_groups_version += 1
        return self._changed(partial(self.change, old or item, old is not None))

    def _swap(self, item: ClusterObject, present: bool) -> ClusterObject | None:
        """Store or remove an object, and return the one that had its name."""
        match item:
            case Namespace():
                return swap(self._namespaces, item.name, item, present)
            case SpreadSelector():
                old = swap(self._spread_selectors, (item.kind, item.namespace, item.name), item, present)
                if item.kind == "Service":
                    _refile(self._services[item.namespace], old, item if present else None)
                return old
            case DisruptionBudget():
                old_budget = swap(self.budgets, (item.namespace, item.name), item, present)
                _refile(self._budget_index[item.namespace], old_budget, item if present else None)
                return old_budget
            case DeclaredGroup():
                return self.groups.change(item, present)
        return self.storage.change(item, present)

    @property
    def network(self) -> Network:
        if self._network is None:
            self._network = Network([node.labels for node in self.nodes.nodes], self.matrix, self._levels)
        return self._network

    @property
    def attached(self) -> Attached:
        versions = self.epoch, self.storage.attach_version
        if self._attached is None or self._attached_versions != versions:
            self._attached, self._attached_versions = Attached(self.nodes, self.pods, self.storage), versions
        self._attached.sync()
        return self._attached

    def namespace_labels(self, name: str) -> Labels:
        """A namespace that the input leaves out is taken to exist, with the one label that all have."""
        namespace = self._namespaces.get(name)
        return namespace.labels if namespace else Labels({NAMESPACE_NAME: name})

    def default_spread_selector(self, pod: Pod) -> Selector | None:
        """The pods that this one is spread from by default: those of its Services and its controller."""
        services = self._services.get(pod.namespace)
        sets = sorted(services.matching(pod.labels), key=lambda each: each.name) if services else []
        if pod.owner and (controller := self._spread_selectors.get((pod.owner.kind, pod.namespace, pod.owner.name))):
            sets.append(controller)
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


def _holds_room(pod: Pod) -> bool:
    if pod.finished:
        return False
    return bool(pod.node or (pod.nominated_node and pod.pending))


def _refile(index: SelectorIndex[Selecting], old: Selecting | None, new: Selecting | None) -> None:
    """For both kinds, an empty selector selects nothing."""
    for item, sign in ((old, -1), (new, 1)):
        if item and item.selector and item.selector.requirements:
            index.file(item.selector, item, sign)
