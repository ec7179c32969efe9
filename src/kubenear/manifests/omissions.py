"""What a plan does not show of the input's workloads: the objects that it leaves out, and what it assumes."""

from collections.abc import Iterator

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.families import Families
from kubenear.manifests.controllers.train_job import has_ended
from kubenear.manifests.syntax.document import Document
from kubenear.model.diagnostic import Diagnostic, some
from kubenear.model.groups import LEADER_WORKER_SET
from kubenear.results.placement import LeftOut

ASSUMPTION = "assumption"
"""The code of a note on how pods are planned."""


def of_other_kind(document: Document) -> LeftOut:
    return LeftOut(document.object or "", "a kind whose pods kubenear does not know")


def of_unreadable(workload: Workload) -> LeftOut:
    """For an object from a cluster. A custom resource's definition may let through what a pod's would not."""
    return LeftOut(str(workload.identity), "it cannot be read")


def of_workload(workload: Workload, families: Families) -> LeftOut | None:
    """None unless it has pods to come, and none of them is planned."""
    if workload.managed_by:
        return LeftOut(str(workload.identity), f"managed by {workload.managed_by}") if workload.replicas else None
    if workload.template_holder and not workload.roles:
        if has_ended(workload) or (families.children[workload.identity] and not workload.suspended):
            return None
        if not workload.suspended:
            return LeftOut(str(workload.identity), "no runtime that can be used")
    elif not (workload.suspended and workload.replicas) or families.has_parent(workload):
        return None
    return LeftOut(str(workload.identity), "suspended; `explain KIND/NAME` says what resuming would do")


def assumptions(workload: Workload, document: Document) -> Iterator[Diagnostic]:
    """The notes for a workload of which pods have been planned."""
    for note in workload.notes:
        yield document.finding("note", note, code=ASSUMPTION)
    late = [f"{role.name} (once {role.waits_for})" for role in workload.roles if role.waits_for and role.replicas]
    if late:
        yield document.finding(
            "note", f"made later, but planned as if all ran at the same time: {some(late)}", code=ASSUMPTION
        )
    for role in workload.roles:
        stated = role.template.network
        is_not_counted = role.waits_for and role.replicas > 1 and stated.size_is_auto and not stated.group_by
        # A LeaderWorkerSet's workers carry their own number.
        if is_not_counted and workload.controller.kind != LEADER_WORKER_SET:
            problem = f"group-size: auto does not count the pods of {role.name}, so they are not all or nothing"
            fix = "make them a group of their own with group-by"
            yield document.finding("note", problem, code=ASSUMPTION).with_fix(fix)
