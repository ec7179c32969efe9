"""The entry point of this package: which pending pods a new node would come for, and why none would for the rest."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from kubenear.advice.new_nodes.suppliers import Supplier, suppliers_of
from kubenear.advice.starting.checks import why_not_start
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.queries.plan import schedule_all
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import group_key_of
from kubenear.model.pod import Pod
from kubenear.results.placement import AwaitedNode


class Outlook(NamedTuple):
    """Both are by the key of a pod."""

    awaited: dict[str, AwaitedNode]
    refusals: dict[str, tuple[str, ...]]
    """For a pod that gets no new node, a clause for each source of nodes, the one that comes closest first."""


def awaited_nodes(engine: Engine, pods: Iterable[Pod]) -> dict[str, AwaitedNode]:
    """Of pods that got no node, those that would get one once an autoscaler has acted. Nothing is changed.

    The pods are taken in order, and each counts against the limits of its source.
    """
    return outlook(engine, pods).awaited


def outlook(engine: Engine, pods: Iterable[Pod]) -> Outlook:
    """As `awaited_nodes`, with the reasons why no node comes for the others."""
    if not engine.cluster.node_sources:
        return Outlook({}, {})
    # No autoscaler adds a node for a DaemonSet's pod.
    waiting = [pod.as_pending() for pod in pods if not pod.belongs_to_node]
    with engine.cluster.trial():
        for pod in waiting:
            engine.cluster.set_pod(pod.key, None)
        scaling = _ScaleUp(engine)
        for pod in waiting:
            scaling.place(pod)
        scaling.check_groups(waiting)
    return scaling.found


class _ScaleUp:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._suppliers = suppliers_of(engine.cluster)
        self._latest: Supplier | None = None
        self._refused: dict[Hashable, tuple[str, ...]] = {}
        self._caveats: dict[Hashable, tuple[str, ...]] = {}
        self.found = Outlook({}, {})

    def place(self, pod: Pod) -> None:
        """Put the pod on a node that has been added, or else on one more."""
        if self._engine.cycle(pod).rejection:
            return
        refusals = self._refused.get(pod.signature)
        if refusals is None and not self._on_known_node(pod):
            refusals = self._on_another_node(pod)
        if refusals:
            self.found.refusals[pod.key] = self._refused[pod.signature] = refusals

    def _on_known_node(self, pod: Pod) -> bool:
        feasible, nodes = self._engine.cycle(pod).feasible(pod), self._cluster.nodes
        left = feasible.copy()
        for supplier in self._suppliers:
            added = nodes.named(supplier.added)
            left &= ~added
            rows = (feasible & added).nonzero()[0]
            if (
                len(rows)
                and not supplier.shortfall(pod)
                and not why_not_start(self._cluster, pod, nodes.names[rows[0]])
            ):
                supplier.charge(pod)
                self._assign(pod, nodes.names[rows[0]], supplier)
                return True
        # A present node may take it once a new one has evened out its spread, or once its group has room.
        if left.any():
            self._assign(pod, nodes.names[left.argmax()], self._latest)
        return bool(left.any())

    def _on_another_node(self, pod: Pod) -> tuple[str, ...]:
        """Add a node for the pod. If no source has one, return why."""
        refusals = []
        for supplier in self._suppliers:
            why = supplier.refusal(pod) or self._add_node(supplier, pod)
            if why is None:
                return ()
            refusals.append((supplier.is_meant_for(pod), f"{supplier.title} adds no node for it: {why}"))
        return tuple(text for _, text in sorted(refusals, key=lambda each: not each[0]))

    def _add_node(self, supplier: Supplier, pod: Pod) -> str | None:
        """None if a node was added, and otherwise why the first that was tried does not help."""
        problems = []
        for node in supplier.candidates(pod):
            with self._cluster.trial():
                supplier.install(node)
                problem = self._problem_on(pod, node.name)
            if problem is None:
                supplier.install(node)
                supplier.added.append(node.name)
                supplier.charge(pod)
                self._latest = supplier
                self._assign(pod, node.name, supplier)
                return None
            problems.append(problem)
        return problems[0] if problems else "its requirements leave no node"

    def _problem_on(self, pod: Pod, name: str) -> str | None:
        failures, node = FilterFailures(self._engine, pod), self._cluster.nodes.get(name)
        assert node is not None
        for failure in failures.at(node):
            return f"a new node would be ruled out by {failure.check.title} ({failures.detail(failure, node)})"
        obstacle = why_not_start(self._cluster, pod, name)
        return obstacle.summary.replace(name, "a new node") if obstacle else None

    def _assign(self, pod: Pod, node: str, supplier: Supplier | None) -> None:
        reservations = self._engine.cycle(pod).reservations(self._cluster.nodes.rows[node])
        self._engine.simulate(pod, Decision(node, None, reservations))
        if supplier:
            self._record(pod, supplier)

    def _record(self, pod: Pod, supplier: Supplier) -> None:
        key = supplier, pod.signature
        if key not in self._caveats:
            self._caveats[key] = tuple(supplier.caveats(pod))
        summary = f"it waits for {supplier.waits_for}"
        self.found.awaited[pod.key] = AwaitedNode(pod.key, supplier.title, summary, self._caveats[key])

    def check_groups(self, pods: list[Pod]) -> None:
        """An autoscaler sees single pods. A group's members wait for new nodes only if the group is then placed."""
        members = [pod for pod in pods if group_key_of(pod)]
        if not (members and self._latest):
            return
        for pod in members:
            self._cluster.set_pod(pod.key, None)
        for pod, decision in schedule_all(self._engine, members).decisions:
            if decision.node is None:
                self.found.awaited.pop(pod.key, None)
            elif pod.key not in self.found.awaited and pod.key not in self.found.refusals:
                self._record(pod, self._latest)
