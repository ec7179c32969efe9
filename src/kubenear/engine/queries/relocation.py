"""Evicting one running pod, and placing the replacement that its controller makes."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from kubenear.engine.groups.decision import decide_group
from kubenear.engine.groups.membership import groups_among
from kubenear.engine.queries.dependents import Dependents, failed_checks
from kubenear.engine.queries.group_forecast import chosen_nodes
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.identity import STATEFUL_SET
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.pod import Pod


def replacement_of(pod: Pod) -> Pod:
    """The pod that its controller makes in its place. It has the same name here, whatever its real one will be."""
    return Pod(pod.namespace, pod.name, pod.spec, pod.labels, pod.network, pod.owner)


class Relocator:
    """It serves for as long as the same pods are placed. Nothing here ever preempts."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.cluster
        self._dependents = Dependents(engine)

    def landing(self, pod: Pod, closed: Collection[str] = ()) -> str | None:
        """The node that the scheduler would give the pod's replacement, if it could use none of the `closed`.

        Most controllers make the replacement while the old pod is terminating and still holds its room.
        """
        cluster, new = self._cluster, replacement_of(pod)
        with cluster.trial():
            cluster.set_pod(pod.key, None)
            if not (pod.spec.device_claims or (pod.owner and pod.owner.kind == STATEFUL_SET.kind)):
                with cluster.trial():
                    leaving = replace(pod, name=f"{pod.name} (evicted)", terminating=True)
                    cluster.set_pod(leaving.key, leaving)
                    if node := self._decided(new, closed):
                        return node
            return self._decided(new, closed)

    def _decided(self, new: Pod, closed: Collection[str]) -> str | None:
        nodes = self._cluster.nodes
        if not closed and (group := groups_among(self._cluster, [new]).get(new.key)):
            return chosen_nodes(decide_group(self._engine, group, preempt=False, diagnose=False)).get(new.key)
        cycle = self._engine.cycle(new)
        feasible = cycle.feasible(new)
        if closed:
            feasible = feasible.copy()
            feasible[[nodes.rows[name] for name in closed]] = False
        row = None if cycle.scoring_fault else cycle.ranking.best(feasible)
        return None if row is None else nodes.names[row]

    def farther_nodes(self, pod: Pod) -> list[str]:
        """The nodes that could take the replacement if it had no annotations, but for those that they rank first."""
        cluster, new = self._cluster, replacement_of(pod)
        with cluster.trial():
            cluster.set_pod(pod.key, None)
            plain = replace(new, network=NO_ANNOTATIONS, owner=None)
            farther = self._engine.cycle(plain).feasible(plain).copy()
            cycle = self._engine.cycle(new)
            farther[cycle.ranking.contenders(cycle.feasible(new))] = False
        return [cluster.nodes.names[row] for row in farther.nonzero()[0].tolist()]

    def prefers(self, pod: Pod, node: str) -> bool:
        """Whether the pod's own annotations rank that node as nearer than the one that it is on."""
        cluster = self._cluster
        rows = np.array([cluster.nodes.rows[pod.node], cluster.nodes.rows[node]], dtype=np.intp)
        with cluster.trial():
            cluster.set_pod(pod.key, None, keeps_claims=True)
            near = self._engine.cycle(replacement_of(pod)).near
            if near is None:
                return False
            near.sync()
            return bool(near.nearest(rows).tolist() == rows[1:].tolist())

    def move(self, pod: Pod, node: str) -> bool:
        """Put the pod's replacement on that node, unless `obstacle` names one. Call it inside a trial."""
        if self.obstacle(pod, node) is not None:
            return False
        return self.move_unchecked(pod, node)

    def obstacle(self, pod: Pod, node: str) -> Pod | None:
        """The pod itself if the node fails a filter, or else another pod whose hard rule the move would break."""
        dependents = self._dependents.of(pod)
        with self._cluster.trial():
            if not self.move_unchecked(pod, node):
                return pod
            after = [(each, failed_checks(self._engine, each)) for each in dependents]
        for each, failed in after:
            if failed and not failed <= failed_checks(self._engine, each):
                return each
        return None

    def move_unchecked(self, pod: Pod, node: str) -> bool:
        """As `move`, for a move that has no `obstacle`. If the node fails a filter, the pod is left with none."""
        self._cluster.set_pod(pod.key, None)
        return place_on(self._engine, replacement_of(pod), self._cluster.nodes.rows[node])


def place_on(engine: Engine, pod: Pod, row: int) -> bool:
    """Give a pending pod that node, if it passes every filter there."""
    cycle = engine.cycle(pod)
    if not cycle.feasible(pod)[row]:
        return False
    engine.simulate(pod, Decision(engine.cluster.nodes.names[row], None, cycle.reservations(row)))
    return True
