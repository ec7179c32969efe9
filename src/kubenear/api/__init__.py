"""The two calls of the Python API."""

from typing import Any, Unpack

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.planning import plan_to_start
from kubenear.api.loading import Files, Keywords, finished, load_context, prepare
from kubenear.api.lookup import find_subject, namespaces_in
from kubenear.api.resuming import RESUMED, resumed
from kubenear.engine.state.cluster import Cluster
from kubenear.inputs import Gathered
from kubenear.manifests.controllers.base import Workload
from kubenear.model.diagnostic import InputError, counted
from kubenear.model.identity import NODE, GroupKind, is_custom_group
from kubenear.model.pod import Pod
from kubenear.model.quotas import RESOURCE_QUOTA
from kubenear.model.ranks import is_leader
from kubenear.results.placement import Explanation, Illustrated, Plan


def plan(files: Files = (), **keywords: Unpack[Keywords]) -> Plan:
    """Place every pending pod of the files or, with none, of the cluster. Nothing is changed anywhere.

    Raises InputError or ClusterError if it cannot run. A pod that does not fit is part of the result.
    """
    gathered, engine = prepare(files, keywords)
    result = plan_to_start(engine, gathered.inventory, keywords.get("progress"))
    if not result.ok:
        result = _with_other_outcomes(result, gathered, engine.cluster)
    return finished(replace(result, left_out=gathered.left_out), gathered, engine)


def _with_other_outcomes(result: Plan, gathered: Gathered, cluster: Cluster) -> Plan:
    """Tell the pods that would not be created, and those of which nothing is known, from those that do not fit."""
    from kubenear.advice.unknown import hidden_kind, why_unknown  # A plan in which all fit starts sooner without it.

    pods, gaps = {pod.key: pod for pod in gathered.inventory.pods if pod.pending}, gathered.gaps
    placements, unknown = [], []
    for each in result.pods:
        kind = None if each.node or each.preemption else hidden_kind(gaps, cluster, pods[each.pod])
        if kind:
            unknown.append(each.pod)
            each = replace(each, message=f"cannot tell: {why_unknown(gaps, kind)}")
        placements.append(each)
    not_created = tuple(each.pod for each in result.pods if pods[each.pod].spec.refusal)
    alike = () if unknown else result.alike_failures
    return replace(
        result, pods=tuple(placements), not_created=not_created, unknown=tuple(unknown), alike_failures=alike
    )


def explain(pod: str, files: Files = (), *, node: str | None = None, **keywords: Unpack[Keywords]) -> Explanation:
    """Judge one pod against every node, and try fixes if it fits none, or not `node`. Raises as `plan` does.

    `pod` is `NAME`, `NAMESPACE/NAME`, or a workload such as `deploy/NAME`.
    """
    return _explain(pod, files, node, keywords)[1]


def illustrated(pod: str, files: Files = (), *, node: str | None = None, **keywords: Unpack[Keywords]) -> Illustrated:
    from kubenear.advice.explaining import illustrate

    return illustrate(*_explain(pod, files, node, keywords))


def _explain(wanted: str, files: Files, node: str | None, keywords: Keywords) -> tuple[AdviceContext, Explanation]:
    # A plan starts sooner without these.
    from kubenear.advice.absent_daemons import explain_absence, pods_meant_for, skipped_nodes_note
    from kubenear.advice.additions import notes_on_origin
    from kubenear.advice.explaining import advise, crowding_notes, find_node, first_in_trouble

    name = wanted.rpartition("/")[2]

    def may_be_patched(kind: GroupKind, value: Any) -> bool:
        if not isinstance(value, Pod):
            is_custom_resource = value is None and is_custom_group(kind.group)
            return kind in (NODE, RESOURCE_QUOTA) or isinstance(value, Workload) or is_custom_resource
        # The fix for a group's worker may be a patch to its launcher.
        return value.name.startswith(name) or (value.pending and value.network.may_have_size and is_leader(value))

    gathered, context = load_context(files, keywords, may_be_patched, other_namespaces=namespaces_in(wanted))
    subject, notes = find_subject(wanted, gathered, anywhere=keywords.get("namespace") is None), []
    skipped: list[str] = []
    if isinstance(subject, Workload):
        if subject.suspended:
            context, notes = resumed(subject, gathered, context), [RESUMED]
        family = context.family(subject)
        if subject.controller.one_per_node and subject.replicas:
            asked = None if node is None else find_node(context, node)
            family = pods_meant_for(asked, family) if asked else family
            if not family:
                return context, finished(explain_absence(context, subject, asked), gathered, context.engine)
            skipped = [] if asked else skipped_nodes_note(context, subject)
        keys = {each.key for each in family}
        if not keys:
            raise InputError(f"{subject.kind} {subject.name} has no pods, and would make none")
        subject, before = first_in_trouble(context, [each for each in context.pods if each.key in keys])
        if before:
            notes.append(f"It is judged with {counted(before, 'earlier replica')} placed first.")
    found = advise(context, subject, node)
    if found.node and not notes:
        notes = crowding_notes(context, subject, found.node)
    notes += [*skipped, *notes_on_origin(context, subject, found)]
    return context, finished(replace(found, notes=(*notes, *found.notes)), gathered, context.engine)
