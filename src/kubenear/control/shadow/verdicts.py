"""What the engine makes of a node that another scheduler has chosen, in one state of the cluster."""

from enum import StrEnum

from msgspec import Struct

from kubenear.engine.framework.checks import RejectionCode
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.network import plain_number
from kubenear.model.pod import Pod

_CANNOT_JUDGE = RejectionCode.UNSUPPORTED, RejectionCode.UNREADABLE_KIND


class Verdict(StrEnum):
    SAME = "same"
    TIE = "tie"
    RANKED_LOWER = "ranked_lower"
    INFEASIBLE = "infeasible"
    UNCLEAR = "unclear"


class Judgement(Struct, frozen=True):
    pod: Pod
    node: str
    """The other scheduler's choice."""
    verdict: Verdict
    ours: str | None = None
    reason: str = ""
    plugin: str = ""
    """The filter that the node fails, or the plugin that it loses most on."""
    distance_saved: float = 0
    """How much nearer our node is to what the pod wants to be near, if both distances are known."""

    @property
    def differs(self) -> bool:
        return self.verdict in (Verdict.RANKED_LOWER, Verdict.INFEASIBLE)


def standings(engine: Engine, pod: Pod) -> dict[str, int | None]:
    """Each feasible node's total score, or None for one that does not compete because others are nearer."""
    cycle, names = engine.cycle(pod), engine.cluster.nodes.names
    feasible = cycle.feasible(pod)
    found: dict[str, int | None] = dict.fromkeys(names[row] for row in feasible.nonzero()[0].tolist())
    rows = cycle.ranking.contenders(feasible)
    if len(rows):
        totals = rows * 0
        for scores in cycle.ranking.scores(rows).values():
            totals += scores
        found.update(zip((names[row] for row in rows.tolist()), totals.tolist(), strict=True))
    return found


def judge(engine: Engine, pod: Pod, node: str) -> Judgement:
    """`pod` is pending, as it was just before it was bound to `node`."""
    cycle, row = engine.cycle(pod), engine.cluster.nodes.rows.get(node)
    if row is None:
        return Judgement(pod, node, Verdict.UNCLEAR, reason="kubenear has not seen that node")
    if rejection := cycle.rejection:
        verdict = Verdict.UNCLEAR if rejection.code in _CANNOT_JUDGE else Verdict.INFEASIBLE
        return Judgement(pod, node, verdict, reason=rejection.message, plugin=rejection.plugin)
    ours = engine.decide(pod, preempt=False).node
    if ours == node:
        return Judgement(pod, node, Verdict.SAME, ours)
    saved = _distance_saved(engine, pod, node, ours)
    if not cycle.feasible(pod)[row]:
        failed = next(each for each in cycle.check_results(pod) if not each.passed[row])
        reason = f"{failed.check.message_at(row)} ({failed.check.detail(row)})"
        return Judgement(pod, node, Verdict.INFEASIBLE, ours, reason, failed.filter.name, saved)
    if ours is None:
        return Judgement(pod, node, Verdict.UNCLEAR, reason="kubenear cannot score this pod")
    plugin, reason = _why_lower(engine, pod, node, ours)
    return Judgement(pod, node, Verdict.RANKED_LOWER if reason else Verdict.TIE, ours, reason, plugin, saved)


def _distance_saved(engine: Engine, pod: Pod, node: str, ours: str | None) -> float:
    near, rows = engine.cycle(pod).near, engine.cluster.nodes.rows
    if near is None or ours is None:
        return 0
    theirs, least = near.distance(rows[node]), near.distance(rows[ours])
    return 0 if theirs is None or least is None else plain_number(round(max(0, theirs - least), 9))


def _why_lower(engine: Engine, pod: Pod, node: str, ours: str) -> tuple[str, str]:
    """The plugin that decides against a feasible node, and the reason in words. Both are empty for a tie."""
    cycle, rows = engine.cycle(pod), engine.cluster.nodes.rows
    if ours == pod.nominated_node:
        return "DefaultPreemption", f"it was nominated to {ours}, where it fits"
    contenders = cycle.ranking.contenders(cycle.feasible(pod))
    positions = {row: position for position, row in enumerate(contenders.tolist())}
    if cycle.near and rows[node] not in positions:
        theirs, least = (cycle.near.distance(rows[name]) for name in (node, ours))
        far = "at an unknown distance" if theirs is None else f"at distance {theirs}"
        return cycle.near.name, f"it is {far}, and {ours} is nearer" + ("" if least is None else f", at {least}")
    losses = {
        plugin: int(scores[positions[rows[ours]]] - scores[positions[rows[node]]])
        for plugin, scores in cycle.ranking.scores(contenders).items()
        if not isinstance(scores, int)
    }
    if sum(losses.values()) <= 0:
        return "", ""
    plugin = max(losses, key=losses.__getitem__)
    return plugin, f"it scores {sum(losses.values())} less than {ours}, and {losses[plugin]} less on {plugin}"
