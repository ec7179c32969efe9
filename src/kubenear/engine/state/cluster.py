"""The state that decisions are made on, and every way to change it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from kubenear.engine.state.completions import Completions
from kubenear.engine.state.indexes import SelectorIndex
from kubenear.engine.state.nodes import NodeTable
from kubenear.engine.state.pods import PlacedPods
from kubenear.engine.state.storage import Attached, Storage
from kubenear.model.inventory import ClusterObject, DisruptionBudget, Inventory, Namespace, SpreadSelector
from kubenear.model.labels import NAMESPACE_NAME, Labels, Selector
from kubenear.model.network import Matrix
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
        self.completions = Completions()
        self.storage = Storage()
        self.matrix = inventory.matrix
        self.epoch = 0
        """Counts the changes after which no rule's state can be kept: nodes, namespaces and the matrix."""
        self.rows_version = 0
        """Counts the nodes that have come or gone, which moves the rows."""
        self.spread_selectors_version = 0
        self.settings_version = 0
        """Counts the changes to budgets and nominees."""
        self.budgets: dict[tuple[str, str], DisruptionBudget] = {}
        """By namespace and name."""
        self._budget_index: defaultdict[str, SelectorIndex[DisruptionBudget]] = defaultdict(SelectorIndex)
        self._levels = levels
        self._namespaces: dict[str, Namespace] = {}
        self._spread_selectors: dict[tuple[str, str, str], SpreadSelector] = {}
        self._services: defaultdict[str, SelectorIndex[SpreadSelector]] = defaultdict(SelectorIndex)
        self._network: Network | None = None
        self._attached: tuple[tuple[int, int], Attached] | None = None
        self._undo: list[Callable[[], object]] | None = None
        for item in inventory.objects:
            self.change(item)
        for pod in inventory.pods:
            if pod.node or pod.nominated_node:
                self.set_pod(pod.key, pod)
            if pod.succeeded:
                self.completions.note(pod.key, pod)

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
        """Record a pod in any state, or None for one that is gone."""
        if pod is not None and (pod.finished or not (pod.node or (pod.nominated_node and pod.pending))):
            pod = None
        old = self.pods.by_key.get(key) or self.nominees.get(key)
        if old == pod:
            return False
        if old is not None and old.node:
            self.pods.remove(key)
        elif old is not None:
            del self.nominees[key]
            self.settings_version += 1
        if pod is not None and pod.node:
            self.pods.add(key, pod)
        elif pod is not None:
            self.nominees[key] = pod
            self.pods.register_terms(pod)
            self.settings_version += 1
        if self._undo is not None:
            self._undo.append(partial(self.set_pod, key, old))
        return True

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
        self.rows_version += old is None or node is None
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

    def change(self, item: ClusterObject, present: bool = True) -> bool:
        """Add or replace a setting, or remove the one that has its name."""
        new = item if present else None
        old: ClusterObject | None
        match item:
            case Namespace():
                old = self._namespaces.pop(item.name, None)
                if present:
                    self._namespaces[item.name] = item
                self.epoch += old != new
            case SpreadSelector():
                old = self._change_spread_selector(item, present)
                self.spread_selectors_version += old != new
            case DisruptionBudget():
                old = self.budgets.pop((item.namespace, item.name), None)
                if present:
                    self.budgets[item.namespace, item.name] = item
                _refile(self._budget_index[item.namespace], old, item if present else None)
                self.settings_version += old != new
            case _:
                old = self.storage.change(item, present)
        return old != new and self._changed(partial(self.change, old or item, old is not None))

    @property
    def network(self) -> Network:
        if self._network is None:
            self._network = Network([node.labels for node in self.nodes.nodes], self.matrix, self._levels)
        return self._network

    @property
    def attached(self) -> Attached:
        stamp = self.epoch, self.storage.attach_version
        if self._attached is None or self._attached[0] != stamp:
            self._attached = stamp, Attached(self.nodes, self.pods, self.storage)
        self._attached[1].sync()
        return self._attached[1]

    def namespace_labels(self, name: str) -> Labels:
        """A namespace that the input leaves out is taken to exist, with the one label that all have."""
        namespace = self._namespaces.get(name)
        return namespace.labels if namespace else Labels({NAMESPACE_NAME: name})

    def siblings(self, pod: Pod) -> Selector | None:
        """The pods that this one is spread from by default: those of its Services and its controller."""
        services = self._services.get(pod.namespace)
        sets = sorted(services.matching(pod.labels), key=lambda each: each.name) if services else []
        if pod.owner and (controller := self._spread_selectors.get((pod.owner.kind, pod.namespace, pod.owner.name))):
            sets.append(controller)
        requirements = dict.fromkeys(each for spread_selector in sets for each in spread_selector.selector.requirements)
        return Selector(tuple(requirements)) if requirements else None

    def protecting(self, pod: Pod) -> list[DisruptionBudget]:
        """The budgets that cover a pod. For preemption, none covers a pod without labels."""
        index = self._budget_index.get(pod.namespace)
        return index.matching(pod.labels) if index and pod.labels else []

    def _change_spread_selector(self, spread_selector: SpreadSelector, present: bool) -> SpreadSelector | None:
        key = spread_selector.kind, spread_selector.namespace, spread_selector.name
        old = self._spread_selectors.pop(key, None)
        if present:
            self._spread_selectors[key] = spread_selector
        if spread_selector.kind == "Service":
            _refile(self._services[spread_selector.namespace], old, spread_selector if present else None)
        return old

    def _changed(self, undo: Callable[[], object]) -> bool:
        if self._undo is not None:
            self._undo.append(undo)
        return True


def _refile(index: SelectorIndex[Selecting], old: Selecting | None, new: Selecting | None) -> None:
    """For both kinds, an empty selector selects nothing."""
    for item, sign in ((old, -1), (new, 1)):
        if item and item.selector and item.selector.requirements:
            index.file(item.selector, item, sign)
