"""One workload's rollout, step by step as its controller makes it. The models are in `advice/rollouts/`."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of, unserved
from kubenear.advice.context import AdviceContext
from kubenear.advice.rollouts.base import Outcome, Revisions
from kubenear.advice.rollouts.deployment import leaving_order, limits
from kubenear.advice.rollouts.registry import rollout_of
from kubenear.advice.rollouts.simulation import Simulation, Stuck
from kubenear.advice.rollouts.stateful_set import ordinal_of
from kubenear.engine.queries.binder import add_claim
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.manifests.controllers.base import REVISION_HASH, Workload
from kubenear.manifests.controllers.families import Families
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.manifests.sources import recreated
from kubenear.model.identity import POD, STATEFUL_SET, Identity
from kubenear.model.labels import Labels, Operator
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.quantity import Share
from kubenear.model.storage import Claim
from kubenear.results.placement import Cause

__all__ = [
    "Outcome",
    "Stuck",
    "least_unavailable",
    "leaving_order",
    "limits",
    "made_again",
    "missing_pods",
    "next_revision",
    "revisions_of",
    "roll_on",
    "roll_out",
    "why_stuck",
]

_NEXT = "next"
"""Stands in for the new revision's hash."""


def roll_out(
    context: AdviceContext, workload: Workload, old: Sequence[Pod], new: Sequence[Pod], rivals: Iterable[Pod] = ()
) -> Outcome:
    """Replace the `old` pods with the `new` ones, as far as that goes. The cluster and the quotas keep the result.

    `new` are all the pods that the workload wants. `rivals` are other pods that are pending or that a quota has
    refused so far, which compete for the room.
    """
    return _run(context, workload, Revisions(old, (), new), rivals)


def roll_on(context: AdviceContext, workload: Workload, rivals: Iterable[Pod] = ()) -> Outcome:
    """Do as `roll_out`, for a workload whose template stays. Any rollout that is under way goes on."""
    sources, existing = context.sources, []
    for pod in context.family(workload):
        if Identity(POD, pod.namespace, pod.name) in sources.entries or pod.node:
            existing.append(pod)
        else:
            sources.quotas.delete(pod)
    children = Families(sources.workloads.values(), ()).children[workload.identity]
    before = sources.workloads.get(workload.identity)
    revisions = revisions_of(context, workload, existing, children, has_new_template=False, before=before)
    return _run(context, workload, revisions, rivals)


def _run(context: AdviceContext, workload: Workload, revisions: Revisions, rivals: Iterable[Pod]) -> Outcome:
    simulation, placed = Simulation(context), context.cluster.pods.by_key
    for pod in revisions.old:
        if pod.spec.refusal:
            context.sources.quotas.delete(pod)
    old = [pod for pod in revisions.old if not pod.spec.refusal]
    namesakes = [placed[pod.key] for pod in revisions.unmade if pod.key in placed and placed[pod.key].terminating]
    for pod in (*rivals, *old, *revisions.current, *namesakes):
        if pod.spec.refusal:
            simulation.unmade[pod.key] = pod, context.workload_of(pod)
        else:
            simulation.add(pod)
    rollout = rollout_of(simulation, workload, revisions._replace(old=old))
    simulation.run([rollout])
    return rollout.outcome()


def revisions_of(
    context: AdviceContext,
    workload: Workload,
    pods: list[Pod],
    children: list[Workload],
    has_new_template: bool,
    before: Workload | None = None,
) -> Revisions:
    """Sort the workload's living pods by template, and make those that it lacks, as `missing_pods` does.

    A rollout may be under way already, and a new template may be that of one of its `children`. `before` is the
    workload as the cluster has it now.
    """
    before = before or workload
    if matching := {each.identity: each.replicas for each in children if each.has_same_template(workload)}:
        old = [pod for pod in pods if pod.owner and owner_identity(pod.owner, pod.namespace) not in matching]
    elif has_new_template:
        old = pods
    elif workload.controller.has_stable_names or workload.controller.one_per_node:
        old = _of_other_revisions(context, before, pods)
    else:
        old = []
    old_keys = {pod.key for pod in old}
    current = [pod for pod in pods if pod.key not in old_keys]
    sizes = {each.name: each.replicas for each in children}
    unmade = missing_pods(context, workload, current)
    return Revisions(old, current, unmade, before.replicas, sizes, sum(matching.values()))


def _of_other_revisions(context: AdviceContext, workload: Workload, pods: list[Pod]) -> list[Pod]:
    """The revision that a StatefulSet or a DaemonSet wants is not read, so its pods are compared with its template.

    Webhooks change pods too. So all of them count as old only if something shows that an update has stopped.
    """
    template = (context.sources.admitted(workload.template) or workload.template).spec

    def is_like_template(pod: Pod) -> bool:
        has_resources = set(template.resources.containers) <= set(pod.spec.resources.containers)
        return has_resources and set(template.images) <= set(pod.spec.images)

    revisions = {pod.labels.get(REVISION_HASH) for pod in pods}
    current = {pod.labels.get(REVISION_HASH) for pod in pods if is_like_template(pod)}
    if len(revisions) > 1 and len(current) != 1 and workload.controller.has_stable_names:
        current = {max(pods, key=ordinal_of).labels.get(REVISION_HASH)}
    is_held = workload.partition or workload.updates_on_delete
    if not (current or is_held or missing_pods(context, workload, pods)):
        return []
    return [pod for pod in pods if pod.labels.get(REVISION_HASH) not in current]


def made_again(context: AdviceContext, pod: Pod) -> Pod:
    """The replacement of a deleted pod: a copy, unless its StatefulSet has a newer template for that ordinal."""
    workload, copy = context.workload_of(pod), recreated(pod, pod.name)
    if workload is None or workload.controller.kind != STATEFUL_SET:
        return copy
    template, spec = workload.template.spec, pod.spec
    if (template.images, template.resources.containers) == (spec.images, spec.resources.containers):
        return copy
    if ordinal_of(pod) - workload.first_ordinal < workload.partition:
        return copy
    if all(each.key != pod.key for each in _of_other_revisions(context, workload, context.family(workload))):
        return copy
    return next((each for each in missing_pods(context, workload) if each.name == pod.name), copy)


def why_stuck(context: AdviceContext, stuck: Stuck) -> Cause:
    """The cluster must be as the rollout has left it."""
    if obstacle := stuck.obstacle:
        return Cause(obstacle.kind, obstacle.summary, (f"fix: {obstacle.fix}",))
    unserved_cause = None if stuck.pod.spec.refusal else unserved(context, stuck.pod)
    return unserved_cause or cause_of(context, stuck.pod, stuck.failure)


def missing_pods(context: AdviceContext, workload: Workload, current: Sequence[Pod] = ()) -> list[Pod]:
    """Make the pods that it lacks beside the `current` ones, and add to the cluster what comes with them."""
    cluster = context.cluster

    def nodes_for(spec: PodSpec) -> list[str]:
        return daemon_nodes(cluster.nodes.nodes)(spec)

    pods, objects = context.sources.make_pods(workload, nodes_for, current)
    for each in objects:
        if not isinstance(each, Claim):
            cluster.change(each)
        elif (each.namespace, each.name) not in cluster.storage.claims and not each.owner_pod:
            add_claim(cluster, each)
    return pods


def next_revision(context: AdviceContext, workload: Workload) -> list[Pod]:
    """Do as `missing_pods`, for a revision of which no pod exists yet, even if its template is not new."""
    controller = workload.controller
    if not (controller.owns and controller.update_strategy):
        pods = missing_pods(context, workload)
        return [_relabelled(pod, REVISION_HASH) if REVISION_HASH in pod.labels else pod for pod in pods]
    template = _relabelled(workload.template, controller.revision_label)
    revision = replace(
        workload, controller=controller.owns, name=f"{workload.name}-{_NEXT}", template=template, owner=None
    )
    if workload.selector:
        selector = workload.selector.narrowed((controller.revision_label,), template.labels, Operator.IN)
        revision = replace(revision, selector=selector)
    if spread_selector := revision.spread_selector:
        context.cluster.change(spread_selector)
    return missing_pods(context, revision)


def _relabelled(pod: Pod, key: str) -> Pod:
    return replace(pod, labels=Labels({**pod.labels, key: _NEXT}))


def least_unavailable(context: AdviceContext, workload: Workload, old: Sequence[Pod]) -> int | None:
    """A higher maxUnavailable with which a Deployment's every new pod starts, or None. Nothing is changed."""
    rolling = workload.rolling
    count = limits(rolling, workload.replicas).unavailable if rolling else workload.replicas
    while rolling and count < workload.replicas:
        count = min(workload.replicas, count + 1 if count < 8 else 2 * count)
        changed = replace(workload, rolling=replace(rolling, unavailable=Share(count)))
        with context.cluster.trial(), context.sources.quotas.trial():
            outcome = roll_out(context, changed, old, next_revision(context, changed))
        if not (outcome.hangs or outcome.stuck):
            return count
    return None
