"""The search for the smallest edits to a pod, or to its workload, that let it in.

It has three phases, and asks the engine after each edit:

1. Clear what stops the pod on every node alike, such as a PreFilter rejection.
2. Take the closest nodes one by one, and clear that node's filter failures in turn.
3. Decide the edited pod with its group, edit the group's annotations if need be, and drop each needless edit.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.causes.pending import unserved
from kubenear.advice.fixes import network, rejections
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Edit, Patch
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.stages import advice_for
from kubenear.engine.groups.failures import NoRoom
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS

_MOST_SIMILAR_NODES = 12
_TRIALS_FOR_A_NODE = 40
_MOST_GROUP_TRIALS = 16


class _Outcome(NamedTuple):
    node: str | None
    """The node that the edited pod gets, if the goal is met."""
    failure: Failure | None
    patch: Patch


class Search:
    """A search among the edits to one object. Its goal is that the pod gets a node, and that `only` is feasible."""

    def __init__(self, target: PatchTarget, only: Node | None, failure: Failure | None) -> None:
        """`failure` is that of the unedited pod, if it has one."""
        self._target, self._only, self._context = target, only, target.advice
        self._edited_members: list[Pod] = []
        """The other members of the pod's group that get the same edits."""
        self._unedited_members: list[Pod] = []
        for member in self._context.companions(target.pod):
            if target.reaches(member):
                self._edited_members.append(member)
            else:
                self._unedited_members.append(member)
        self._trials_left, self._group_trials_left = 0, _MOST_GROUP_TRIALS
        self._outcomes: dict[str, _Outcome] = {}
        members = target.pod, *self._edited_members, *self._unedited_members
        if isinstance(failure, NoRoom) and not only and not any(each.nominated_node for each in members):
            # The group is not placed a second time only to fail in the same way.
            self._outcomes[_key([])] = _Outcome(None, failure, [])

    def offers(self, similar_nodes_of: Callable[[FilterFailures], list[SimilarNodes]]) -> Iterator[Offer]:
        """Yield sets of edits that meet the goal, and from which no edit can be left out. Some may be repeated."""
        self._trials_left = _TRIALS_FOR_A_NODE
        for start in list(self._clear_rejections([], set())):
            failures = self._failures_after(start)
            if failures is None:
                continue
            fixable = [each for each in similar_nodes_of(failures) if _can_be_fixed(each)]
            fixable.sort(key=lambda each: (each.control_plane, each.gap))
            for similar in fixable[:_MOST_SIMILAR_NODES]:
                self._trials_left = _TRIALS_FOR_A_NODE
                for edits in self._clear_node(similar.nodes[0], start, set()):
                    yield from self._complete(edits)
                if not similar.failures:
                    break

    def _failures_after(self, edits: Sequence[Edit]) -> FilterFailures | None:
        """Spend a trial to run the filters on the edited pod. Return None if the edits cannot be made."""
        self._trials_left -= 1
        edited = self._target.edited(edits, [self._target.pod])
        return FilterFailures(self._context.engine, edited.pods[0]) if edited else None

    def _clear_rejections(self, edits: list[Edit], tried: set[str]) -> Iterator[list[Edit]]:
        """Yield `edits`, extended in each way after which only the filters can stop the pod."""
        if self._trials_left < 0:
            return
        failures = self._failures_after(edits)
        if failures is None:
            return
        options: EditOptions
        if failures.rejection:
            topic, options = failures.rejection.plugin, rejections.rejected(self._target, failures.rejection)
        elif failures.scoring_fault and len(failures.feasible()) != 1:
            # A single feasible node is taken without being scored.
            topic, options = "scoring", rejections.unscorable(self._target)
        elif unserved(self._context, failures.pod) and not self._only:
            topic, options = "scheduler", rejections.scheduler(self._target)
        else:
            yield edits
            return
        if topic in tried:
            return
        for option in options:
            if option:
                yield from self._clear_rejections(_joined(edits, option), tried | {topic})

    def _clear_node(self, node: Node, edits: list[Edit], tried: set[object]) -> Iterator[list[Edit]]:
        """Yield `edits`, extended in each way after which the node is feasible. No failure is worked on twice."""
        if self._trials_left < 0:
            return
        failures = self._failures_after(edits)
        if failures is None:
            return
        if failures.passes(node):
            if failures.scoring_fault:
                yield from self._clear_rejections(edits, set())
            else:
                yield edits
            return
        remaining = failures.at(node)
        if not remaining:
            return
        failure = remaining[0]
        topic, fix = (failure.stage, failure.subject), advice_for(failure.stage).fix
        if fix is None or topic in tried:
            return
        # All the options are made first, since `failures` is not valid once another pod has been tried.
        options = [option for option in fix(FixContext(self._target, failures, failure, node)) if option]
        for option in options:
            yield from self._clear_node(node, _joined(edits, option), tried | {topic})

    def _complete(self, edits: list[Edit]) -> Iterator[Offer]:
        """Yield the offers that come of these edits. A member that fits alone may still need its group to change."""
        target, outcome = self._target, self._outcome(edits)
        candidates = [edits]
        if outcome.node is None and self._context.cluster.groups.size_for(target.pod):
            candidates = [_joined(edits, option) for option in network.group(target, outcome.failure)]
        members = len(self._edited_members) + 1 if target.workload is None else 1
        for candidate in candidates:
            if self._outcome(candidate).node is None:
                continue
            if needed := self._pruned(candidate):
                final = self._outcome(needed)
                assert final.node is not None
                yield Offer(target.identity, needed, final.patch, final.node, members, target)

    def _pruned(self, edits: list[Edit]) -> list[Edit] | None:
        """Leave out edits, the costliest first, until all are needed. Return None if the trials run out before."""
        for edit in sorted(edits, key=lambda each: -each.cost):
            rest = [each for each in edits if each is not edit]
            if self._outcome(rest).node:
                return self._pruned(rest)
        return edits if self._group_trials_left >= 0 else None

    def _outcome(self, edits: list[Edit]) -> _Outcome:
        key = _key(edits)
        if key not in self._outcomes:
            self._outcomes[key] = _Outcome(None, None, [])
            with self._context.group_trials.trying(" and ".join(each.summary for each in edits) or "no change"):
                self._outcomes[key] = self._simulate(edits)
        return self._outcomes[key]

    def _simulate(self, edits: list[Edit]) -> _Outcome:
        if self._edited_members or self._unedited_members:
            self._group_trials_left -= 1
        if self._group_trials_left < 0:
            return _Outcome(None, None, [])
        edited = self._target.edited(edits, [self._target.pod, *self._edited_members])
        if edited is None:
            return _Outcome(None, None, [])
        pod, *members = edited.pods
        if self._only and not FilterFailures(self._context.engine, pod).passes(self._only):
            return _Outcome(None, None, edited.patch)
        decision = self._context.decide(pod, [*members, *self._unedited_members], diagnose=True)
        if not self._only and unserved(self._context, pod):
            return _Outcome(None, decision.failure, edited.patch)
        return _Outcome(decision.node, decision.failure, edited.patch)


def _key(edits: list[Edit]) -> str:
    """The values of changes are not hashable."""
    return repr([each.changes for each in edits])


def _can_be_fixed(similar: SimilarNodes) -> bool:
    return not similar.down and all(advice_for(each.stage).fix and each.subject != PODS for each in similar.failures)


def _joined(edits: list[Edit], more: list[Edit]) -> list[Edit]:
    return [*edits, *(each for each in more if each not in edits)]
