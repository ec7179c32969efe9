"""Why a pod is Pending: each of the ways in which it can be, told apart."""

from collections.abc import Hashable

from kubenear.advice.additions import added_limits_on_nodes
from kubenear.advice.admission_causes import cause_before_scheduling
from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.pre_filter import cause_of_rejection
from kubenear.advice.context import OWN_SCHEDULER, AdviceContext
from kubenear.advice.stages import advice_for
from kubenear.advice.words import agree, names
from kubenear.engine.framework.checks import StageRole
from kubenear.engine.groups.failures import AwaitsOldRevision, GroupFailure, KeyMissing, MembersApart, MembersMissing
from kubenear.engine.plugins.node_affinity import NODE_NAMES
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread.filtering import SPREAD
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures, Step, awaited_pods
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.labels import TEMPLATE_HASH
from kubenear.model.pod import Pod
from kubenear.results.placement import Cause

_NAME_THEIR_OWN_CAUSE = AwaitsOldRevision, KeyMissing, MembersApart
"""The failures of a group that say more than the filters do, even of a member that no node suits."""


def cause_of(context: AdviceContext, pod: Pod, failure: Failure | None) -> Cause:
    """Why a pod has no node in the cluster as it is now. `failure` is that of the pod's decision."""
    if cause := cause_before_scheduling(context, pod):
        return cause
    if not len(context.cluster.nodes):
        return Cause("no-nodes", "there are no nodes")
    if leaving := awaited_pods(context.engine, pod):
        verb = agree(len(leaving), "has", "have")
        summary = f"it is nominated to {pod.nominated_node}, and waits until {names(leaving)} {verb} left"
        return Cause("victims", summary, ("nothing needs to change; it takes their grace period",))
    failures = FilterFailures(context.engine, pod)
    if failures.rejection:
        return cause_of_rejection(context, pod, failures.rejection)
    if isinstance(failure, MembersMissing):
        return Cause("group-members", failure.reason)
    if isinstance(failure, GroupFailure) and (failures.feasible() or isinstance(failure, _NAME_THEIR_OWN_CAUSE)):
        return Cause("group", failure.reason)
    if not failures.feasible():
        return cause_of_failures(context, failures)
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


def cause_of_failures(context: AdviceContext, failures: FilterFailures) -> Cause:
    """The cause for a pod that every node fails: what rules out the last of the nodes, and what left only those.

    The summary names the checks that tie the pod to some nodes, and the last check. The others become facts.
    """

    def clause_of(step: Step) -> Clause:
        cause_context = CauseContext(context, failures, step.failure, step.failed, step.left)
        return advice_for(step.failure.stage).clause(cause_context)

    *earlier, last = failures.steps()
    ties: list[str] = []
    facts: list[str] = []
    other_clauses: list[str] = []
    for step in earlier:
        clause = clause_of(step)
        if step.failure.stage.role is StageRole.PINS or step.failure.stage is NODE_NAMES:
            ties.append(clause.text)
            facts += clause.facts
        elif not _is_covered_by(step.failure, last.failure):
            other_clauses.append(clause.text)
    final = clause_of(last)
    summary = f"{'; '.join(ties)}, but {final.text}" if ties else final.text
    added = added_limits_on_nodes(context, failures.pod, with_requests=last.failure.stage is RESOURCES)
    facts += [*final.facts, *added, *other_clauses]
    return Cause(last.failure.stage.kind, summary, tuple(dict.fromkeys(facts)))


def _is_covered_by(earlier: FilterFailure, last: FilterFailure) -> bool:
    """Whether the last clause says all that an earlier one would."""
    if earlier.stage is RESOURCES:
        return earlier.subject == last.subject
    return last.stage is SPREAD and earlier.stage.role is StageRole.EXCLUDES


def unserved(context: AdviceContext, pod: Pod) -> Cause | None:
    """The cause for a pending pod whose schedulerName no scheduler serves, or None for any other pod.

    A pod of a cluster, which has a UID, shows whether any scheduler has tried it. One from a file that names
    kubenear is taken to be served.
    """
    name = pod.spec.scheduler_name
    if pod.node or name in context.schedulers or (name == OWN_SCHEDULER and not pod.uid):
        return None
    hint = "" if name == OWN_SCHEDULER else did_you_mean(name, sorted({OWN_SCHEDULER, *context.schedulers}))
    if pod.uid:
        fact = "no scheduler has bound or rejected any pod with that name"
        facts = (fact, "is `kubenear run` up?") if name == OWN_SCHEDULER else (fact,)
        return Cause("scheduler", f"nobody serves its schedulerName {quoted(name)}{hint}", facts)
    fact = "unless such a scheduler runs, the pod stays Pending, with no event"
    return Cause("scheduler", f"nothing in the input serves its schedulerName {quoted(name)}{hint}", (fact,))
