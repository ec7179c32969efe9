"""The StatefulSet controller: it fills the ordinals, removes those beyond them, and updates from the highest down."""

from kubenear.advice.rollouts.base import Revisions, Rollout
from kubenear.advice.rollouts.simulation import Simulation
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.sources import recreated
from kubenear.model.labels import as_int64
from kubenear.model.pod import Pod


def ordinal_of(pod: Pod) -> int:
    return as_int64(pod.name.rpartition("-")[2]) or 0


class StatefulSetRollout(Rollout):
    def __init__(self, simulation: Simulation, workload: Workload, revisions: Revisions) -> None:
        super().__init__(simulation, workload, revisions)
        self.wanted = workload.replicas
        self._keys = [f"{workload.namespace}/{name}" for name in workload.controller.stable_names(workload)]
        wanted = set(self._keys)
        surplus = [pod for pod in (*revisions.old, *revisions.current) if pod.key not in wanted]
        self._surplus = [pod.key for pod in sorted(surplus, key=ordinal_of)]
        self._to_update = [] if workload.updates_on_delete else self._keys[workload.partition :]
        kept = set(self._keys[: workload.partition])
        self._old_models = {pod.key: recreated(pod, pod.name) for pod in revisions.old if pod.key in kept}
        """A pod below the partition is made again as it was."""

    def sync(self) -> bool:
        simulation, is_ordered, has_changed = self.simulation, self.workload.one_at_a_time, False
        for key in self._keys:
            if simulation.get(key) is None and (pod := self._old_models.get(key) or self._models.get(key)):
                if not self._create(pod, is_old=key in self._old_models):
                    return has_changed
                has_changed = True
            if is_ordered and not simulation.is_ready(key):
                return has_changed
        self._surplus = [key for key in self._surplus if simulation.get(key)]
        if is_ordered and self._surplus:
            return self._remove_highest()
        return self._delete(self._surplus) or self._update_highest() or has_changed

    def _means_to_replace(self, old: Pod) -> bool:
        return old.key in self._to_update

    def _remove_highest(self) -> bool:
        """A pod that is not ready is removed only if all those below it are."""
        *lower, highest = self._surplus
        is_ready = self.simulation.is_ready
        return (is_ready(highest) or all(map(is_ready, lower))) and self._delete([highest])

    def _update_highest(self) -> bool:
        """One pod is replaced at a time, even with the Parallel policy, and only once those above it are ready."""
        for key in reversed(self._to_update):
            if self._is_old.get(key):
                return self._delete([key])
            if not self.simulation.is_ready(key):
                break
        return False
