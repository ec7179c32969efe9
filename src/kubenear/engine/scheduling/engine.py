"""Decisions on a changing cluster. The planner, the explainer and the live scheduler all come through here."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.scheduling.apply import Simulation, apply_decision
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.decision import Decision, NoPreemption, failed
from kubenear.engine.scheduling.failures import Diagnosis, NoNodes, Rejected, Unscorable, diagnose
from kubenear.engine.scheduling.preemption import Preemptor
from kubenear.engine.scheduling.registry import Registry, cache_size, default_profile
from kubenear.engine.scheduling.victims import VictimTable, WithoutLowerPriority
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import POD_DISRUPTION_BUDGET
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

CYCLES_AHEAD = 32
"""The engine always has room for this many cycles."""


class Engine:
    """It keeps what it has worked out for as long as the cluster's version counters say that it holds."""

    def __init__(self, cluster: Cluster, profiles: Sequence[Profile] = ()) -> None:
        self.cluster = cluster
        self._default = profiles[0] if profiles else default_profile()
        self._profiles = {profile.scheduler_name: profile for profile in profiles or [self._default]}
        self._simulation = Simulation(cluster)
        self._epoch = -1
        self._cycles_version: Hashable = None
        self._cycles: dict[Hashable, Cycle] = {}
        self._failures: dict[Cycle, tuple[Hashable, Decision]] = {}
        """The last failure of each cycle, with all else that it depended on."""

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
        """It is valid until anything changes but which pods are where."""
        self._drop_stale()
        cluster, key = self.cluster, pod.signature
        if pod.spec.volumes:
            key = key, cluster.storage.version
        if cluster.groups.joint:
            key = key, cluster.groups.joint_for(pod)
        if (devices := cluster.devices.cycle_key(pod)) is not None:
            # Whether a filter meets an error depends on which nodes reach it, and so on the placed pods.
            key = key, devices, cluster.pods.journal.end
        cycle = self._cycles.get(key)
        if cycle is None:
            if len(self._cycles) >= self._most_cycles:
                oldest = self._cycles.pop(next(iter(self._cycles)))
                self._failures.pop(oldest, None)
            cycle = self._cycles[key] = Cycle(cluster, self._registry, pod, self.profile(pod))
        return cycle

    def prepare(self, pods: Sequence[Pod]) -> None:
        """Make the cycles of pods that are about to be decided. It changes no decision.

        That is quicker than making each between two decisions, whose arrays displace this code in the CPU's caches.
        """
        last = None
        for pod in pods:
            # The cycle of a pod with volumes or devices may not outlast the decisions before its own.
            if pod.spec is not last and pod.spec.volumes is None and self.cluster.devices.cycle_key(pod) is None:
                self.cycle(pod)
            last = pod.spec

    @property
    def plugins(self) -> dict[str, Plugin]:
        self._drop_stale()
        return self._registry.plugins

    def filters(self, pod: Pod) -> list[Filter]:
        """Those of its cycle, without the cost of making one."""
        self._drop_stale()
        return self._registry.filters(pod, self.profile(pod))[0]

    def decide(self, pod: Pod, preempt: bool = True) -> Decision:
        """Where the pod would go now. The cluster is left as it is."""
        cycle, nodes = self.cycle(pod), self.cluster.nodes
        feasible = cycle.feasible(pod)
        row = nodes.rows.get(pod.nominated_node)
        if row is None or not feasible[row]:
            row = cycle.ranking.best(feasible)
            if row is None:
                return self._fail(pod, cycle, preempt)
            if cycle.scoring_fault and len(cycle.ranking.contenders(feasible)) > 1:
                return failed(Unscorable(cycle.scoring_fault), len(nodes))
        return Decision(nodes.names[row], cycle.near.distance(row) if cycle.near else None, cycle.reservations(row))

    def simulate(self, pod: Pod, decision: Decision) -> None:
        """Apply a decision to the cluster alone, as a plan does."""
        apply_decision(self._simulation, pod, decision)

    def may_preempt(self, pod: Pod) -> bool:
        """Whether DefaultPreemption runs for the pod. It does not while the disruption budgets are unknown."""
        return self.profile(pod).preempts and POD_DISRUPTION_BUDGET not in self.cluster.unreadable

    def preemptor(self, cycle: Cycle) -> Preemptor:
        return Preemptor(cycle)

    def without_lower_priority(self, priority: int) -> WithoutLowerPriority:
        """Every node without its pods of lower priority."""
        return WithoutLowerPriority(self.cluster.lasting(VictimTable), priority)

    def _drop_stale(self) -> None:
        cluster = self.cluster
        version = (
            cluster.epoch,
            cluster.nodes.images_version,
            cluster.pods.term_generation,
            cluster.spread_selectors_version,
            cluster.declared_groups_version,
        )
        if version == self._cycles_version:
            return
        self._cycles_version, self._cycles, self._failures = version, {}, {}
        if self._epoch != cluster.epoch:
            self._epoch, self._registry = cluster.epoch, Registry(cluster)
            self._most_cycles = cache_size(cluster) // 2

    def _fail(self, pod: Pod, cycle: Cycle, preempt: bool) -> Decision:
        cluster, node_count = self.cluster, len(self.cluster.nodes)
        if not node_count:
            return failed(NoNodes(), node_count)
        if cycle.rejection:
            return failed(Rejected(cycle.rejection), node_count, keeps_nomination=True)
        # While nothing changes, a replica fails as the one before it did.
        nomination = (pod.key, pod.nominated_node) if pod.nominated_node else None
        inputs = cluster.pods.journal.end, cluster.budgets_and_nominees_version, preempt, nomination
        known = self._failures.get(cycle)
        if known is None or known[0] != inputs:
            diagnosis = diagnose(cycle.check_results(pod), node_count)
            if preempt and self.may_preempt(pod):
                decision = self._preempt(pod, cycle, diagnosis)
            else:
                decision = failed(diagnosis.failure, node_count, keeps_nomination=True)
            known = self._failures[cycle] = inputs, decision
        return known[1]

    def _preempt(self, pod: Pod, cycle: Cycle, diagnosis: Diagnosis) -> Decision:
        """As in kube-scheduler, the pod loses its nomination only if it may look for victims, and finds none."""
        nodes, failure = self.cluster.nodes, diagnosis.failure
        never = pod.spec.preemption_policy == "Never"
        if not self.cluster.pods.any_below(pod.priority):
            return failed(failure, len(nodes), keeps_nomination=never)
        if never:
            return failed(failure, len(nodes), NoPreemption.POLICY_NEVER, keeps_nomination=True)
        nominated = nodes.rows.get(pod.nominated_node)
        may_help_there = nominated is not None and diagnosis.resolvable[nominated]
        if may_help_there and self.cluster.pods.has_leaving_victim(pod.nominated_node, pod.priority):
            return failed(failure, len(nodes), NoPreemption.AWAITS_VICTIMS, keeps_nomination=True)
        eviction = self.preemptor(cycle).choose(pod, diagnosis.resolvable)
        if eviction is None:
            return failed(failure, len(nodes), NoPreemption.WOULD_NOT_HELP)
        reservations = cycle.reservations(nodes.rows[eviction.node])
        return replace(failed(failure, len(nodes)), eviction=eviction, reservations=reservations)
