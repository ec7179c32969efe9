"""What a run with `--apply` learns from where its replacements land."""

from collections import Counter
from collections.abc import Hashable

from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.call_costs import broken_rules
from kubenear.model.pod import Pod
from kubenear.results.rebalance import PodMove

_MOST_MISSES_OF_A_SCHEDULER = 2


class Landings:
    def __init__(self) -> None:
        self._excluded: dict[str, str] = {}
        self._replacements: set[str] = set()
        self._unjudged: list[tuple[Pod, PodMove]] = []
        """The moves that went to another node than the planned one, and lowered no cost."""
        self._missed: dict[Hashable, str] = {}
        """The controllers whose replacement was no better placed, each with the name of its scheduler."""

    def exclude(self, pod: Pod, reason: str) -> None:
        self._excluded[pod.key] = reason

    def record(self, pod: Pod, made: PodMove, planned_node: str, is_for_room: bool) -> None:
        assert made.replacement is not None
        self._replacements.add(made.replacement)
        self._excluded[made.replacement] = "has been moved once in this run"
        if made.to != planned_node and made.gain <= 0 and not is_for_room:
            self._unjudged.append((pod, made))

    def no_longer_ready(self, context: AdviceContext) -> list[str]:
        placed = context.cluster.pods.by_key
        return sorted(key for key in self._replacements if key in placed and placed[key].health == "unready")

    def excluded(self, context: AdviceContext) -> dict[str, str]:
        """By key, why each pod is left alone from now on. No more pods are evicted in vain for the same cause."""
        broken = broken_rules(context.cluster) if self._unjudged else {}
        for pod, made in self._unjudged:
            if not made.mends_rule or made.replacement in broken:
                self._missed[pod.namespace, pod.owner] = pod.spec.scheduler_name
        self._unjudged = []
        misses, excluded = Counter(self._missed.values()), {}
        for pod in context.pods if self._missed else ():
            scheduler = pod.spec.scheduler_name
            if (pod.namespace, pod.owner) in self._missed or misses[scheduler] >= _MOST_MISSES_OF_A_SCHEDULER:
                excluded[pod.key] = f"is served by {scheduler}, which gave an earlier replacement no better node"
        return excluded | self._excluded
