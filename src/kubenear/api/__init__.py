"""The two calls of the Python API."""

from typing import Any, Unpack

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.api.loading import Files, Keywords, finished, load_context, prepare
from kubenear.api.lookup import find_subject
from kubenear.api.resuming import RESUMED, resumed
from kubenear.engine.queries.plan import make_plan
from kubenear.manifests.controllers.base import Workload
from kubenear.model.diagnostic import InputError, counted
from kubenear.model.identity import NODE, GroupKind
from kubenear.model.pod import Pod
from kubenear.model.ranks import is_leader
from kubenear.results.placement import Explanation, Illustrated, Plan


def plan(files: Files = (), **keywords: Unpack[Keywords]) -> Plan:
    """Place every pending pod of the files or, with none, of the cluster. Nothing is changed anywhere.

    Raises InputError or ClusterError if it cannot run. A pod that does not fit is part of the result.
    """
    gathered, engine = prepare(files, keywords)
    result = make_plan(engine, gathered.inventory.pods, keywords.get("progress"))
    return finished(replace(result, left_out=gathered.left_out), gathered, engine)


def explain(pod: str, files: Files = (), *, node: str | None = None, **keywords: Unpack[Keywords]) -> Explanation:
    """Judge one pod against every node, and try fixes if it fits none, or not `node`. Raises as `plan` does.

    `pod` is `NAME`, `NAMESPACE/NAME`, or a workload such as `deploy/NAME`.
    """
    return _explain(pod, files, node, keywords)[1]


def illustrated(pod: str, files: Files = (), *, node: str | None = None, **keywords: Unpack[Keywords]) -> Illustrated:
    from kubenear.advice.explaining import illustrate

    return illustrate(*_explain(pod, files, node, keywords))


def _explain(wanted: str, files: Files, node: str | None, keywords: Keywords) -> tuple[AdviceContext, Explanation]:
    from kubenear.advice.explaining import advise, crowded_out, first_in_trouble  # A plan starts sooner without it.

    name = wanted.rpartition("/")[2]

    def may_be_patched(kind: GroupKind, value: Any) -> bool:
        if not isinstance(value, Pod):
            return kind == NODE or isinstance(value, Workload)
        # The fix for a group's worker may be a patch to its launcher.
        return value.name.startswith(name) or (value.pending and value.network.may_have_size and is_leader(value))

    gathered, context = load_context(files, keywords, may_be_patched)
    subject, notes = find_subject(wanted, gathered, anywhere=keywords.get("namespace") is None), []
    if isinstance(subject, Workload):
        if subject.suspended:
            context, notes = resumed(subject, gathered, context), [RESUMED]
        keys = {each.key for each in context.family(subject)}
        if not keys:
            raise InputError(f"{subject.kind} {subject.name} has no pods, and would make none")
        subject, before = first_in_trouble(context, [each for each in context.pods if each.key in keys])
        if before:
            notes.append(f"It is judged with {counted(before, 'earlier replica')} placed first.")
    found = advise(context, subject, node)
    if found.node and not notes and (count := crowded_out(context, subject)):
        notes = [
            f"It does not fit after {counted(count, 'earlier replica')}; for why, explain its workload, as KIND/NAME."
        ]
    return context, finished(replace(found, notes=(*notes, *found.notes)), gathered, context.engine)
