"""A cluster with its pending pods, and the objects that they came from."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from kubenear.advice.group_trials import GroupTrials
from kubenear.engine.groups.membership import Group, groups_among
from kubenear.engine.queries.plan import Scheduled, schedule_all
from kubenear.engine.queries.revisions import PodsByDeployment
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.peers import group_key_of
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.families import Families
from kubenear.manifests.sources import Sources
from kubenear.manifests.syntax.document import dig, listed
from kubenear.model.identity import POD, Identity
from kubenear.model.labels import Operator, Selector
from kubenear.model.node import Node
from kubenear.model.pod import DEFAULT_SCHEDULER, Pod
from kubenear.results.placement import Progress

T = TypeVar("T")

OWN_SCHEDULER = "kubenear"
_MOST_REMEMBERED = 1024


class AdviceContext:
    """What every kind of advice works on.

    `pods` are all the pods of the input as they were read, placed or not. `cluster` holds those that have a node by
    now, and `sources` holds the objects as they were written.
    """

    def __init__(self, engine: Engine, pods: Sequence[Pod], sources: Sources) -> None:
        self.engine = engine
        self.cluster = engine.cluster
        self.pods = pods
        self.sources = sources
        self.group_trials = GroupTrials()
        self.by_deployment = PodsByDeployment(self.cluster.pods)
        self._remembered: dict[Hashable, Any] = {}
        self._remembered_for: tuple[Hashable, list[Node]] = None, []

    def remembered(self, key: Hashable, find: Callable[[], T]) -> T:
        """The result of `find`, which is shared by calls with an equal key until the cluster changes.

        The key has to hold all that `find` reads but the nodes, the namespaces, the placed pods and the nominees.
        """
        cluster = self.cluster
        version = cluster.epoch, cluster.pods.journal.end, cluster.budgets_and_nominees_version
        # The nodes are compared too, since a label that no rule has read changes no version.
        if (version, cluster.nodes.nodes) != self._remembered_for or len(self._remembered) > _MOST_REMEMBERED:
            self._remembered, self._remembered_for = {}, (version, list(cluster.nodes.nodes))
        if key not in self._remembered:
            self._remembered[key] = find()
        found: T = self._remembered[key]
        return found

    def selected(self, selector: Selector) -> list[Pod]:
        """Those of `pods`, in any namespace, whose labels the selector matches. They keep their order."""
        positions: Sequence[int] = range(len(self.pods))
        for each in selector.requirements:
            if each.operator is Operator.IN:
                having = [at for value in set(each.values) for at in self._by_label.get((each.key, value), ())]
                positions = min(positions, sorted(having), key=len)
        return [self.pods[at] for at in positions if selector.matches(self.pods[at].labels)]

    def settle(self, pods: Iterable[Pod] | None = None, progress: Progress | None = None) -> Scheduled:
        """Place pending pods, by default all of them. The cluster keeps the result."""
        return schedule_all(self.engine, self.pods if pods is None else pods, progress)

    def family(self, workload: Workload) -> list[Pod]:
        """The workload's pods that are neither finished nor terminating, each with the node that it has by now."""
        found = self._families.pods(workload)
        if child := workload.controller.planned_child(workload):
            found = [*found, *self._families.pods(child)]
        placed = self.cluster.pods.by_key
        living = {pod.key: pod for pod in found if not (pod.finished or pod.terminating)}
        return [placed.get(key) or replace(pod, node="") for key, pod in living.items()]

    def workload_of(self, pod: Pod) -> Workload | None:
        """The workload of the input that owns the pod or, if the pod has no owner, whose selector would adopt it."""
        return self.sources.workload_of(pod) if pod.owner else self._adopters.get(pod.key)

    def container_names(self, pod: Pod) -> list[str]:
        """The names of the pod's containers, in the order of `pod.spec.resources.containers`.

        Each is empty unless the pod, or a template with as many containers, was kept as it was written.
        """
        workload, count = self.sources.workload_of(pod), len(pod.spec.resources.containers)
        spec = dig(self.sources.written(Identity(POD, pod.namespace, pod.name)), ("spec",))
        if spec is None and workload:
            spec = dig(self.sources.written(workload.template_holder or workload.identity), workload.spec_path)
        containers = [*listed(spec, "initContainers"), *listed(spec, "containers")]
        found = [str(dig(container, ("name",)) or "") for _, container in containers]
        return found if len(found) == count else [""] * count

    def group_of(self, pod: Pod) -> Group | None:
        """The group that the pod would be placed with, made of it and its unplaced peers. None if it goes alone."""
        peer_set = group_key_of(pod)
        if peer_set is None:
            return None
        placed = self.cluster.pods.by_key
        others = {each.key: each for each in self._peer_sets.get(peer_set, ()) if each.key not in placed}
        return groups_among(self.cluster, (others | {pod.key: pod}).values()).get(pod.key)

    def decide(
        self, pod: Pod, companions: Sequence[Pod] = (), preempt: bool = False, diagnose: bool = False
    ) -> Decision:
        """Where a pod would go if it were made now, along with these members of its group. Nothing is changed.

        With companions, call it inside `group_trials.trying`. A group's failure has its reasons only with `diagnose`.
        """
        with self.cluster.trial():
            for each in (pod, *companions):
                self.cluster.set_pod(each.key, None)
            members = [replace(each, node="", nominated_node="") for each in (pod, *companions)]
            group = groups_among(self.cluster, members).get(pod.key)
            if group is None:
                return self.engine.decide(members[0], preempt)
            from kubenear.engine.groups.commit import place_group  # Most explanations start sooner without it.

            # The order of the members decides who gets which node.
            order = {each.key: index for index, each in enumerate(self._peer_sets.get(group.peer_set, ()))}
            members = sorted(group.members, key=lambda each: (-each.priority, order.get(each.key, len(order))))
            limit = self.group_trials.next_limit() if companions else None
            decisions, _ = place_group(self.engine, replace(group, members=tuple(members)), preempt, limit, diagnose)
            return next(decision for member, decision in decisions if member.key == pod.key)

    def companions(self, pod: Pod) -> list[Pod]:
        """The other members of the group that the pod would be placed with."""
        group = self.group_of(pod)
        return [each for each in group.members if each.key != pod.key] if group else []

    @cached_property
    def schedulers(self) -> set[str]:
        """The scheduler names that are served: the default, the profiles', and any that has bound or tried a pod."""
        seen = {pod.spec.scheduler_name for pod in self.pods if pod.node or _was_tried(pod)}
        return {DEFAULT_SCHEDULER, *self.engine.scheduler_names, *seen}

    @cached_property
    def _by_label(self) -> dict[tuple[str, str], list[int]]:
        """The positions in `pods` of those with each label."""
        positions: dict[tuple[str, str], list[int]] = {}
        for position, pod in enumerate(self.pods):
            for label in pod.labels.items():
                positions.setdefault(label, []).append(position)
        return positions

    @cached_property
    def _families(self) -> Families:
        return Families(self.sources.workloads.values(), self.pods)

    @cached_property
    def _adopters(self) -> dict[str, Workload]:
        return {
            pod.key: workload
            for workload in self.sources.workloads.values()
            for pod in self._families.pods(workload)
            if pod.owner is None
        }

    @cached_property
    def _peer_sets(self) -> dict[object, list[Pod]]:
        peer_sets: dict[object, list[Pod]] = {}
        for pod in self.pods:
            if not pod.pending:
                continue
            if peer_set := group_key_of(pod):
                peer_sets.setdefault(peer_set, []).append(pod)
        return peer_sets


def _was_tried(pod: Pod) -> bool:
    """Whether a scheduler has rejected the pod. The condition of a gated pod is set by the API server instead."""
    if pod.unscheduled is None:
        return False
    reason, _ = pod.unscheduled
    return reason != "SchedulingGated"
