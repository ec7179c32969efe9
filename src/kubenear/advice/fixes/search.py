"""The search for the smallest edits to a pod, or to its workload, that let it in.

It aims at one close node after another, and clears that node's obstacles in turn, asking the engine after each edit.
"""

from collections.abc import Callable, Iterator, Sequence

from kubenear.advice.causes.nearness import Cohort
from kubenear.advice.causes.pending import unserved
from kubenear.advice.fixes import company, network, refusals, selection, sizes
from kubenear.advice.fixes.draft import Draft
from kubenear.advice.fixes.edits import Edit, Patch
from kubenear.advice.fixes.mending import Mending, Options
from kubenear.advice.fixes.offers import Offer
from kubenear.engine.obstacles import Obstacles
from kubenear.engine.rule import Stage
from kubenear.model.node import Node
from kubenear.model.pod import Pod

_MENDS: dict[Stage, Callable[[Mending], Options]] = {
    Stage.NODE_NAMES: selection.affinity,
    Stage.NODE_SELECTOR: selection.selector,
    Stage.NODE_AFFINITY: selection.affinity,
    Stage.TAINTS: selection.taints,
    Stage.VOLUMES: sizes.volumes,
    Stage.VOLUME_ZONES: sizes.volumes,
    Stage.SINGLE_POD_CLAIMS: sizes.volumes,
    Stage.INLINE_DISKS: sizes.volumes,
    Stage.ATTACH_LIMITS: sizes.volumes,
    Stage.HOST_PORTS: sizes.ports,
    Stage.RESOURCES: sizes.resources,
    Stage.POD_AFFINITY: company.affinity,
    Stage.ANTI_AFFINITY: company.anti_affinity,
    Stage.OTHERS_ANTI_AFFINITY: company.objections,
    Stage.SPREAD: company.spread,
    Stage.MAX_DISTANCE: network.distance,
    Stage.TOPOLOGY_ANTI_AFFINITY: network.apart,
}
_MOST_COHORTS, _TRIALS_FOR_A_NODE, _MOST_GROUP_TRIALS = 12, 40, 16


class Search:
    def __init__(self, draft: Draft, only: Node | None) -> None:
        """With `only`, the goal is that this node passes the filters."""
        self._draft, self._only, self._situation = draft, only, draft.situation
        others = self._situation.companions(draft.pod)
        maker = self._situation.sources.maker
        self._alike = [each for each in others if draft.workload is None or maker(each) is draft.workload]
        """The members of its group that get the same edits."""
        self._unlike = [each for each in others if draft.workload is not None and maker(each) is not draft.workload]
        self._trials, self._group_trials = 0, _MOST_GROUP_TRIALS
        self._outcomes: dict[str, tuple[str | None, str, Patch]] = {}

    def offers(self, cohorts_of: Callable[[Obstacles], list[Cohort]]) -> Iterator[Offer]:
        self._trials = _TRIALS_FOR_A_NODE
        for start in list(self._admissible([], set())):
            if (pod := self._edited(start)) is None:
                continue
            reachable = [each for each in cohorts_of(Obstacles(self._situation.engine, pod)) if _can_be_mended(each)]
            for cohort in sorted(reachable, key=lambda each: (each.control_plane, each.gap))[:_MOST_COHORTS]:
                self._trials = _TRIALS_FOR_A_NODE
                for edits in self._clearing(cohort.nodes[0], start, set()):
                    yield from self._finished(edits)
                if not cohort.obstacles:
                    break

    def _edited(self, edits: Sequence[Edit]) -> Pod | None:
        self._trials -= 1
        result = self._draft.edited(edits, [self._draft.pod])
        return result[0][0] if result else None

    def _admissible(self, edits: list[Edit], tried: set[str]) -> Iterator[list[Edit]]:
        """Edits after which the pod at least gets to the nodes."""
        if self._trials < 0 or (pod := self._edited(edits)) is None:
            return
        obstacles = Obstacles(self._situation.engine, pod)
        if obstacles.refusal:
            topic, options = obstacles.refusal.plugin, refusals.refused(self._draft, obstacles.refusal)
        elif obstacles.scoring_fault and len(obstacles.feasible()) != 1:
            topic, options = "scoring", refusals.unscorable(self._draft)
        elif unserved(self._situation, pod) and not self._only:
            topic, options = "scheduler", refusals.scheduler(self._draft)
        else:
            yield edits
            return
        for option in filter(None, options) if topic not in tried else ():
            yield from self._admissible(_joined(edits, option), tried | {topic})

    def _clearing(self, node: Node, edits: list[Edit], tried: set[object]) -> Iterator[list[Edit]]:
        if self._trials < 0 or (pod := self._edited(edits)) is None:
            return
        obstacles = Obstacles(self._situation.engine, pod)
        if obstacles.passes(node):
            yield from self._admissible(edits, set()) if obstacles.scoring_fault else [edits]
        elif (found := obstacles.at(node)) and (topic := (found[0].stage, found[0].subject)) not in tried:
            mend = _MENDS.get(found[0].stage)
            for option in list(filter(None, mend(Mending(self._draft, obstacles, found[0], node)))) if mend else ():
                yield from self._clearing(node, _joined(edits, option), tried | {topic})

    def _finished(self, edits: list[Edit]) -> Iterator[Offer]:
        """A member that fits alone may still need its group to change."""
        node, message, _ = self._outcome(edits)
        more = [[]] if node or not self._draft.pod.network.group_size else list(network.group(self._draft, message))
        for whole in (_joined(edits, option) for option in more):
            if self._outcome(whole)[0] and (needed := self._pruned(whole)):
                node, _, patch = self._outcome(needed)
                assert node is not None
                members = len(self._alike) + 1 if self._draft.workload is None else 1
                yield Offer(self._draft.object, needed, patch, node, members)

    def _pruned(self, edits: list[Edit]) -> list[Edit] | None:
        """Until no edit can be left out. None if that could not be shown."""
        for edit in sorted(edits, key=lambda each: -each.cost):
            if self._outcome(rest := [each for each in edits if each is not edit])[0]:
                return self._pruned(rest)
        return edits if self._group_trials >= 0 else None

    def _outcome(self, edits: list[Edit]) -> tuple[str | None, str, Patch]:
        """The node that the pod gets if the goal is met, or else why it gets none; and the patch."""
        if (key := repr([each.changes for each in edits])) not in self._outcomes:
            self._outcomes[key] = self._simulate(edits)
        return self._outcomes[key]

    def _simulate(self, edits: list[Edit]) -> tuple[str | None, str, Patch]:
        self._group_trials -= bool(self._alike or self._unlike)
        if self._group_trials < 0 or (result := self._draft.edited(edits, [self._draft.pod, *self._alike])) is None:
            return None, "", []
        (pod, *alike), patch = result
        if self._only and not Obstacles(self._situation.engine, pod).passes(self._only):
            return None, "", patch
        decision = self._situation.decide(pod, [*alike, *self._unlike])
        served = self._only or not unserved(self._situation, pod)
        return decision.node if served else None, decision.message or "", patch


def _can_be_mended(cohort: Cohort) -> bool:
    stages = {each.stage for each in cohort.obstacles}
    return not cohort.down and stages <= _MENDS.keys() and all(each.subject != "pods" for each in cohort.obstacles)


def _joined(edits: list[Edit], more: list[Edit]) -> list[Edit]:
    return [*edits, *(each for each in more if each not in edits)]
