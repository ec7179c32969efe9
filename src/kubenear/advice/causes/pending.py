"""Why a pod is Pending: each of the ways in which it can be, told apart."""

from kubenear.advice.causes.clauses import clause_of
from kubenear.advice.causes.context import CauseContext
from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.words import agree, either, names
from kubenear.engine.framework.plugin import PreFilterRejection, Stage
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.cycle import UNSUPPORTED
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.network import NETWORK_TOPOLOGY
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim
from kubenear.results.placement import Cause

_TIES = (Stage.NODE_NAMES, Stage.VOLUMES, Stage.VOLUME_ZONES, Stage.POD_AFFINITY, Stage.MAX_DISTANCE)
"""These are part of the cause whenever they narrow the choice. Other obstacles are, only when they end it."""


def cause_of(context: AdviceContext, pod: Pod, message: str | None) -> Cause:
    """For a pod that has no node. `message` is that of its decision."""
    if not len(context.cluster.nodes):
        return Cause("no-nodes", "there are no nodes")
    failures = FilterFailures(context.engine, pod)
    if failures.rejection:
        return _refused(context, pod, failures.rejection)
    if leaving := victims_of(context, pod):
        verb = agree(len(leaving), "has", "have")
        summary = f"it is nominated to {pod.nominated_node}, and waits until {names(leaving)} {verb} left"
        return Cause("victims", summary, ("nothing needs to change; it takes their grace period",))
    group = (message or "").partition(" nodes are available: ")[2].partition(" preemption: ")[0].removesuffix(".")
    if group.startswith("group ") and (failures.feasible() or "waits for" in group):
        return Cause("group-members" if "waits for its members" in group else "group", group)
    if failures.feasible():
        fault = failures.scoring_fault
        return Cause("invalid", f"it cannot be scored: {fault.detail}") if fault else Cause("group", message or "")
    return blocked(context, failures)


def blocked(context: AdviceContext, failures: FilterFailures) -> Cause:
    """What rules out the last of the nodes, and what left only those."""
    *earlier, last = failures.steps()
    clauses, facts, aside = [], [], []
    for step in earlier:
        clause, more = clause_of(CauseContext(context, failures, step.failure, step.failed, step.left))
        same = (step.failure.stage, step.failure.subject) == (Stage.RESOURCES, last.failure.subject)
        told = last.failure.stage is Stage.SPREAD and step.failure.stage in (Stage.TAINTS, Stage.CORDONS)
        if step.failure.stage in _TIES:
            clauses.append(clause)
            facts += more
        elif not (same or told):
            aside.append(clause)
    clause, more = clause_of(CauseContext(context, failures, last.failure, last.failed, last.left))
    summary = f"{'; '.join(clauses)}, but {clause}" if clauses else clause
    return Cause(kind_of(last.failure.stage), summary, tuple(dict.fromkeys([*facts, *more, *aside])))


def kind_of(stage: Stage) -> str:
    return stage.name.lower().replace("_", "-")


def victims_of(context: AdviceContext, pod: Pod) -> list[Pod]:
    there = context.cluster.pods.by_node.get(pod.nominated_node, {}).values()
    return [each for each in there if each.terminating and each.priority < pod.priority]


def unserved(context: AdviceContext, pod: Pod) -> Cause | None:
    """A pod of a cluster shows whether any scheduler has tried it. One from a file may be meant for kubenear."""
    name = pod.spec.scheduler_name
    if pod.node or name in context.schedulers or (name == OWN_SCHEDULER and not pod.uid):
        return None
    fix = "" if name == OWN_SCHEDULER else did_you_mean(name, sorted({OWN_SCHEDULER, *context.schedulers}))
    if pod.uid:
        fact = "no scheduler has bound or rejected any pod with that name"
        facts = (fact, "is `kubenear run` up?") if name == OWN_SCHEDULER else (fact,)
        return Cause("scheduler", f"nobody serves its schedulerName {quoted(name)}{fix}", facts)
    fact = "unless such a scheduler runs, the pod stays Pending, with no event"
    return Cause("scheduler", f"nothing in the input serves its schedulerName {quoted(name)}{fix}", (fact,))


def _refused(context: AdviceContext, pod: Pod, rejection: PreFilterRejection) -> Cause:
    if rejection.plugin == "SchedulingGates":
        gates = f"{agree(len(pod.spec.gates), 'gate', 'gates')} {either(pod.spec.gates, 'and')}"
        return Cause(
            "gates",
            f"it waits for the scheduling {gates}",
            ("no scheduler tries it until whoever set a gate removes it",),
        )
    if rejection.plugin == UNSUPPORTED:
        return Cause("unsupported", rejection.message)
    if rejection.plugin == NETWORK_TOPOLOGY:
        return Cause("annotation", rejection.message)
    if not rejection.plugin.startswith("Volume"):
        return Cause("invalid", f"{rejection.message}: {rejection.detail}")
    storage = context.cluster.storage
    for name in pod.claims:
        if (claim := storage.claims.get((pod.namespace, name))) is None:
            return _missing_claim(context, pod, name)
        if "unbound immediate" in rejection.message and not (claim.bound or storage.is_delayed(claim)):
            return _unbound_claim(context, claim)
    return Cause("claim", rejection.message)


def _missing_claim(context: AdviceContext, pod: Pod, name: str) -> Cause:
    claims = context.cluster.storage.claims
    fix = did_you_mean(name, sorted(each for namespace, each in claims if namespace == pod.namespace))
    homes = sorted(namespace for namespace, each in claims if each == name)
    facts = (f"namespace {homes[0]} has one of that name, but a pod can use only its own namespace's",) if homes else ()
    return Cause(
        "claim", f"its PersistentVolumeClaim {quoted(name)} does not exist in namespace {pod.namespace}{fix}", facts
    )


def _unbound_claim(context: AdviceContext, claim: Claim) -> Cause:
    classes, name = context.cluster.storage.classes, claim.storage_class
    if claim.volume:
        why = f"it asks for volume {claim.volume}, and the binding is not complete"
    elif not name:
        why = "it names no StorageClass and got no default, so it waits for a volume made by hand"
    elif name not in classes:
        why = f"there is no StorageClass {quoted(name)}{did_you_mean(name, sorted(classes))}"
    else:
        why = f"class {name} binds at once, and {classes[name].provisioner} has not made the volume"
    return Cause("claim", f"its PersistentVolumeClaim {quoted(claim.name)} is not bound: {why}")
