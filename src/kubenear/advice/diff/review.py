"""The entry point of this package."""

from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.diff.changes import Change, budget_terms, changes_of, has_other_changes
from kubenear.advice.diff.disruptions import Disruptions
from kubenear.advice.diff.owners import TopOwners
from kubenear.advice.diff.regressions import NO_PODS, evictions, notes_of, outcomes_by_object, regression_of
from kubenear.advice.diff.settling import Settled, Target, settle
from kubenear.advice.rollouts.registry import is_modelled
from kubenear.engine.queries.group_health import covers
from kubenear.model.identity import CRON_JOB, POD, Identity
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod
from kubenear.results.diff import Note, Regression, RegressionKind, Review, WorkloadCounts
from kubenear.results.placement import Progress


def review(before: AdviceContext, after: AdviceContext, ignored: Collection[str], progress: Progress | None) -> Review:
    """Say what the files change. `before` is the cluster alone and `after` has the files too; neither is left as it is.

    Regressions of the `ignored` kinds are left out.
    """
    changes = changes_of(before.sources, after.sources)
    existing = [pod for pod in before.pods if not _is_planned(before, pod)]
    for key, budget in list(after.cluster.budgets.items()):
        if _has_same_terms(before.cluster.budgets.get(key), budget):
            after.cluster.change(before.cluster.budgets[key])  # Applying it again keeps its status.
    without, settled = _settle_both(before, after, existing, changes)
    running = {pod.key: pod for pod in existing if pod.node and not (pod.finished or pod.terminating)}
    now = Counter(map(TopOwners(before).of, running.values()))
    named = {str(identity): change for identity, change in changes.items()}
    words = {name: change.words for name, change in named.items() if change.words}
    pods_of_files = [key for key, entry in after.sources.entries.items() if key.kind == POD and entry.document.file]
    words |= {str(key): "new" for key in pods_of_files if key not in before.sources.entries}
    listed = {*named, *map(str, pods_of_files)}
    counts, regressions, notes = _compare_workloads(without, settled, named, listed, now)
    regressions += evictions(without, settled, running)
    if any(each.bears_on_placement for each in changes.values()) or has_other_changes(before.sources, after.sources):
        harmed = {each.object for each in regressions}
        in_disruptions, their_notes = _disruptions(without, settled, words, ignored, progress)
        regressions += [each for each in in_disruptions if each.object not in harmed]
        notes += [each for each in their_notes if each.object not in harmed]
    return Review(
        workloads=tuple(counts),
        regressions=tuple(each for each in regressions if each.kind not in ignored),
        changes={each.object: words[each.object] for each in counts if each.object in words},
        notes=tuple(notes),
    )


def _compare_workloads(
    without: Settled, settled: Settled, named: dict[str, Change], listed: set[str], now: Counter[str]
) -> tuple[list[WorkloadCounts], list[Regression], list[Note]]:
    """Cover the `listed` objects, and any other whose count the files change. `now` counts the pods with a node."""
    counts, regressions, notes = [], list(_rejections(named)), list[Note]()
    outcomes_without, outcomes = outcomes_by_object(without), outcomes_by_object(settled)
    for name in sorted({*outcomes, *outcomes_without}):
        baseline, change = outcomes_without.get(name, NO_PODS), named.get(name)
        outcome = outcomes.get(name) or replace(NO_PODS, wanted=baseline.wanted)
        if name not in listed and outcome.running == baseline.running:
            continue
        counts.append(WorkloadCounts(name, outcome.wanted, now[name], outcome.running))
        found = regression_of(settled.context, name, baseline, outcome, bool(change and change.has_new_template))
        # A pod of another workload that is Pending now has lost nothing.
        if found and (name in listed or outcome.running < now[name]):
            regressions.append(found)
        elif name in listed:
            notes += notes_of(settled.context, name, change, outcome)
    return counts, regressions, notes


def _disruptions(
    without: Settled, settled: Settled, changed: Collection[str], ignored: Collection[str], progress: Progress | None
) -> tuple[list[Regression], list[Note]]:
    disruptions, found = Disruptions(without.context, settled.context, progress), list[Regression]()
    if RegressionKind.DRAIN not in ignored:
        found += disruptions.of_drains(changed, _under_changed_budgets(without, settled))
    if RegressionKind.OUTAGE not in ignored:
        found += disruptions.of_outages(changed)
    return found, disruptions.notes


def _identity(pod: Pod) -> Identity:
    return Identity(POD, pod.namespace, pod.name)


def _is_planned(context: AdviceContext, pod: Pod) -> bool:
    """Whether a workload has yet to make the pod. It may take the name of a pod that it replaces."""
    entry = context.sources.entries.get(_identity(pod))
    return entry is None or (entry.document.file is None and entry.value is not pod)


def _settle_both(
    before: AdviceContext, after: AdviceContext, existing: list[Pod], changes: dict[Identity, Change]
) -> tuple[Settled, Settled]:
    """Both simulate the same controllers in the same order, so that only the files can make a difference.

    The changed ones go first, since a controller that a quota has refused for long is slow to ask again.
    """
    planned_before = [pod for pod in before.pods if _is_planned(before, pod)]
    changed = {key: change for key, change in changes.items() if change.words and not change.immutable_field}
    planned = [pod for pod in planned_before if _workload_identity(before, pod) not in changed]
    for pod in after.pods:
        if _is_planned(after, pod):
            is_new = _workload_identity(after, pod) in changed
        else:
            is_new = _identity(pod) not in before.sources.entries and not (pod.finished or pod.terminating)
        if is_new:
            planned.append(pod)
    incomplete = {each for pod in planned_before if (each := _workload_identity(before, pod))}
    incomplete = {each for each in incomplete if is_modelled(before.sources.workloads[each])}
    targets_without, targets = [], []
    for identity in sorted({*changes, *incomplete}, key=lambda each: (each not in changed, str(each))):
        served, change = before.sources.workloads.get(identity), changed.get(identity)
        if served and change and served.controller.kind == CRON_JOB:
            # A cluster's CronJob has no pods between its runs, and it is two runs that are to be compared.
            targets_without.append(
                Target(replace(served, replicas=change.after.replicas), served, change.has_new_template)
            )
        elif served:
            targets_without.append(Target(served))
        if change:
            targets.append(Target(change.after, served, change.has_new_template))
        elif served:
            targets.append(Target(served))
    return settle(before, existing, planned_before, targets_without), settle(after, existing, planned, targets)


def _workload_identity(context: AdviceContext, pod: Pod) -> Identity | None:
    workload = context.sources.workload_of(pod)
    return workload.identity if workload else None


def _rejections(changes: dict[str, Change]) -> Iterator[Regression]:
    for name, change in changes.items():
        if field := change.immutable_field:
            summary = f"the API server would reject it, since {field} cannot be changed; delete it and create it again"
            yield Regression(name, RegressionKind.NOT_CREATED, summary)


def _has_same_terms(served: DisruptionBudget | None, budget: DisruptionBudget) -> bool:
    return served is not None and budget_terms(served) == budget_terms(budget)


def _under_changed_budgets(without: Settled, settled: Settled) -> Iterator[Pod]:
    """One pod of each budget that the files add or change."""
    cluster, earlier = settled.context.cluster, without.context.cluster.budgets
    for key, budget in cluster.budgets.items():
        if _has_same_terms(earlier.get(key), budget):
            continue
        if pod := next((each for each in cluster.pods.by_key.values() if covers(budget, each)), None):
            yield pod
