"""Which running pods may be evicted so that their replacements go elsewhere."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.budgets import BudgetLedger
from kubenear.engine.queries.group_health import covers
from kubenear.engine.state.calls import workload_of
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.manifests.syntax.document import dig, listed
from kubenear.model.identity import JOB, STATEFUL_SET
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.network import PREFIX
from kubenear.model.pod import Pod

_DEFAULT_BACKOFF_LIMIT = 6


class Limits(Struct, frozen=True):
    """What the user allows, and what a run with `--apply` has learnt so far."""

    max_moves: int | None = None
    min_gain: float = 0.0
    keeps_only_ready_pods: bool = False
    needs_all_ready: bool = False
    """Whether a workload's pods stay while any is not ready. Else each run could cost it one more that never starts."""
    excluded: Mapping[str, str] = {}
    """By a pod's key, why it is not moved."""


class Movability:
    """Make it before any pod is placed or moved in the cluster. Only the pods that run by then can be moved.

    Moves are made one at a time, and each replacement is ready before the next. So a budget that allows one
    disruption allows them all.
    """

    def __init__(self, context: AdviceContext, limits: Limits) -> None:
        self._context, self._cluster, self._limits = context, context.cluster, limits
        self._running = {pod.key: pod for pod in context.pods if pod.node and pod.key in self._cluster.pods.by_key}
        self._ledger = BudgetLedger(context)
        self._reasons: dict[str, str | None] = {}
        self._untracked: dict[str, list[DisruptionBudget]] = {}
        """By namespace, the budgets whose status the ledger has yet to take."""
        for budget in self._cluster.budgets.values():
            self._untracked.setdefault(budget.namespace, []).append(budget)

    def allows(self, pod: Pod) -> bool:
        return self.why_not(pod) is None

    def why_not(self, pod: Pod) -> str | None:
        """A phrase that follows the pod's name, or None if it may be moved."""
        if pod.key not in self._reasons:
            running = self._running.get(pod.key)
            if running is None:
                return "is not running yet"
            reason = self._own_reason(running) or self._controller_reason(running) or self._disruption_reason(running)
            self._reasons[pod.key] = reason
        return self._reasons[pod.key]

    def is_only_ready_pod(self, pod: Pod) -> bool:
        running = self._running[pod.key]
        return running.health == "ready" and self._ready_counts[self._workload_key(running)] <= 1

    def _own_reason(self, pod: Pod) -> str | None:
        if pod.terminating:
            return "is terminating"
        if pod.belongs_to_node:
            return "belongs to its node"
        if pod.node not in self._cluster.nodes.rows:
            return "is on a node that is not known"
        if pod.health == "unready" or (pod.health == "starting" and self._limits.needs_all_ready):
            return "is not ready, so its replacement might never be"
        spec = self._cluster.groups.spec_for(pod)
        if (spec.size or pod.network.may_have_size) and not spec.lifetime.disrupts_together:
            return f"is in a group without {PREFIX}disruption: group"
        return pod.stays_because or self._limits.excluded.get(pod.key)

    def _controller_reason(self, pod: Pod) -> str | None:
        """Why the replacement would not come, or would not be the pod that is simulated."""
        if pod.owner is None:
            return "has no controller"
        if len(self._revisions.get((pod.namespace, pod.owner.deployment), ())) > 1:
            return "is in a rollout"
        sources, owner = self._context.sources, owner_identity(pod.owner, pod.namespace)
        with sources.quotas.trial():
            if refusal := sources.quotas.create(replace(pod, node="")).spec.refusal:
                return f"would not be replaced: {refusal.summary}"
        workload = sources.workloads.get(owner) or sources.workload_of(pod)
        if workload is None:
            return None
        if workload.template.node:
            return "has a template that sets nodeName"
        if workload.template.spec.gates:
            return "has a template with scheduling gates, so it is not known when or where a replacement would run"
        if workload.is_being_deleted or workload.suspended or (workload.replicas == 0 and not workload.roles):
            return "would not be replaced"
        if sources.has_cluster and sources.admitted(workload.template) is None:
            return "would not be replaced: the API server would now refuse its template"
        if owner.kind == STATEFUL_SET and self._has_other_template(pod, workload):
            return "would be replaced by a pod of another revision"
        if owner.kind == JOB and _eviction_fails_job(sources.written(owner), self._living_counts[self._owner_key(pod)]):
            return "belongs to a Job whose backoffLimit evictions could exceed"
        return None

    @staticmethod
    def _has_other_template(pod: Pod, workload: Workload) -> bool:
        """Admission may add containers, and rewrite the registry of an image."""
        running = {image.rpartition("/")[2] for image in pod.spec.images}
        return any(image.rpartition("/")[2] not in running for image in workload.template.spec.images)

    def _disruption_reason(self, pod: Pod) -> str | None:
        self._track_budgets(pod)
        if refusal := self._ledger.evict(pod):
            return f"may not be evicted: {refusal}"
        self._ledger.record_replacement(pod)
        if self._limits.keeps_only_ready_pods and self.is_only_ready_pod(pod):
            return "is the only ready pod of its workload; --allow-downtime would move it"
        if self._limits.needs_all_ready and self._workload_key(pod) in self._not_all_ready:
            return "is of a workload that has a pod which is not ready"
        return None

    def _track_budgets(self, pod: Pod) -> None:
        """Have the ledger take their statuses with their pods as they were read, whatever a search has moved since."""
        for budget in list(self._untracked.get(pod.namespace, ())):
            if budget.selector and covers(budget, pod):
                self._untracked[pod.namespace].remove(budget)
                with self._cluster.trial():
                    for each in self._context.selected(budget.selector):
                        if each.namespace == pod.namespace:
                            self._cluster.set_pod(each.key, self._running.get(each.key), keeps_claims=True)
                    self._ledger.status(budget)

    def _workload_key(self, pod: Pod) -> Hashable:
        return workload_of(pod, self._cluster)

    @staticmethod
    def _owner_key(pod: Pod) -> Hashable:
        return pod.namespace, pod.owner

    @cached_property
    def _ready_counts(self) -> Counter[Hashable]:
        ready = (pod for pod in self._running.values() if pod.owner and pod.health == "ready" and not pod.terminating)
        return Counter(map(self._workload_key, ready))

    @cached_property
    def _not_all_ready(self) -> set[Hashable]:
        pods = (pod for pod in self._running.values() if pod.owner and pod.health != "ready" and not pod.terminating)
        return set(map(self._workload_key, pods))

    @cached_property
    def _revisions(self) -> dict[tuple[str, str], set[str]]:
        """The ReplicaSets that have running pods, by their Deployment."""
        found: dict[tuple[str, str], set[str]] = {}
        for pod in self._running.values():
            if pod.owner and pod.owner.deployment and not pod.terminating:
                found.setdefault((pod.namespace, pod.owner.deployment), set()).add(pod.owner.name)
        return found

    @cached_property
    def _living_counts(self) -> Counter[Hashable]:
        return Counter(self._owner_key(pod) for pod in self._running.values() if not pod.terminating)


def _eviction_fails_job(job: object, running: int) -> bool:
    """A Job counts an evicted pod as failed, unless its podFailurePolicy says otherwise. Each pod may be moved once."""
    if job is None:
        return False
    for _, rule in listed(dig(job, ("spec", "podFailurePolicy")), "rules"):
        if any(dig(each, ("type",)) == "DisruptionTarget" for _, each in listed(rule, "onPodConditions")):
            if dig(rule, ("action",)) == "Count":
                break
            return bool(dig(rule, ("action",)) != "Ignore")
    if dig(job, ("spec", "backoffLimitPerIndex")) == 0:
        return True
    limit, failed = dig(job, ("spec", "backoffLimit")), dig(job, ("status", "failed"))
    left = (limit if isinstance(limit, int) else _DEFAULT_BACKOFF_LIMIT) - (failed if isinstance(failed, int) else 0)
    return left < running
