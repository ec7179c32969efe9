"""A pod's whole workload, and what its controller and the scheduler would make of a change to it or to the cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from msgspec.structs import replace

from kubenear.advice.causes.pending import unserved
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.hazards import disk_hazard
from kubenear.advice.fixes.rivals import rivals_of
from kubenear.advice.fixes.rollouts import continued, rolled_out, to_delete
from kubenear.advice.whatif.rollout import missing_pods
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod

_LARGEST_GROUP = 32
"""A larger group takes too long to place once more for each remedy. The remedies' own trials place it whole."""
_PLACEMENTS = 2_000
"""About how many pods the forecasts of changed templates may place in all, before only the essential ones are made."""
_MANY_REPLICAS = 100


class Replicas:
    """The pods of one pod's workload and group. No method changes the cluster.

    Each forecast starts from the pods that exist. Those that a controller has yet to make are made anew.
    """

    def __init__(self, context: AdviceContext, pod: Pod) -> None:
        self.context, self.pod = context, pod
        self.workload = context.sources.workload_of(pod)
        self.companions = context.companions(pod)
        keys = {each.key for each in (pod, *self.companions)}
        if self.workload:
            keys |= {each.key for each in context.family(self.workload)}
        self.pods = [each for each in context.pods if each.key in keys] or ([] if self.workload else [pod])
        """As they were read. A DaemonSet may have none."""
        superseded = context.sources.superseded.get(self.workload.identity, []) if self.workload else []
        self.superseded = [each for each in superseded if not (each.finished or each.terminating)]
        self.rivals = rivals_of(context, self.workload, keys) if self.workload else []
        self._placements = 0
        self.can_forecast = not self.companions or len(self.pods) <= _LARGEST_GROUP
        self.before = self.with_same_template() if self.can_forecast else Forecast(replicas=0, running=0, waiting=0)
        """The forecast with no change at all."""

    @property
    def _keeps_planned(self) -> bool:
        """Whether the replicas that were placed before the pod stay if the template does, to save time."""
        return len(self.pods) > _MANY_REPLICAS and not self.superseded

    def exists(self, pod: Pod) -> bool:
        """Whether the input has it as a Pod. Any other is one that a controller would make."""
        return not self.superseded and Identity(POD, pod.namespace, pod.name) in self.context.sources.entries

    @cached_property
    def existing(self) -> list[Pod]:
        return self.superseded or [each for each in self.pods if self.exists(each)]

    @property
    def has_time(self) -> bool:
        """Whether one more forecast of a changed template keeps the explanation quick."""
        return self._placements + len(self.pods) <= _PLACEMENTS

    @property
    def running_now(self) -> int:
        """How many pods have a node when a rollout starts."""
        return sum(bool(each.node) for each in (*self.existing, *self._scaled_up))

    @property
    def _scaled_up(self) -> list[Pod]:
        """A Deployment whose replicas are raised along with a change of template first scales its old pods up."""
        if self.superseded or not (self.existing and self.workload and self.workload.controller.scales_children):
            return []
        planned = {each.key for each in self.pods if not self.exists(each)}
        return [each for each in self.before.placed if each.key in planned]

    def with_same_template(self, workload: Workload | None = None, has_rivals: bool = True) -> Forecast:
        """The forecast for the cluster as it is now. A `workload` may differ from the pod's in its strategy.

        Without `has_rivals`, no other workload's pod competes for the room.
        """
        workload, rivals = workload or self.workload, self.rivals if has_rivals else []
        with self._only_existing(keeping_planned=self._keeps_planned) as existing:
            if workload and self.superseded and workload.controller.update_strategy:
                return rolled_out(self.context, workload, existing, rivals)
            if workload and (forecast := continued(self.context, workload, existing, self.pod, rivals)):
                return forecast
            if self.superseded:
                return self._replacing(existing, self.pods)
            planned = [each for each in self.pods if not self.exists(each)]
            if workload and workload.controller.one_per_node:
                nodes = daemon_nodes(self.context.cluster.nodes.nodes)
                planned = [each for each in planned if each.key in self.context.cluster.pods.by_key]
                planned += self.context.sources.make_pods(workload, nodes, [*existing, *planned])[0]
            return self._settled(existing, planned, rivals)

    def with_template(self, workload: Workload, deleting_one_running: bool = False) -> Forecast:
        """The forecast once the template is this one's, and the stuck pods that would not be replaced are deleted."""
        self._placements += len(self.pods)
        with self._only_existing() as existing:
            if not existing:
                return self._settled([], missing_pods(self.context, workload), self.rivals)
            old = [*existing, *self._scaled_up]
            deleted = to_delete(workload, old, deleting_one_running)
            return rolled_out(self.context, workload, old, self.rivals, deleted)

    def at_once(self, workload: Workload) -> Forecast:
        """As `with_template`, with every old pod gone first. It shows the most that any rollout could reach."""
        self._placements += len(self.pods)
        with self._only_existing() as existing:
            self._delete(existing)
            return self._settled([], missing_pods(self.context, workload), self.rivals)

    def with_pods(self, pods: Sequence[Pod]) -> Forecast:
        """The forecast once these pods are made in place of those of their names, all at once."""
        self._placements += len(pods)
        edited = {pod.key: pod for pod in pods}
        with self._only_existing() as existing:
            gone = [each for each in existing if self.superseded or each.key in edited]
            made = [edited.get(each.key, each) for each in self.pods if each.key in edited or not self.exists(each)]
            return replace(self._replacing(gone, made), deleted=gone)

    @contextmanager
    def _only_existing(self, keeping_planned: bool = False) -> Iterator[list[Pod]]:
        """A trial in which the workload has just the pods that exist. It gives those whose nodes still do."""
        cluster, quotas = self.context.cluster, self.context.sources.quotas
        with cluster.trial(), quotas.trial():
            planned = [each for each in self.pods if not self.exists(each)]
            self._delete([each for each in planned if not (keeping_planned and each.key in cluster.pods.by_key)])
            existing = []
            for pod in self.existing:
                if pod.node and pod.node not in cluster.nodes.rows and pod.key not in cluster.pods.by_key:
                    pod = pod.as_pending()
                cluster.set_pod(pod.key, pod)
                quotas.add(pod)
                existing.append(pod)
            yield existing

    def _delete(self, pods: Sequence[Pod]) -> None:
        for pod in pods:
            self.context.cluster.set_pod(pod.key, None)
            self.context.sources.quotas.delete(pod)

    def _replacing(self, gone: list[Pod], made: Sequence[Pod]) -> Forecast:
        self._delete(gone)
        gone_keys = {each.key for each in gone}
        kept = [each for each in self.existing if each.key not in gone_keys]
        return replace(self._settled(kept, made, self.rivals), down=[each for each in gone if each.node])

    def _settled(self, existing: Sequence[Pod], planned: Sequence[Pod], rivals: Sequence[Pod]) -> Forecast:
        """Create the planned pods and schedule all that have no node, after the rivals. The cluster keeps that."""
        context, placed = self.context, self.context.cluster.pods.by_key
        made_first = [self._created(each) if each.spec.refusal else each for each in rivals]
        context.settle([each for each in made_first if each.priority >= self.pod.priority])
        ordered = self.workload.controller.stable_names(self.workload) if self.workload else []
        position = {name: index for index, name in enumerate(ordered or [pod.name for pod in self.pods])}
        waiting = [each for each in (*existing, *planned) if each.key not in placed]
        turns = [sorted(waiting, key=lambda each: position.get(each.name, len(position)))]
        if self.workload and self.workload.one_at_a_time:
            turns = [[each] for each in turns[0]]
        evicted: list[Pod] = []
        is_held_up = False
        for turn in turns:
            made = [self._created(each) for each in turn if not is_held_up or self.exists(each)]
            for _, decision in context.settle([each for each in made if not unserved(context, each)]).decisions:
                evicted += decision.eviction.victims if decision.eviction else ()
            for pod in made:
                if pod.node:
                    context.cluster.set_pod(pod.key, pod)
            is_held_up = is_held_up or any(each.key not in placed for each in turn)
        new = [placed[key] for key in dict.fromkeys(each.key for each in (*waiting, *planned)) if key in placed]
        replicas, left = len(existing) + len(planned), sum(each.key not in placed for each in waiting)
        hazard = disk_hazard(context, new)
        return Forecast(
            replicas=replicas, running=replicas - left, waiting=left, placed=new, evicted=evicted, hazard=hazard
        )

    def _created(self, pod: Pod) -> Pod:
        sources, claims = self.context.sources, self.context.cluster.storage.claims
        if pod.uid:
            return pod
        for claim in ephemeral_claims(pod):
            key = claim.namespace, claim.name
            if key not in claims and key not in sources.creation.refused_claims:
                self.context.cluster.change(sources.admission.claim(claim))
        if not sources.admission.has_bounds(pod.namespace):
            return pod
        own = [claims.get((pod.namespace, name)) for name in pod.claims]
        return sources.creation.create(pod, [each for each in own if each and not each.uid])
