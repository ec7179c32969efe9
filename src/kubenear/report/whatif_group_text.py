"""What a drain or an outage does to groups, for a person."""

from collections.abc import Sequence

from kubenear.model.diagnostic import counted
from kubenear.report.layout import wrapped
from kubenear.results.whatif import GroupImpact


def group_verdict(groups: Sequence[GroupImpact]) -> str:
    """The worst that happens to them, as in "interrupts 1 group, and its diameter grows"."""
    text = f"interrupts {counted(len(groups), 'group')}"
    if short := sum(each.is_left_short for each in groups):
        return f"{text}, and leaves {'it' if len(groups) == 1 else f'{short:,}'} short of members"
    if wider := sum(not each.is_well for each in groups):
        return f"{text}, and {'its diameter' if len(groups) == 1 else f'the diameter of {wider:,}'} grows"
    return text


def group_lines(groups: Sequence[GroupImpact], width: int, most: int | None) -> list[str]:
    """A line for each of the first `most` groups, or for all of them."""
    if not groups:
        return []
    lines = ["Groups interrupted:"]
    for group in groups[:most]:
        lines += wrapped(f"{group.group}: {group_fate(group)}", width, indent=2)
    if most and len(groups) > most:
        lines.append(f"  ... and {counted(len(groups) - most, 'other group')}; see --all.")
    return lines


def group_fate(group: GroupImpact) -> str:
    loses = f"it loses {len(group.interrupted):,} of {counted(group.placed_before, 'member')}"
    if group.is_left_short:
        text = f"{loses}, and is left with {group.placed_after:,} of the {group.size:,} that it needs"
        if group.restart_in is None:
            return text
        if group.restarts_itself:
            return f"{text}; `kubenear run` then restarts it in {group.restart_in}, if the budgets allow"
        return f"{text}; restarted, all of it would fit in {group.restart_in}"
    if group.diameter_before is None:
        return loses
    if group.diameter_after == group.diameter_before:
        return f"{loses}, and its diameter stays {group.diameter_before}"
    after = "unknown" if group.diameter_after is None else group.diameter_after
    return (
        f"{loses}, and its diameter {'shrinks' if group.is_well else 'grows'} from {group.diameter_before} to {after}"
    )
