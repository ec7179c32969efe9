"""The status of a disruption budget, as the disruption controller works it out."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.group_health import covers
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.model.identity import DAEMON_SET, JOB, NODE, POD, Identity
from kubenear.model.inventory import BudgetStatus, DisruptionBudget
from kubenear.model.pod import Pod

_WITHOUT_SCALE = JOB, DAEMON_SET, NODE
"""Kubernetes' own owners of pods that have no scale subresource. A Node owns its static pods."""


def must_stay(budget: DisruptionBudget, expected: int) -> int:
    """Return how many pods have to stay healthy, out of the `expected` that their controllers want."""
    if budget.max_unavailable:
        return max(0, expected - budget.max_unavailable.rounded_up(expected))
    return budget.min_available.rounded_up(expected) if budget.min_available else expected


def needs_scale(budget: DisruptionBudget) -> bool:
    """Whether the controller has to ask each covered pod's owner for its replicas. A whole minAvailable needs none."""
    return bool(budget.max_unavailable or (budget.min_available and budget.min_available.percent))


def unscalable_owner(pod: Pod) -> Identity | None:
    """Return the pod's owner if it is known to have no scale subresource. One such pod fails a budget's sync."""
    owner = owner_identity(pod.owner, pod.namespace) if pod.owner else None
    return owner if owner and owner.kind in _WITHOUT_SCALE else None


def is_ready(pod: Pod) -> bool:
    """Whether a budget counts the pod as healthy. One that a forecast has placed is taken to be ready."""
    return bool(pod.node) and pod.health == "ready" and not (pod.terminating or pod.finished)


class Scale(NamedTuple):
    """How many pods the owners of some pods want."""

    replicas: int
    is_guessed: bool
    """The input lacks an owner, whose pods were counted instead."""


class BudgetAccount:
    """One budget with the pods that it covers. `status` follows the cluster as those pods leave it and come back."""

    def __init__(self, context: AdviceContext, budget: DisruptionBudget, placed: Iterable[Pod]) -> None:
        """`placed` has to hold the pods of the cluster that are in the budget's namespace."""
        self._context, self._budget = context, budget
        selected = context.selected(budget.selector) if budget.selector else []
        read = [pod for pod in selected if pod.namespace == budget.namespace]
        self._pods = {pod.key: pod for pod in read if not (pod.terminating or pod.spec.refusal)}
        self._pods |= {pod.key: pod for pod in placed if covers(budget, pod) and not pod.terminating}
        superseded = [pod for pods in context.sources.superseded.values() for pod in pods if covers(budget, pod)]
        existing = [pod for pod in read if Identity(POD, pod.namespace, pod.name) in context.sources.entries]
        self._is_as_read = not superseded and len(existing) == len(read)
        existing += superseded
        self._has_run = any(pod.node for pod in existing)
        self._could_fail_as_read = any(map(unscalable_owner, existing))
        # Where the input has none of the pods that a status counts, the planned ones stand for them.
        self._ready_as_read = sum(map(is_ready, existing)) if existing else len(read)
        self._scale = _scale(context, list(self._pods.values()))

    def forget(self, pod: Pod) -> None:
        """Stop counting a pod that is deleted and that nothing replaces."""
        if self._pods.pop(pod.key, None):
            self._is_as_read = False
            self._scale = _scale(self._context, list(self._pods.values()))

    def status(self) -> BudgetStatus:
        """Return the status with the cluster as it is now.

        A status that the controller wrote stands until something changes. After that it is corrected by the change, if
        the input is too incomplete to work a new one out.
        """
        budget, written, placed = self._budget, self._budget.status, self._context.cluster.pods.by_key
        ready = sum(key in placed and is_ready(placed[key]) for key in self._pods)
        worked_out = self._worked_out(ready)
        if written is None:
            return worked_out
        if written.sync_failure:
            return worked_out if self._could_fail_as_read and not worked_out.sync_failure else written
        if written.expects_no_pods and not self._has_run:
            return worked_out
        if self._is_as_read and ready == self._ready_as_read:
            return written
        if worked_out.sync_failure or (needs_scale(budget) and self._has_run and not self._scale.is_guessed):
            return worked_out
        if written.expects_no_pods:
            return written
        return replace(written, spare_pods=written.spare_pods + ready - self._ready_as_read)

    def _worked_out(self, ready: int) -> BudgetStatus:
        budget, pods = self._budget, self._pods.values()
        if not needs_scale(budget):
            expected = len(pods) if budget.min_available else 0
        elif failure := _sync_failure(pods):
            return BudgetStatus(0, expects_no_pods=True, desires_no_pods=True, sync_failure=failure)
        else:
            expected = self._scale.replicas
        desired = must_stay(budget, expected)
        spare = ready - desired if expected else min(0, ready - desired)
        return BudgetStatus(spare, expects_no_pods=expected == 0, desires_no_pods=desired == 0, sync_failure="")


def _sync_failure(pods: Iterable[Pod]) -> str:
    for pod in pods:
        if owner := unscalable_owner(pod):
            what = "the finished pod" if pod.finished else "pod"
            return f"it covers {what} {pod.name} of {owner.kind.kind} {owner.name}, which has no scale subresource"
    return ""


def _scale(context: AdviceContext, pods: Sequence[Pod]) -> Scale:
    """Add up the replicas of the pods' owners. A pod with no owner adds nothing, though it counts as healthy."""
    known: dict[Hashable, int] = {}
    guessed = 0
    for pod in pods:
        workload = context.workload_of(pod)
        if workload:
            known[workload.identity, workload.spec_path] = workload.replicas
        elif pod.owner and not pod.finished:
            guessed += 1
    return Scale(sum(known.values()) + guessed, is_guessed=guessed > 0)
