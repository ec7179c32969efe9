"""Decisions on a changing cluster. The planner, the explainer and the live scheduler all come through here."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.fit_error import (
    AWAITS_VICTIMS,
    NEVER_PREEMPTS,
    NO_NODES,
    NO_VICTIMS,
    diagnose,
    unavailable,
)
from kubenear.engine.scheduling.preemption import Eviction, PreemptionCosts, Preemptor
from kubenear.engine.scheduling.registry import Registry, cache_size
from kubenear.engine.scheduling.victims import VictimTable, WithoutLowerPriority
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_MOST_COSTS = 64


class Decision(Struct, frozen=True, gc=False):
    """A node, or a message. With the message there may be a node that evictions would free."""

    node: str | None
    distance: float | None = None
    message: str | None = None
    eviction: Eviction | None = None
    keeps_room: bool = False
    """Its victims are still leaving, so its nomination stands."""


class Engine:
    def __init__(self, cluster: Cluster, profiles: Sequence[Profile] = (Profile(),)) -> None:
        self.cluster = cluster
        self._profiles = {profile.scheduler_name: profile for profile in profiles}
        self._default = profiles[0]
        self._epoch = self._rows_version = self._term_generation = self._spread_selectors_version = -1

    def on(self, cluster: Cluster) -> "Engine":
        """One with the same profiles, for another cluster."""
        return Engine(cluster, list(self._profiles.values()))

    @property
    def scheduler_names(self) -> list[str]:
        return list(self._profiles)

    def profile(self, pod: Pod) -> Profile:
        """The one that the pod names, else the first."""
        return self._profiles.get(pod.spec.scheduler_name, self._default)

    def cycle(self, pod: Pod) -> Cycle:
        cluster = self.cluster
        if self._epoch != cluster.epoch:
            self._epoch, self._term_generation = cluster.epoch, -1
            self._registry, self._costs = Registry(cluster), lru_cache(_MOST_COSTS)(lambda *_: PreemptionCosts(cluster))
            if self._rows_version != cluster.rows_version:
                self._rows_version, self._victim_table = cluster.rows_version, VictimTable(cluster)
        if (
            self._term_generation != cluster.pods.term_generation
            or self._spread_selectors_version != cluster.spread_selectors_version
        ):
            self._term_generation, self._spread_selectors_version = (
                cluster.pods.term_generation,
                cluster.spread_selectors_version,
            )
            self._cycles: dict[Hashable, Cycle] = {}
            self._failures: dict[Cycle, tuple[Hashable, Decision]] = {}
        key: Hashable = pod.spec, pod.labels, pod.namespace, pod.network, pod.owner
        if pod.spec.volumes:
            key = key, tuple(pod.claims), cluster.storage.version
        cycle = self._cycles.get(key)
        if cycle is None:
            if len(self._cycles) >= cache_size(cluster) // 2:
                oldest = self._cycles.pop(next(iter(self._cycles)))
                self._failures.pop(oldest, None)
            cycle = self._cycles[key] = Cycle(cluster, self._registry, pod, self.profile(pod))
        return cycle

    def decide(self, pod: Pod, preempt: bool = True) -> Decision:
        """Where the pod would go now. The cluster is left as it is."""
        cycle, nodes = self.cycle(pod), self.cluster.nodes
        feasible = cycle.feasible(pod)
        row = nodes.rows.get(pod.nominated_node)
        if row is None or not feasible[row]:
            if (row := cycle.best(feasible)) is None:
                return self._fail(pod, cycle, preempt)
            if cycle.scoring_fault and len(cycle.contenders(feasible)) > 1:
                return Decision(None, message=cycle.scoring_fault.message)
        return Decision(nodes.names[row], cycle.near.distance(row) if cycle.near else None)

    def carry_out(self, pod: Pod, decision: Decision) -> None:
        """Change the cluster as the decision would: evict its victims, reserve volumes and place the pod."""
        cluster, node = self.cluster, decision.node
        binder = self.cycle(pod).binder if pod.spec.volumes else None
        if decision.eviction:
            node = cluster.nodes.names[decision.eviction.row]
            self._evict(pod, node, decision.eviction)
        if node is None:
            return
        for reserved in binder.reservations(cluster.nodes.rows[node]) if binder else ():
            cluster.change(reserved)
        cluster.set_pod(pod.key, replace(pod, node=node))

    def preemptor(self, cycle: Cycle) -> Preemptor:
        return Preemptor(cycle, self._victim_table, self._costs)

    def without_lower_priority(self, priority: int) -> WithoutLowerPriority:
        """Every node without its pods of lower priority. Call `cycle` first."""
        self._victim_table.sync()
        return WithoutLowerPriority(self._victim_table, priority)

    def _evict(self, pod: Pod, node: str, eviction: Eviction) -> None:
        cluster = self.cluster
        for victim in eviction.victims:
            cluster.set_pod(victim.key, None)
            for budget in cluster.protecting(victim):
                if budget.allowed > 0 and victim.name not in budget.disrupted:
                    cluster.change(replace(budget, allowed=budget.allowed - 1))
        for key, other in list(cluster.nominees.items()):
            if other.nominated_node == node and other.priority < pod.priority:
                cluster.set_pod(key, None)

    def _fail(self, pod: Pod, cycle: Cycle, preempt: bool) -> Decision:
        cluster = self.cluster
        if not len(cluster.nodes):
            return Decision(None, message=NO_NODES)
        if cycle.rejection:
            return Decision(None, message=unavailable(len(cluster.nodes), cycle.rejection.message))
        # While nothing changes, a replica fails as the one before it did.
        moment = cluster.pods.journal.end, cluster.settings_version, preempt, pod.nominated_node and pod.key
        known = self._failures.get(cycle)
        if known is None or known[0] != moment:
            message, resolvable = diagnose(cycle.outcomes(pod), len(cluster.nodes))
            decision = Decision(None, message=message)
            if preempt and cycle.profile.preempts and min(cluster.pods.priorities, default=pod.priority) < pod.priority:
                decision = self._preempt(pod, cycle, message, resolvable)
            known = self._failures[cycle] = moment, decision
        return known[1]

    def _preempt(self, pod: Pod, cycle: Cycle, message: str, resolvable: Mask) -> Decision:
        if pod.spec.preemption_policy == "Never":
            return Decision(None, message=f"{message} {NEVER_PREEMPTS}")
        if self._awaits_victims(pod, resolvable):
            return Decision(None, message=f"{message} {AWAITS_VICTIMS}", keeps_room=True)
        eviction = self.preemptor(cycle).choose(pod, resolvable)
        if eviction is None:
            return Decision(None, message=f"{message} {NO_VICTIMS}")
        return Decision(None, message=message, eviction=eviction)

    def _awaits_victims(self, pod: Pod, resolvable: Mask) -> bool:
        row = self.cluster.nodes.rows.get(pod.nominated_node)
        if row is None or not resolvable[row]:
            return False
        others = self.cluster.pods.by_node.get(pod.nominated_node, {}).values()
        return any(other.preempted and other.priority < pod.priority for other in others)
