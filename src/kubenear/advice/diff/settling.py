"""The state in which a cluster comes to rest, with the files applied or without them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.rollouts.base import Outcome, Revisions, Rollout
from kubenear.advice.rollouts.registry import is_modelled, rollout_of
from kubenear.advice.rollouts.simulation import Simulation
from kubenear.advice.whatif.budgets import BudgetLedger
from kubenear.advice.whatif.rollout import missing_pods, revisions_of
from kubenear.engine.state.cluster import Cluster
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.families import Families
from kubenear.model.identity import CRON_JOB, Identity
from kubenear.model.pod import Pod
from kubenear.model.storage import NO_PROVISIONER


class Target(NamedTuple):
    """A workload whose controller is simulated."""

    workload: Workload
    before: Workload | None = None
    """As the cluster has it now."""
    has_new_template: bool = False


class Settled(NamedTuple):
    context: AdviceContext
    """Its pods are those that exist in the end."""
    simulation: Simulation
    outcomes: dict[Identity, Outcome]


def settle(
    read: AdviceContext, existing: Sequence[Pod], planned: Sequence[Pod], targets: Collection[Target]
) -> Settled:
    """Run the controllers and the scheduler from the `existing` pods on. The cluster of `read` keeps the result.

    `planned` are the pods that have yet to be made. A target of a kind that is followed step by step makes its own.
    """
    context = AdviceContext(read.engine, [*existing, *planned], read.sources)
    for pod in read.pods:
        if pod.node and not pod.uid:
            read.cluster.set_pod(pod.key, None)
        read.sources.quotas.delete(pod)
    _provision_anywhere(context.cluster)
    simulation = Simulation(context)
    for pod in existing:
        if not pod.finished:
            simulation.add(pod)
    _work_out_budgets(context)
    workloads = context.sources.workloads.values()
    have, lack = Families(workloads, existing), Families(workloads, planned)
    unmade = {target.workload.identity: _planned_pods(target.workload, lack) for target in targets}
    of_targets = {pod.key for pods in unmade.values() for pod in pods}
    simulation.unmade = {pod.key: (pod, context.workload_of(pod)) for pod in planned if pod.key not in of_targets}
    for workload, *_ in targets:
        # No other workload's new pod may take one of these names.
        for name in workload.controller.stable_names(workload):
            simulation.controlled[f"{workload.namespace}/{name}"] = None
    rollouts: dict[Identity, Rollout] = {}
    for target in targets:
        identity = target.workload.identity
        revisions = _revisions(context, target, have, unmade[identity])
        rollouts[identity] = rollout_of(simulation, target.workload, revisions)
    hopeless = _hopeless(simulation)
    for pod in hopeless:
        del simulation.pending[pod.key]
    simulation.run(list(rollouts.values()))
    for pod in hopeless:
        simulation.add(pod)
    simulation.run(list(rollouts.values()))
    outcomes = {identity: rollout.outcome() for identity, rollout in rollouts.items()}
    return Settled(_at_rest(simulation, (pod for pod in existing if pod.finished)), simulation, outcomes)


def _planned_pods(workload: Workload, families: Families) -> list[Pod]:
    child = workload.controller.planned_child(workload)
    return list({pod.key: pod for pod in (*families.pods(workload), *(families.pods(child) if child else ()))}.values())


def _work_out_budgets(context: AdviceContext) -> None:
    """Preemption goes by what a budget allows, which no controller has written yet for one from a file."""
    ledger = BudgetLedger(context)
    for budget in [each for each in context.cluster.budgets.values() if each.status is None]:
        context.cluster.change(replace(budget, allowed=max(0, ledger.status(budget).spare_pods)))


def _hopeless(simulation: Simulation) -> list[Pod]:
    """The Pending pods of other workloads that no room left by a rollout would help. They need be tried only once."""
    context = simulation.context
    others = [pod for pod in simulation.pending.values() if pod.key not in simulation.controlled]
    if not others:
        return []
    with context.cluster.trial():
        for key in simulation.controlled:
            context.cluster.set_pod(key, None)
        decisions = [(pod, context.engine.decide(pod)) for pod in others if not pod.network.may_have_size]
    return [pod for pod, decision in decisions if not (decision.node or decision.eviction)]


def _provision_anywhere(cluster: Cluster) -> None:
    """A new Immediate claim gets its volume soon, in a zone that is not known. It is taken to be one that suits."""
    storage = cluster.storage
    for name in {each.storage_class for each in storage.claims.values() if not (each.uid or each.volume)}:
        storage_class = storage.classes.get(name or "")
        if storage_class and storage_class.provisioner != NO_PROVISIONER:
            cluster.change(replace(storage_class, delayed=True))


def _revisions(context: AdviceContext, target: Target, have: Families, planned: list[Pod]) -> Revisions:
    workload = target.workload
    living = [pod for pod in have.pods(workload) if not (pod.finished or pod.terminating)]
    if workload.controller.kind == CRON_JOB:
        # One more run is tried, and the Jobs that it has now are left alone.
        return Revisions((), (), missing_pods(context, workload) if target.has_new_template else planned)
    if not is_modelled(workload):
        return Revisions(living, (), planned) if target.has_new_template else Revisions((), living, planned)
    children = have.children[workload.identity]
    return revisions_of(context, workload, living, children, target.has_new_template, target.before)


def _at_rest(simulation: Simulation, finished: Iterable[Pod]) -> AdviceContext:
    """The budgets lose the statuses that they were read with, which were of other pods."""
    context = simulation.context
    for budget in list(context.cluster.budgets.values()):
        context.cluster.change(replace(budget, status=None))
    pods = [*context.cluster.pods.by_key.values(), *simulation.pending.values(), *finished]
    return AdviceContext(context.engine, pods, context.sources)
