"""Why a pod is Pending: each of the ways in which it can be, told apart."""

from collections.abc import Hashable

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.stages import advice_for
from kubenear.advice.words import agree, either, names
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode, StageRole
from kubenear.engine.groups.failures import AwaitsOldRevision, GroupFailure, MembersMissing
from kubenear.engine.plugins.node_affinity import NODE_NAMES
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread import SPREAD
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures, Step, awaited_pods
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.labels import TEMPLATE_HASH
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim
from kubenear.results.placement import Cause


def cause_of(context: AdviceContext, pod: Pod, failure: Failure | None) -> Cause:
    """For a pod that has no node, in the cluster as it is now. `failure` is that of its decision."""
    if not len(context.cluster.nodes):
        return Cause("no-nodes", "there are no nodes")
    if leaving := awaited_pods(context.engine, pod):
        verb = agree(len(leaving), "has", "have")
        summary = f"it is nominated to {pod.nominated_node}, and waits until {names(leaving)} {verb} left"
        return Cause("victims", summary, ("nothing needs to change; it takes their grace period",))
    failures = FilterFailures(context.engine, pod)
    if failures.rejection:
        return _rejected(context, pod, failures.rejection)
    if isinstance(failure, MembersMissing):
        return Cause("group-members", failure.reason)
    if isinstance(failure, GroupFailure) and (failures.feasible() or isinstance(failure, AwaitsOldRevision)):
        return Cause("group", failure.reason)
    if not failures.feasible():
        return blocked(context, failures)
    if failures.scoring_fault:
        return Cause("invalid", f"it cannot be scored: {failures.scoring_fault.detail}")
    if context.group_of(pod):
        # A group that has started goes by the reasons of its first member, which need not be this one's.
        return Cause("group", failure.message(len(context.cluster.nodes)) if failure else "")
    fact = "a scheduler tries it again then, so nothing needs to change"
    return Cause("queue-order", "it fits only once pods that come later in the queue have had their turn", (fact,))


def cause_key(context: AdviceContext, pod: Pod) -> Hashable:
    """Pods with equal keys that fail in one state of the cluster have the same cause.

    It is the signature, with the filters in place of the labels, so that pods that differ only in an index share it.
    """
    nomination = (pod.key, pod.nominated_node) if pod.nominated_node else None
    return pod.signature_with_labels([TEMPLATE_HASH]), tuple(context.engine.filters(pod)), nomination


def blocked(context: AdviceContext, failures: FilterFailures) -> Cause:
    """What rules out the last of the nodes, and what left only those."""

    def clause_of(step: Step) -> Clause:
        return advice_for(step.failure.stage).clause(
            CauseContext(context, failures, step.failure, step.failed, step.left)
        )

    *earlier, last = failures.steps()
    clauses, facts, asides = [], [], []
    for step in earlier:
        clause, more = clause_of(step)
        if step.failure.stage.role is StageRole.PINS or step.failure.stage is NODE_NAMES:
            # What ties the pod to some nodes is part of the cause. Other stages are, only when they end the choice.
            clauses.append(clause)
            facts += more
        elif not _is_covered_by(step.failure, last.failure):
            asides.append(clause)
    clause, more = clause_of(last)
    summary = f"{'; '.join(clauses)}, but {clause}" if clauses else clause
    return Cause(last.failure.stage.kind, summary, tuple(dict.fromkeys([*facts, *more, *asides])))


def _is_covered_by(earlier: FilterFailure, last: FilterFailure) -> bool:
    """Whether the last clause says all that an earlier one would."""
    if earlier.stage is RESOURCES:
        return earlier.subject == last.subject
    return last.stage is SPREAD and earlier.stage.role is StageRole.EXCLUDES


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


def _rejected(context: AdviceContext, pod: Pod, rejection: PreFilterRejection) -> Cause:
    match rejection.code:
        case RejectionCode.GATED:
            gates = f"{agree(len(pod.spec.gates), 'gate', 'gates')} {either(pod.spec.gates, 'and')}"
            fact = "no scheduler tries it until whoever set a gate removes it"
            return Cause("gates", f"it waits for the scheduling {gates}", (fact,))
        case RejectionCode.UNSUPPORTED | RejectionCode.UNREADABLE_KIND:
            return Cause("unsupported", rejection.message)
        case RejectionCode.BAD_ANNOTATION:
            return Cause("annotation", rejection.message)
        case RejectionCode.CLAIM_MISSING:
            return _missing_claim(context, pod, rejection.subject)
        case RejectionCode.CLAIM_UNBOUND:
            return _unbound_claim(context, context.cluster.storage.claims[pod.namespace, rejection.subject])
        case RejectionCode.CLAIM_UNUSABLE:
            return Cause("claim", rejection.message)
    return Cause("invalid", ": ".join(filter(None, (rejection.message, rejection.detail))))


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
