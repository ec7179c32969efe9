"""Placing a rollout's first pods where the rest of the new revision can follow them."""

from collections.abc import Callable

from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.groups.attempt import Attempt
from kubenear.engine.groups.domain_search import Choice, extent_of
from kubenear.engine.groups.membership import Group, is_replacing
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.topology.graph import UNKNOWN


class Rollout:
    def __init__(self, cluster: Cluster, group: Group, unplaced: int, new_attempt: Callable[[], Attempt]) -> None:
        """`unplaced` counts the members without a node, whether they exist yet or not."""
        self._cluster, self._group, self._unplaced, self._new_attempt = cluster, group, unplaced, new_attempt
        self.awaits_old_revision = False
        """Whether the last choice was given up because old pods have to leave first."""

    def with_room_for_the_rest(self, attempt: Attempt, choice: Choice) -> Choice | None:
        """The choice, or a better one if more members like these will come as the pods of an old revision leave."""
        spec = attempt.distance_spec
        more_will_come = self._unplaced > len(attempt.members) and len(choice.problem.classes) == 1
        if not (more_will_come and (spec or attempt.shape.is_hard) and is_replacing(self._group, self._cluster)):
            return choice
        old = self._old_revision()
        after_rollout = self._nodes_for_whole_group(without=old)
        if after_rollout is None:
            return choice
        is_hard = attempt.shape.is_hard or (spec is not None and spec.limit != UNKNOWN)
        for nodes in (after_rollout, self._nodes_for_whole_group(without=[])):
            part = None if nodes is None else attempt.choose(choice.problem.within(nodes))
            if part and (is_hard or (spec and extent_of(part, spec) == extent_of(choice, spec))):
                return replace(part, problem=choice.problem, proof=attempt.for_other_nodes(choice.proof))
        if not is_hard:
            return choice
        if fewer := attempt.choose_most(attempt.problem.within(after_rollout), 1):
            return replace(fewer, proof=None)
        rows = self._cluster.nodes.rows
        self.awaits_old_revision = any(pod.terminating and after_rollout[rows[pod.node]] for pod in old)
        return None if self.awaits_old_revision else choice

    def _old_revision(self) -> list[Pod]:
        namespace, owners, rows = self._group.peer_set.namespace, self._group.owners, self._cluster.nodes.rows
        placed = (pod for pod in self._cluster.pods.by_key.values() if pod.namespace == namespace and pod.node in rows)
        return [pod for pod in placed if any(own.is_other_revision(pod.owner) for own in owners)]

    def _nodes_for_whole_group(self, without: list[Pod]) -> Mask | None:
        """Those of the domains that all the members still to be placed would take, once these pods have left."""
        with self._cluster.trial():
            for pod in without:
                self._cluster.set_pod(pod.key, None)
            later = self._new_attempt()
            whole = later.choose(later.problem.asking(self._unplaced))
        return whole.nodes if whole else None
