"""Judging each binding of another scheduler against the state just before it.

A difference is reported only if no race could explain it. The judge has a cluster of its own, which follows the watches
a few seconds late and holds nothing that kubenear has decided.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from msgspec.structs import replace

from kubenear.control.shadow.history import Change, History, Race, Value
from kubenear.control.shadow.verdicts import Judgement, Verdict, judge, standings
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.inventory import Inventory
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_MOST_DOUBTFUL = 64
_MOST_RELEVANT = 5
"""Every combination of these is tried."""

_Swap = tuple[Value | None, Value | None]
"""An object's value, and another to put in its place."""


class Shadow:
    def __init__(self, scheduler_name: str, profiles: Sequence[Profile], levels: Sequence[str] | None) -> None:
        self.history = History(scheduler_name)
        self.cluster = Cluster(Inventory(), levels)
        self._engine = Engine(self.cluster, profiles)
        self.verdicts: Counter[Verdict] = Counter()
        self.plugins: Counter[str] = Counter()
        """How many of the differences each plugin has decided."""
        self.distance_saved = 0.0

    def step(self, change: Change) -> Judgement | None:
        """Apply a change that has been taken from the history. Returns the judgement if it is a binding."""
        try:
            return self._count(self._judge(change)) if change.is_binding else None
        finally:
            self._swap([(change.before, change.after)])
            self.history.applied(change)

    def _count(self, judgement: Judgement) -> Judgement:
        self.verdicts[judgement.verdict] += 1
        if judgement.differs:
            self.plugins[judgement.plugin] += 1
            self.distance_saved += judgement.distance_saved
        return judgement

    def _judge(self, binding: Change) -> Judgement:
        pod, bound = binding.before, binding.after
        assert isinstance(pod, Pod) and isinstance(bound, Pod)
        as_seen = judge(self._engine, pod, bound.node)
        if not as_seen.differs:
            return as_seen
        race = self.history.race_of(binding)
        with self.cluster.trial():
            self._swap(race.known)
            as_decided = judge(self._engine, pod, bound.node) if race.known else as_seen
            if as_decided.differs and (doubt := self._doubt(as_decided, race)):
                return replace(as_decided, verdict=Verdict.UNCLEAR, reason=doubt)
            return as_decided

    def _doubt(self, judgement: Judgement, race: Race) -> str:
        """Why a race may explain the difference. Empty if none can."""
        if race.unplaced:
            return f"the scheduler may have been holding a node for {race.unplaced}"
        # What has happened to the pod itself is no race with it.
        doubtful = [each for each in race.doubtful if not _is_about(each, judgement.pod)]
        relevant = self._relevant(judgement, doubtful) if len(doubtful) <= _MOST_DOUBTFUL else doubtful
        if len(relevant) > _MOST_RELEVANT:
            return f"{len(relevant):,} changes raced with it"
        subsets = [each for count in range(len(relevant)) for each in combinations(relevant, count + 1)]
        for subset in (*subsets, doubtful):
            with self.cluster.trial():
                self._swap(subset)
                if subset and not judge(self._engine, judgement.pod, judgement.node).differs:
                    return "it agrees if the scheduler saw the last changes in another order"
        return ""

    def _relevant(self, judgement: Judgement, doubtful: list[_Swap]) -> list[_Swap]:
        """Those that bear on the chosen node, or on any but their own. All, if they touch every better node."""
        if not doubtful:
            return []
        base = standings(self._engine, judgement.pod)
        if judgement.verdict is Verdict.RANKED_LOWER:
            own = base[judgement.node]
            better = {name for name, total in base.items() if total is not None and (own is None or total > own)}
            if better <= {name for each in doubtful for name in _nodes_of(each)}:
                return doubtful
        relevant = []
        for swap in doubtful:
            with self.cluster.trial():
                self._swap([swap])
                changed = {name for name, _ in base.items() ^ standings(self._engine, judgement.pod).items()}
            if judgement.node in _nodes_of(swap) or changed - _nodes_of(swap):
                relevant.append(swap)
        return relevant

    def _swap(self, swaps: Iterable[_Swap]) -> None:
        for old, new in swaps:
            either = new or old
            if isinstance(either, Pod):
                self.cluster.set_pod(either.key, either if new else None, keeps_claims=True)
            elif isinstance(either, Node):
                self.cluster.set_node(either.name, either if new else None)
            elif either is not None:
                self.cluster.change(either, present=new is not None)


def _is_about(swap: _Swap, pod: Pod) -> bool:
    return any(isinstance(each, Pod) and each.key == pod.key for each in swap)


def _nodes_of(swap: _Swap) -> set[str]:
    names = {each.name for each in swap if isinstance(each, Node)}
    return names | {each.node or each.nominated_node for each in swap if isinstance(each, Pod)}
