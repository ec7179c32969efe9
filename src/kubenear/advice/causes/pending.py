"""Why a pod is Pending: each of the ways in which it can be, told apart."""

from kubenear.advice.causes.clauses import tell
from kubenear.advice.causes.telling import Telling
from kubenear.advice.situation import OWN_SCHEDULER, Situation
from kubenear.advice.words import agree, either, names
from kubenear.engine.cycle import UNSUPPORTED
from kubenear.engine.obstacles import Obstacles
from kubenear.engine.rule import Refusal, Stage
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.network import NETWORK_TOPOLOGY
from kubenear.model.pod import Pod
from kubenear.model.results import Cause
from kubenear.model.storage import Claim

_TIES = (Stage.NODE_NAMES, Stage.VOLUMES, Stage.VOLUME_ZONES, Stage.POD_AFFINITY, Stage.MAX_DISTANCE)
"""These are part of the cause whenever they narrow the choice. Other obstacles are, only when they end it."""


def cause_of(situation: Situation, pod: Pod, message: str | None) -> Cause:
    """For a pod that has no node. `message` is that of its decision."""
    if not len(situation.cluster.nodes):
        return Cause("no-nodes", "there are no nodes")
    obstacles = Obstacles(situation.engine, pod)
    if obstacles.refusal:
        return _refused(situation, pod, obstacles.refusal)
    if leaving := victims_of(situation, pod):
        verb = agree(len(leaving), "has", "have")
        summary = f"it is nominated to {pod.nominated_node}, and waits until {names(leaving)} {verb} left"
        return Cause("victims", summary, ("nothing needs to change; it takes their grace period",))
    group = (message or "").partition(" nodes are available: ")[2].partition(" preemption: ")[0].removesuffix(".")
    if group.startswith("group ") and (obstacles.feasible() or "waits for" in group):
        return Cause("group-members" if "waits for its members" in group else "group", group)
    if obstacles.feasible():
        fault = obstacles.scoring_fault
        return Cause("invalid", f"it cannot be scored: {fault.detail}") if fault else Cause("group", message or "")
    return blocked(situation, obstacles)


def blocked(situation: Situation, obstacles: Obstacles) -> Cause:
    """What rules out the last of the nodes, and what left only those."""
    *earlier, last = obstacles.steps()
    clauses, facts, aside = [], [], []
    for step in earlier:
        clause, more = tell(Telling(situation, obstacles, step.obstacle, step.failed, step.left))
        same = (step.obstacle.stage, step.obstacle.subject) == (Stage.RESOURCES, last.obstacle.subject)
        told = last.obstacle.stage is Stage.SPREAD and step.obstacle.stage in (Stage.TAINTS, Stage.CORDONS)
        if step.obstacle.stage in _TIES:
            clauses.append(clause)
            facts += more
        elif not (same or told):
            aside.append(clause)
    clause, more = tell(Telling(situation, obstacles, last.obstacle, last.failed, last.left))
    summary = f"{'; '.join(clauses)}, but {clause}" if clauses else clause
    return Cause(kind_of(last.obstacle.stage), summary, tuple(dict.fromkeys([*facts, *more, *aside])))


def kind_of(stage: Stage) -> str:
    return stage.name.lower().replace("_", "-")


def victims_of(situation: Situation, pod: Pod) -> list[Pod]:
    there = situation.cluster.pods.by_node.get(pod.nominated_node, {}).values()
    return [each for each in there if each.terminating and each.priority < pod.priority]


def unserved(situation: Situation, pod: Pod) -> Cause | None:
    """A pod of a cluster shows whether any scheduler has tried it. One from a file may be meant for kubenear."""
    name = pod.spec.scheduler_name
    if pod.node or name in situation.schedulers or (name == OWN_SCHEDULER and not pod.uid):
        return None
    mend = "" if name == OWN_SCHEDULER else did_you_mean(name, sorted({OWN_SCHEDULER, *situation.schedulers}))
    if pod.uid:
        fact = "no scheduler has bound or rejected any pod with that name"
        facts = (fact, "is `kubenear run` up?") if name == OWN_SCHEDULER else (fact,)
        return Cause("scheduler", f"nobody serves its schedulerName {quoted(name)}{mend}", facts)
    fact = "unless such a scheduler runs, the pod stays Pending, with no event"
    return Cause("scheduler", f"nothing in the input serves its schedulerName {quoted(name)}{mend}", (fact,))


def _refused(situation: Situation, pod: Pod, refusal: Refusal) -> Cause:
    if refusal.plugin == "SchedulingGates":
        gates = f"{agree(len(pod.spec.gates), 'gate', 'gates')} {either(pod.spec.gates, 'and')}"
        return Cause(
            "gates",
            f"it waits for the scheduling {gates}",
            ("no scheduler tries it until whoever set a gate removes it",),
        )
    if refusal.plugin == UNSUPPORTED:
        return Cause("unsupported", refusal.message)
    if refusal.plugin == NETWORK_TOPOLOGY:
        return Cause("annotation", refusal.message)
    if not refusal.plugin.startswith("Volume"):
        return Cause("invalid", f"{refusal.message}: {refusal.detail}")
    storage = situation.cluster.storage
    for name in pod.claims:
        if (claim := storage.claims.get((pod.namespace, name))) is None:
            return _missing_claim(situation, pod, name)
        if "unbound immediate" in refusal.message and not (claim.bound or storage.is_delayed(claim)):
            return _unbound_claim(situation, claim)
    return Cause("claim", refusal.message)


def _missing_claim(situation: Situation, pod: Pod, name: str) -> Cause:
    claims = situation.cluster.storage.claims
    mend = did_you_mean(name, sorted(each for namespace, each in claims if namespace == pod.namespace))
    homes = sorted(namespace for namespace, each in claims if each == name)
    facts = (f"namespace {homes[0]} has one of that name, but a pod can use only its own namespace's",) if homes else ()
    return Cause(
        "claim", f"its PersistentVolumeClaim {quoted(name)} does not exist in namespace {pod.namespace}{mend}", facts
    )


def _unbound_claim(situation: Situation, claim: Claim) -> Cause:
    classes, name = situation.cluster.storage.classes, claim.storage_class
    if claim.volume:
        why = f"it asks for volume {claim.volume}, and the binding is not complete"
    elif not name:
        why = "it names no StorageClass and got no default, so it waits for a volume made by hand"
    elif name not in classes:
        why = f"there is no StorageClass {quoted(name)}{did_you_mean(name, sorted(classes))}"
    else:
        why = f"class {name} binds at once, and {classes[name].provisioner} has not made the volume"
    return Cause("claim", f"its PersistentVolumeClaim {quoted(claim.name)} is not bound: {why}")
