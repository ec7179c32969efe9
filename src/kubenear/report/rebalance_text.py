"""`rebalance`, for a terminal."""

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import paragraphs, table, wrapped
from kubenear.results.rebalance import Rebalancing, Staying

_MOST_MOVES, _MOST_REASONS = 40, 6


def rebalancing_text(result: Rebalancing, width: int, everything: bool) -> str:
    headline = [line for sentence in _headline(result) for line in wrapped(sentence, width)]
    return paragraphs(headline, _moves(result, everything), _staying(result, width, everything), _advice(result, width))


def _headline(result: Rebalancing) -> list[str]:
    room, count = result.room, len(result.moves)
    moves = counted(count, "move")
    cost = f"the cost from {_number(result.cost_before)} to {_number(result.cost_after)}"
    if result.stopped:
        return [f"Stopped after {moves}: {result.stopped}"]
    if room is None:
        if not count:
            return [f"Nothing to move. The cost is {_number(result.cost_before)}."]
        return [f"{moves} {'took' if result.applied else 'would take'} {cost}."]
    if not room.fits:
        after = f" after {moves}" if count else ""
        return [f"No room for {room.workload}{after}.", room.message or ""]
    if not room.nodes:
        return [f"{room.workload} has no Pending pod."]
    if result.applied:
        lines = [f"{room.workload} is bound to {room.place}, after {moves}."]
    else:
        lines = [f"{room.workload} fits on {room.place} {f'after {moves}' if count else 'with no move'}."]
    if result.cost_after != result.cost_before:
        lines.append(f"That takes {cost}.")
    return lines


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _moves(result: Rebalancing, everything: bool) -> list[str]:
    if not result.moves:
        return []
    shown = result.moves if everything else result.moves[:_MOST_MOVES]
    rows = []
    for each in shown:
        gain = f" (gains {_number(each.gain)})" if each.gain > 0 else ""
        rows.append((each.pod, each.source, each.to or "no node", f"{each.reason}{gain}"))
    lines = table(("POD", "FROM", "TO", "WHY"), rows, text_columns=4)
    if len(shown) < len(result.moves):
        lines.append(f"and {len(result.moves) - len(shown):,} more; see --all")
    return lines


def _staying(result: Rebalancing, width: int, everything: bool) -> list[str]:
    by_reason: dict[str, list[Staying]] = {}
    for each in result.staying:
        by_reason.setdefault(each.reason, []).append(each)
    lines = ["Not moved:"] if by_reason else []
    shown = list(by_reason.items())[: None if everything else _MOST_REASONS]
    for reason, pods in shown:
        who = some([each.pod for each in pods], len(pods) if everything else 2)
        lines += wrapped(f"{who} {reason}" if len(pods) == 1 else f"Each of {who} {reason}", width, 2)
    if len(shown) < len(by_reason):
        lines.append(f"  and {len(result.staying) - sum(len(pods) for _, pods in shown):,} more; see --all")
    return lines


def _advice(result: Rebalancing, width: int) -> list[str]:
    if result.applied or not result.moves:
        return []
    text = "Nothing has been changed. --apply makes the moves, one at a time."
    if alone := [each.pod for each in result.moves if each.only_ready_pod]:
        text += f" It moves a workload's only ready pod ({some(alone, 2)}) only with --allow-downtime."
    return wrapped(text, width)
