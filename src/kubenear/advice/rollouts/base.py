"""What the models of all controllers share, and the model of those that have no rolling update."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from msgspec import Struct

from kubenear.advice.rollouts.simulation import Assumed, Simulation, Stuck
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.sources import recreated
from kubenear.model.pod import Pod


class Revisions(NamedTuple):
    """One workload's pods when its controller sees a change. None is terminating or finished."""

    old: Sequence[Pod]
    """Those of earlier templates."""
    current: Sequence[Pod]
    """Those that have the workload's template already."""
    unmade: Sequence[Pod]
    """Those that it lacks, if the old ones are not counted."""
    replicas_before: int | None = None
    old_sizes: Mapping[str, int] = MappingProxyType({})
    """The replicas of its old ReplicaSets, by name, as far as they are known. A quota may have refused some."""
    current_size: int = 0


class Outcome(Struct, frozen=True):
    """The state in which a workload comes to rest."""

    wanted: int
    pods: list[Pod]
    """All that exist, each with the node that it has."""
    updated: int
    """How many pods of the workload's template have a node."""
    old_left: int
    hangs: bool
    """Old pods are left that the controller means to replace."""
    stuck: list[Stuck]
    """Those of the workload's template come first."""
    assumed: list[Assumed]
    victims: list[Pod]
    """The pods of other workloads that its pods have preempted."""

    @property
    def running(self) -> int:
        """How many pods have a node, old ones included."""
        return sum(1 for pod in self.pods if pod.node)


class Rollout:
    """One workload's controller. This one deletes all the old pods, and then makes the new ones."""

    def __init__(self, simulation: Simulation, workload: Workload, revisions: Revisions) -> None:
        self.simulation, self.workload = simulation, workload
        self.wanted = len(revisions.current) + len(revisions.unmade)
        self._is_old: dict[str, bool] = {}
        """For the key of each pod that it has had or has asked for."""
        self._models = {pod.key: recreated(pod, pod.name) for pod in revisions.current}
        """The pods of its template, as it would create them."""
        self._models |= {pod.key: pod for pod in revisions.unmade}
        if workload.controller.has_stable_names:
            simulation.controlled |= dict.fromkeys(self._models, self)
        for pod in revisions.old:
            self._own(pod, is_old=True)
        for pod in revisions.current:
            self._own(pod, is_old=False)

    def sync(self) -> bool:
        """Take the next step. Return whether anything has changed."""
        if old := [key for key, is_old in self._is_old.items() if is_old and self.simulation.get(key)]:
            return self._delete(old)
        missing = [pod for key, pod in self._models.items() if not self.simulation.get(key)]
        return sum(map(self._create, missing)) > 0

    def outcome(self) -> Outcome:
        simulation = self.simulation
        keys = sorted(self._is_old, key=self._is_old.__getitem__)
        pods = [pod for pod in map(simulation.get, keys) if pod]
        placed = simulation.context.cluster.pods.by_key
        pods = [pod if pod.key in placed else pod.as_pending() for pod in pods]
        old = [pod for pod in pods if self._is_old[pod.key]]
        return Outcome(
            wanted=self.wanted,
            pods=pods,
            updated=sum(1 for pod in pods if pod.node and not self._is_old[pod.key]),
            old_left=len(old),
            hangs=any(map(self._means_to_replace, old)),
            stuck=[simulation.stuck[key] for key in keys if key in simulation.stuck],
            assumed=[simulation.assumed[key] for key in keys if key in simulation.assumed],
            victims=[
                each.victim
                for each in simulation.preempted
                if each.by.key in self._is_old and each.victim.key not in self._is_old
            ],
        )

    def _means_to_replace(self, old: Pod) -> bool:
        return True

    def _own(self, pod: Pod, is_old: bool) -> None:
        self._is_old[pod.key] = is_old
        self.simulation.controlled[pod.key] = self

    def _create(self, pod: Pod, is_old: bool = False) -> bool:
        self._own(pod, is_old)
        return self.simulation.create(pod, None if is_old else self.workload)

    def _delete(self, keys: Iterable[str]) -> bool:
        """Return whether any of the pods was not terminating yet."""
        active = [key for key in keys if self.simulation.is_active(key)]
        for key in active:
            self.simulation.delete(key)
        return bool(active)

    def _free_name(self, name: str) -> str:
        """The name, with a suffix if a pod has it or has had it."""
        simulation, free, number = self.simulation, name, 1
        while (key := f"{self.workload.namespace}/{free}") in simulation.controlled or (
            simulation.get(key) or key in simulation.unmade
        ):
            number += 1
            free = f"{name}-{number}"
        return free
