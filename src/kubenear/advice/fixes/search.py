"""The search for the smallest edits to a pod, or to its workload, that let it in.

It aims at one close node after another, and clears that node's obstacles in turn, asking the engine after each edit.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.causes.pending import unserved
from kubenear.advice.fixes import network, refusals
from kubenear.advice.fixes.context import FixContext
from kubenear.advice.fixes.edits import Edit, Patch
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.stages import advice_for
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.scheduling.failures import Failure
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS

_MOST_SIMILAR_NODES, _TRIALS_FOR_A_NODE, _MOST_GROUP_TRIALS = 12, 40, 16


class _Outcome(NamedTuple):
    node: str | None
    """The one that the edited pod gets, if the goal is met."""
    failure: Failure | None
    patch: Patch


class Search:
    def __init__(self, target: PatchTarget, only: Node | None) -> None:
        """With `only`, the goal is that this node passes the filters."""
        self._target, self._only, self._context = target, only, target.advice
        others = self._context.companions(target.pod)
        workload_of = self._context.sources.workload_of
        self._alike = [each for each in others if target.workload is None or workload_of(each) is target.workload]
        """The members of its group that get the same edits."""
        self._unlike = [
            each for each in others if target.workload is not None and workload_of(each) is not target.workload
        ]
        self._trials, self._group_trials = 0, _MOST_GROUP_TRIALS
        self._outcomes: dict[str, _Outcome] = {}

    def offers(self, similar_nodes_of: Callable[[FilterFailures], list[SimilarNodes]]) -> Iterator[Offer]:
        self._trials = _TRIALS_FOR_A_NODE
        for start in list(self._admissible([], set())):
            if (pod := self._edited(start)) is None:
                continue
            reachable = [
                each for each in similar_nodes_of(FilterFailures(self._context.engine, pod)) if _can_be_fixed(each)
            ]
            for similar in sorted(reachable, key=lambda each: (each.control_plane, each.gap))[:_MOST_SIMILAR_NODES]:
                self._trials = _TRIALS_FOR_A_NODE
                for edits in self._clearing(similar.nodes[0], start, set()):
                    yield from self._finished(edits)
                if not similar.failures:
                    break

    def _edited(self, edits: Sequence[Edit]) -> Pod | None:
        self._trials -= 1
        result = self._target.edited(edits, [self._target.pod])
        return result[0][0] if result else None

    def _admissible(self, edits: list[Edit], tried: set[str]) -> Iterator[list[Edit]]:
        """Edits after which the pod at least gets to the nodes."""
        if self._trials < 0 or (pod := self._edited(edits)) is None:
            return
        failures = FilterFailures(self._context.engine, pod)
        if failures.rejection:
            topic, options = failures.rejection.plugin, refusals.refused(self._target, failures.rejection)
        elif failures.scoring_fault and len(failures.feasible()) != 1:
            topic, options = "scoring", refusals.unscorable(self._target)
        elif unserved(self._context, pod) and not self._only:
            topic, options = "scheduler", refusals.scheduler(self._target)
        else:
            yield edits
            return
        for option in filter(None, options) if topic not in tried else ():
            yield from self._admissible(_joined(edits, option), tried | {topic})

    def _clearing(self, node: Node, edits: list[Edit], tried: set[object]) -> Iterator[list[Edit]]:
        if self._trials < 0 or (pod := self._edited(edits)) is None:
            return
        failures = FilterFailures(self._context.engine, pod)
        if failures.passes(node):
            yield from self._admissible(edits, set()) if failures.scoring_fault else [edits]
        elif (found := failures.at(node)) and (topic := (found[0].stage, found[0].subject)) not in tried:
            fix = advice_for(found[0].stage).fix
            for option in list(filter(None, fix(FixContext(self._target, failures, found[0], node)))) if fix else ():
                yield from self._clearing(node, _joined(edits, option), tried | {topic})

    def _finished(self, edits: list[Edit]) -> Iterator[Offer]:
        """A member that fits alone may still need its group to change."""
        node, failure, _ = self._outcome(edits)
        more = (
            [[]]
            if node or not self._context.cluster.groups.size_for(self._target.pod)
            else list(network.group(self._target, failure))
        )
        for whole in (_joined(edits, option) for option in more):
            if self._outcome(whole).node and (needed := self._pruned(whole)):
                node, _, patch = self._outcome(needed)
                assert node is not None
                members = len(self._alike) + 1 if self._target.workload is None else 1
                yield Offer(self._target.object, needed, patch, node, members)

    def _pruned(self, edits: list[Edit]) -> list[Edit] | None:
        """Until no edit can be left out. None if that could not be shown."""
        for edit in sorted(edits, key=lambda each: -each.cost):
            if self._outcome(rest := [each for each in edits if each is not edit]).node:
                return self._pruned(rest)
        return edits if self._group_trials >= 0 else None

    def _outcome(self, edits: list[Edit]) -> _Outcome:
        if (key := repr([each.changes for each in edits])) not in self._outcomes:
            self._outcomes[key] = self._simulate(edits)
        return self._outcomes[key]

    def _simulate(self, edits: list[Edit]) -> _Outcome:
        self._group_trials -= bool(self._alike or self._unlike)
        if self._group_trials < 0 or (result := self._target.edited(edits, [self._target.pod, *self._alike])) is None:
            return _Outcome(None, None, [])
        (pod, *alike), patch = result
        if self._only and not FilterFailures(self._context.engine, pod).passes(self._only):
            return _Outcome(None, None, patch)
        decision = self._context.decide(pod, [*alike, *self._unlike])
        served = self._only or not unserved(self._context, pod)
        return _Outcome(decision.node if served else None, decision.failure, patch)


def _can_be_fixed(similar: SimilarNodes) -> bool:
    return not similar.down and all(advice_for(each.stage).fix and each.subject != PODS for each in similar.failures)


def _joined(edits: list[Edit], more: list[Edit]) -> list[Edit]:
    return [*edits, *(each for each in more if each not in edits)]
