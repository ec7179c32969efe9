"""Groups for a person: where one went, and how much room there is for one."""

from kubenear.model.diagnostic import counted, level_noun, plural, some
from kubenear.report.layout import first_that_fits, paragraphs, safe, table, wrapped
from kubenear.results.placement import DomainRoom, GroupPlacement, GroupRoom, Room

_LIMITS = ((8, 12), (4, 10), (3, 8), (2, 8), (2, 5), (1, 5), (1, 3))
"""How many lines for each level's domains, and rows of groups, a draft shows. The longest draft is first."""


def group_sentence(group: GroupPlacement, everything: bool) -> str:
    if not (group.level and group.domains):
        return f"Group {group.group} is placed."
    count = len(group.domains)
    noun = level_noun(group.level)
    names = some(group.domains, count if everything else 6)
    where = f"{noun} {names}" if count == 1 else f"{counted(count, noun)} ({names})"
    if group.diameter is None:
        where += ", at an unknown diameter"
    elif count > 1 or group.diameter != 0:
        where += f", diameter {group.diameter}"
    verb = "uses" if group.placed else "would use"
    return f"Group {group.group} {verb} {where}{_optimality(group, noun)}.{_ring(group)}"


def _ring(group: GroupPlacement) -> str:
    """A sentence on the ring of ranks, if it enters some domain of the group's level more than once."""
    crossings = group.ring_crossings.get(group.level or "", 0)
    if crossings <= len(group.domains) or group.diameter is None:
        return ""
    return f" Its ring of ranks changes {level_noun(group.level or '')} {crossings:,} times."


def _optimality(group: GroupPlacement, noun: str) -> str:
    """The clause that says what the search proved, or left open."""
    if group.optimal:
        return ", which is optimal"
    if group.diameter_at_least is not None and group.diameter_at_least != group.diameter:
        return f"; the search stopped without ruling out diameter {group.diameter_at_least}"
    if group.domains_at_least is not None and group.domains_at_least < len(group.domains):
        return f"; the search stopped without ruling out {counted(group.domains_at_least, noun)}"
    return ""


def room_text(room: Room, width: int, everything: bool) -> str:
    """Fits one screen, whatever the number of domains, unless `everything` is asked for."""
    if not room.ok:
        return "\n".join([*wrapped(f"There is no room for a pod like {room.pod}.", width), safe(room.message or "")])
    count = "any number of pods" if room.pods is None else counted(room.pods, "pod")
    matrix = f" Matrix {room.matrix_version}." if room.matrix_version else ""
    verdict = wrapped(f"There is room for {count} like {room.pod}.{matrix}", width)
    levels: dict[str, list[DomainRoom]] = {}
    for each in room.domains:
        levels.setdefault(each.level, []).append(each)

    def draft(most_lines: int | None, most_rows: int | None) -> str:
        by_level = [line for key, domains in levels.items() for line in _level(key, domains, width, most_lines)]
        return paragraphs(verdict, by_level, _groups(room, most_rows))

    if everything:
        return draft(None, None)
    return first_that_fits((draft(*limits) for limits in _LIMITS), width)


def _number(pods: int | None) -> str:
    return "any" if pods is None else f"{pods:,}"


def _level(key: str, domains: list[DomainRoom], width: int, most_lines: int | None) -> list[str]:
    items = [f"{each.domain}={_number(each.pods)}" for each in domains if each.pods != 0]
    head = f"By {level_noun(key)} ({len(items):,} of {len(domains):,} with room):"
    return wrapped(f"{head} {', '.join(items)}", width, most_lines=most_lines)


def _groups(room: Room, most: int | None) -> list[str]:
    """The table of largest groups. If it has too many rows, they are sampled evenly from the first to the last."""
    groups = room.groups
    if most and len(groups) > most:
        groups = tuple(groups[round(index * (len(groups) - 1) / (most - 1))] for index in range(most))
    if not groups:
        return []
    noun = plural(level_noun(room.level)).upper()
    rows = [_row(each, room, everything=most is None) for each in groups]
    lines = table(("DIAMETER", "LARGEST GROUP", noun), rows, text_columns=3)
    if len(groups) < len(room.groups):
        lines.append(f"... and {len(room.groups) - len(groups):,} diameters between these; see --all.")
    return lines


def _row(group: GroupRoom, room: Room, everything: bool) -> tuple[str, str, str]:
    diameter = "unknown" if group.diameter is None else str(group.diameter)
    if room.max_distance is not None and (group.diameter is None or group.diameter > room.max_distance):
        diameter += " (over its limit)"
    size = _number(group.pods) + ("" if group.proven else " or more")
    return diameter, size, some(group.domains, len(group.domains) if everything else 4)
