"""The Deployment controller, which sets the sizes of ReplicaSets, and the ReplicaSet controller, which follows them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.rollouts.base import Revisions, Rollout
from kubenear.advice.rollouts.simulation import Simulation
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.readers.workloads import Rolling
from kubenear.manifests.sources import recreated
from kubenear.model.pod import Owner, Pod


class RolloutLimits(NamedTuple):
    """A rolling update's maxSurge and maxUnavailable, as numbers of pods."""

    surge: int
    unavailable: int


def limits(rolling: Rolling, replicas: int) -> RolloutLimits:
    """Resolve the strategy's percentages as the controller does. It never lets both limits be 0."""
    surge, unavailable = rolling.surge.rounded_up(replicas), rolling.unavailable.rounded_down(replicas)
    if surge == 0 and unavailable == 0:
        unavailable = 1
    return RolloutLimits(surge, min(replicas, unavailable))


def leaving_order(pods: Sequence[Pod], related: Sequence[Pod] = ()) -> list[Pod]:
    """Sort pods as a ReplicaSet scales down: first those that do not run, then those that share a node, then newest.

    `related` are the pods of its Deployment's other ReplicaSets, which count as sharing a node too.
    """
    crowding = Counter(pod.node for pod in (*pods, *related))
    return sorted(
        pods, key=lambda pod: (bool(pod.node), pod.health == "ready", -crowding[pod.node], -pod.started, pod.name)
    )


class _ReplicaSet(Struct):
    size: int
    keys: list[str]
    """Those of its active pods."""
    unmade: list[Pod]
    """The pods that it makes next, the first of them last. After these it makes copies of `model`."""
    model: Pod | None
    is_old: bool
    refused: Pod | None = None
    """The pod that it has last asked for in vain, and will ask for again."""


class DeploymentRollout(Rollout):
    """It also stands for a ReplicaSet on its own, which behaves as a paused Deployment with one set of pods."""

    def __init__(self, simulation: Simulation, workload: Workload, revisions: Revisions) -> None:
        super().__init__(simulation, workload, revisions)
        self.wanted = workload.replicas
        self._is_paused = workload.paused or not workload.controller.applies_template_changes
        by_owner: dict[Owner | None, list[Pod]] = {}
        for pod in sorted(revisions.old, key=lambda each: each.started):
            by_owner.setdefault(pod.owner, []).append(pod)
        self._old: list[_ReplicaSet] = []
        """The oldest comes first."""
        for owner, pods in by_owner.items():
            size = revisions.old_sizes.get(owner.name if owner else "") or len(pods)
            self._old.append(_ReplicaSet(size, [it.key for it in pods], [], recreated(pods[0], ""), is_old=True))
        current, model = [pod.key for pod in revisions.current], next(reversed(self._models.values()), None)
        size = revisions.current_size or len(current)
        self._new = _ReplicaSet(size, current, list(reversed(revisions.unmade)), model, is_old=False)
        if not workload.controller.applies_template_changes:
            self._new.keys, self._old = [*current, *(pod.key for pod in revisions.old)], []
        self._sets = [*self._old, self._new]
        self._copies = 0
        self._scale(revisions.replicas_before)

    def sync(self) -> bool:
        for each in self._sets:
            each.keys = [key for key in each.keys if self.simulation.is_active(key)]
        if sum(map(self._follow_size, self._sets)):
            return True
        if self._is_paused:
            return False
        sizes, rolling = [each.size for each in self._sets], self.workload.rolling
        if rolling:
            self._roll(limits(rolling, self.wanted))
        else:
            self._recreate()
        for each in reversed(self._sets):
            self._follow_size(each)
        return sizes != [each.size for each in self._sets]

    def _means_to_replace(self, old: Pod) -> bool:
        return not self._is_paused

    def _scale(self, replicas_before: int | None) -> None:
        """A change of replicas goes to the ReplicaSets that have pods, even if the template changes along with it."""
        active, rolling = [each for each in self._sets if each.size], self.workload.rolling
        if len(active) <= 1:
            (active or [self._new])[0].size = self.wanted
        elif rolling and replicas_before not in (None, self.wanted):
            total = sum(each.size for each in active)
            allowed = self.wanted + limits(rolling, self.wanted).surge if self.wanted else 0
            for each in active:
                each.size = int(each.size * allowed / total + 0.5)
            largest = max(active, key=lambda each: each.size)
            largest.size = max(0, largest.size + allowed - sum(each.size for each in active))

    def _recreate(self) -> None:
        for each in self._old:
            each.size = 0
        if not any(self.simulation.get(key) for key, is_old in self._is_old.items() if is_old):
            self._new.size = self.wanted

    def _roll(self, allowed: RolloutLimits) -> None:
        """Grow the new ReplicaSet up to the surge, and shrink the old ones for as long as enough pods are ready."""
        new, must_be_ready = self._new, self.wanted - allowed.unavailable
        room = self.wanted + allowed.surge - sum(each.size for each in self._sets)
        new.size = min(self.wanted, new.size + max(0, room))
        ready = [sum(map(self.simulation.is_ready, each.keys)) for each in self._sets]
        may_go = sum(each.size for each in self._old) + ready[-1] - must_be_ready
        if may_go <= 0:
            return
        for each, ready_in_it in zip(self._old, ready, strict=False):
            going = min(may_go, each.size - ready_in_it)
            each.size -= going
            may_go -= going
        may_go = max(0, sum(ready) - must_be_ready)
        for each in self._old:
            going = min(may_go, each.size)
            each.size -= going
            may_go -= going

    def _follow_size(self, replica_set: _ReplicaSet) -> bool:
        """Create or delete pods as the ReplicaSet's controller would. Return whether any has come or gone."""
        count = len(replica_set.keys)
        if count > replica_set.size:
            others = [pod for each in self._sets if each is not replica_set for pod in self._pods_of(each)]
            keys = [pod.key for pod in leaving_order(self._pods_of(replica_set), others)]
            self._delete(keys[: count - replica_set.size])
            replica_set.keys = keys[count - replica_set.size :]
        while len(replica_set.keys) < replica_set.size and (pod := self._next_pod(replica_set)):
            if not self._create(pod, replica_set.is_old):
                replica_set.refused = pod
                break
            replica_set.refused = None
            replica_set.keys.append(pod.key)
        if replica_set.refused and len(replica_set.keys) >= replica_set.size:
            self.simulation.stuck.pop(replica_set.refused.key, None)
        return len(replica_set.keys) != count

    def _pods_of(self, replica_set: _ReplicaSet) -> list[Pod]:
        simulation = self.simulation
        pods = [pod for pod in map(simulation.get, replica_set.keys) if pod]
        return [pod if simulation.is_ready(pod.key) else replace(pod, health="starting") for pod in pods]

    def _next_pod(self, replica_set: _ReplicaSet) -> Pod | None:
        if replica_set.refused:
            return replica_set.refused
        if replica_set.unmade:
            pod = replica_set.unmade.pop()
            return replace(pod, name=self._free_name(pod.name))
        if replica_set.model is None:
            return None
        self._copies += 1
        return replace(replica_set.model, name=self._free_name(f"{self.workload.name}-copy-{self._copies}"))
