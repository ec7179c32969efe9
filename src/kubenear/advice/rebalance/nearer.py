"""The moves that mend broken topology rules and bring pods nearer.

A replacement goes where its scheduler puts it, so all that can be chosen is the order of the evictions. A pod that
moves too early may want to move again once others have followed. Several orders are therefore tried, and each time
such pods are put off until later.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from kubenear.advice.context import AdviceContext
from kubenear.advice.rebalance.movable import Limits, Movability
from kubenear.engine.queries.call_costs import broken_rules
from kubenear.engine.queries.dependents import failed_checks
from kubenear.engine.queries.placement_cost import has_cheaper_node, is_gain, placement_cost_change, ranking_term
from kubenear.engine.queries.relocation import Relocator
from kubenear.model.pod import Pod
from kubenear.results.placement import Progress
from kubenear.results.rebalance import Staying

_MOST_EVALUATIONS = 6000
"""No further order is begun once so many moves have been judged."""
_ENOUGH_ORDERS = 6
"""The search ends when so many orders have left no pod wanting to move again."""
_MOST_DEFERRALS = 5
_NETWORK_PLUGIN = "NetworkTopology"


class Step(NamedTuple):
    pod: Pod
    to: str
    gain: float
    gain_in_unknown_weight: float
    mends: str | None
    """The breach of a rule that it ends."""


class Outcome(NamedTuple):
    steps: list[Step]
    unsettled: list[str]
    """The keys of the moved pods that would gain from a second move."""

    @property
    def rank(self) -> tuple[float, ...]:
        """Lower is better."""
        return (
            -sum(each.mends is not None for each in self.steps),
            bool(self.unsettled),
            any(later.mends and not earlier.mends for earlier, later in pairwise(self.steps)),
            -round(sum(each.gain_in_unknown_weight for each in self.steps), 6),
            -round(sum(each.gain for each in self.steps), 6),
            len(self.steps),
        )


class NearerMoves:
    def __init__(self, context: AdviceContext, movability: Movability, limits: Limits) -> None:
        self._engine, self._cluster = context.engine, context.cluster
        self._movability, self._limits = movability, limits
        self._relocator = Relocator(self._engine)
        self._broken = broken_rules(self._cluster)
        self._evaluations = 0
        self._judged: dict[Hashable, Step | None] = {}
        """What `step_for` has found since the last move, for the replicas on each node."""
        rows = self._cluster.nodes.rows
        placed = (pod for _, pod in sorted(self._cluster.pods.by_key.items()) if pod.node in rows)
        self._concerned = [pod for pod in placed if not pod.terminating and self._has_rules(pod)]

    def _has_rules(self, pod: Pod) -> bool:
        return bool(pod.network.near or pod.key in self._broken or ranking_term(self._cluster, pod))

    def best(self, progress: Progress | None = None) -> Outcome:
        """The cluster is left as it is."""
        gains = {pod.key: self._first_gain(pod) for pod in self._concerned if self._movability.allows(pod)}
        order = sorted(gains, key=lambda key: -gains[key])
        outcomes: list[Outcome] = []
        while not self._has_tried_enough(outcomes, len(order)):
            if progress:
                progress("Trying moves", min(self._evaluations, _MOST_EVALUATIONS), _MOST_EVALUATIONS)
            outcomes.append(self._with_deferrals(order))
            order = sorted(order, key=lambda key: crc32(f"{crc32(key.encode())} {len(outcomes)}".encode()))
        return min(outcomes, key=lambda each: each.rank)

    def _has_tried_enough(self, outcomes: list[Outcome], pod_count: int) -> bool:
        if not outcomes:
            return False
        if not outcomes[0].steps or self._evaluations >= _MOST_EVALUATIONS or len(outcomes) >= 4 * pod_count:
            return True
        ranks = [each.rank for each in outcomes if not each.unsettled]
        # If the first two orders do equally well, the order is unlikely to matter.
        return len(ranks) >= _ENOUGH_ORDERS or (len(outcomes) == len(ranks) == 2 and ranks[0] == ranks[1])

    def _first_gain(self, pod: Pod) -> float:
        step = self.step_for(pod)
        return step.gain if step else 0.0

    def _with_deferrals(self, order: list[str]) -> Outcome:
        deferrals: Counter[str] = Counter()
        outcomes = []
        for _ in range(_MOST_DEFERRALS):
            outcomes.append(self._in_order(order, deferrals))
            early = [key for key in outcomes[-1].unsettled if key not in self._broken] or outcomes[-1].unsettled
            if not early or self._evaluations >= _MOST_EVALUATIONS:
                break
            deferrals.update(early)
        return min(outcomes, key=lambda each: each.rank)

    def _in_order(self, order: list[str], deferrals: Counter[str]) -> Outcome:
        """Pods that break a rule go first. A pod that was put off waits until those before it have come to rest."""
        turn = {key: deferrals[key] or -int(key in self._broken) for key in order}
        steps: dict[str, Step] = {}
        placed = self._cluster.pods.by_key
        with self._cluster.trial():
            for latest in sorted(set(turn.values())):
                allowed = sorted((key for key in order if turn[key] <= latest), key=lambda key: turn[key] >= 0)
                self._move_until_at_rest(allowed, steps, only_mends=latest < 0)
            unsettled = [] if self._is_full(steps) else [key for key in steps if self.step_for(placed[key])]
        self.forget()
        return Outcome(list(steps.values()), unsettled)

    def _move_until_at_rest(self, keys: list[str], steps: dict[str, Step], only_mends: bool) -> None:
        count = -1
        while count < len(steps):
            count = len(steps)
            for key in keys:
                if self._is_full(steps):
                    return
                step = None if key in steps else self.step_for(self._cluster.pods.by_key[key])
                if step and (step.mends or not only_mends):
                    steps[key] = step
                    self.take(step)

    def _is_full(self, steps: dict[str, Step]) -> bool:
        return self._limits.max_moves is not None and len(steps) >= self._limits.max_moves

    def take(self, step: Step) -> None:
        """Make the move in the cluster. Call it inside a trial."""
        self._relocator.move_unchecked(step.pod, step.to)
        self.forget()

    def forget(self) -> None:
        """Call it when a trial in which steps were taken has ended."""
        self._judged = {}

    def step_for(self, pod: Pod) -> Step | None:
        """What evicting the pod now would achieve, if that is worth it and breaks no rule. It may be immovable."""
        key = pod.signature, pod.node, pod.key in self._broken
        if key not in self._judged:
            self._evaluations += 1
            self._judged[key] = self._judge(pod)
        step = self._judged[key]
        return step and step._replace(pod=pod)

    def _judge(self, pod: Pod) -> Step | None:
        change, breach = placement_cost_change(self._cluster, pod), self._breach_of(pod)
        if not (breach or has_cheaper_node(change, self._limits.min_gain)):
            return None
        node = self._relocator.landing(pod)
        if node is None or node == pod.node:
            return None
        row = self._cluster.nodes.rows[node]
        if not (breach or (is_gain(change, row, self._limits.min_gain) and self._relocator.prefers(pod, node))):
            return None
        if self._relocator.obstacle(pod, node):
            return None
        return Step(pod, node, -change.known.item(row), -change.unknown_weight.item(row), breach)

    def _breach_of(self, pod: Pod) -> str | None:
        """No move breaks a rule, but another pod's move may have mended it."""
        if pod.key in self._broken and any(name == _NETWORK_PLUGIN for name, _, _ in failed_checks(self._engine, pod)):
            return self._broken[pod.key]
        return None

    def staying(self, moved: Sequence[Step]) -> list[Staying]:
        """The pods that break a rule or could be nearer once those moves have been taken, and why they stay."""
        found, done = [], {each.pod.key for each in moved}
        still_broken = broken_rules(self._cluster) if self._broken else {}
        for pod in (each for each in self._concerned if each.key not in done):
            why_not = self._movability.why_not(pod)
            if breach := still_broken.get(pod.key):
                found.append(Staying(pod.key, pod.node, f"breaks a rule ({breach}), but {why_not or self._stuck(pod)}"))
            elif why_not and self.step_for(pod):
                found.append(Staying(pod.key, pod.node, f"could be nearer, but {why_not}"))
        return found

    def _stuck(self, pod: Pod) -> str:
        if self.step_for(pod):
            return "--max-moves is reached"
        node = self._relocator.landing(pod)
        if node and (other := self._relocator.obstacle(pod, node)):
            return f"moving it would break a rule of {other.key}"
        return "its replacement would get no node"
