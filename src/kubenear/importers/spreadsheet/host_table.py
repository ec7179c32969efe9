"""A table with a row for each host, and a column for each level."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kubenear.importers.fabric import Fabric, Hub, Name, Place
from kubenear.importers.naming import legal
from kubenear.importers.spreadsheet.sheet import Row, Sheet, find_column, heading_word
from kubenear.model.diagnostic import did_you_mean, quoted, some
from kubenear.model.labels import HOSTNAME, REGION, ZONE, is_label_key
from kubenear.model.network import DEFAULT_LEVELS, RACK, SWITCH

_HOST_HEADINGS = (HOSTNAME, "host", "hostname", "node", "nodename", "server", "machine", "device", "name", "ip")
_LEVEL_BY_HEADING = {
    "region": REGION,
    **dict.fromkeys(("zone", "az", "availabilityzone", "site", "datacenter", "datacentre", "dc"), ZONE),
    **{word: f"node.topology/{word}" for word in ("building", "floor", "hall", "room", "spine", "pod", "block", "row")},
    **dict.fromkeys(("rack", "cabinet"), RACK),
    **dict.fromkeys(("switch", "leaf", "tor"), SWITCH),
}
_WIDEST_FIRST = list(dict.fromkeys(_LEVEL_BY_HEADING.values()))


class _Columns(NamedTuple):
    host: int
    levels: list[int]
    """Widest first."""


def names_a_host_or_level(head: Sequence[str]) -> bool:
    return find_column(head, [*_HOST_HEADINGS, *_LEVEL_BY_HEADING]) is not None


def read_host_table(sheet: Sheet, rows: list[Row], named_columns: Sequence[str] | None) -> Fabric:
    """The first row is the heading. `named_columns` lists the levels from the widest, and then the host."""
    head = rows[0]
    body = _body(sheet, rows)
    columns = _named_columns(sheet, head, named_columns) if named_columns else _guess_columns(sheet, head, body)
    fabric = Fabric(_level_keys(sheet, head, columns.levels))

    levels = ", ".join(
        f"{head.cells[index]} is {key}" for index, key in zip(columns.levels, fabric.levels, strict=True)
    )
    note = f"column {head.cells[columns.host]} is the host, {levels}"
    skipped = [name for index, name in enumerate(head.cells) if index not in (columns.host, *columns.levels)]
    if skipped and not named_columns:
        note += f"; skipped {some(skipped, 5)}"
    fabric.note(note)

    for index in columns.levels:
        fabric.findings += sheet.similar_names((row.line, row.cells[index]) for row in body)
    fabric.hosts = _places(sheet, head, body, columns)
    _link_as_a_tree(fabric)
    return fabric


def _body(sheet: Sheet, rows: list[Row]) -> list[Row]:
    """The rows under the heading, without any that repeat it."""
    head = rows[0]
    body = [row for row in rows[1:] if row.cells != head.cells]
    if not body:
        raise sheet.error("there is a heading, but no row under it", head.line)
    if "" in head.cells:
        unheaded = head.cells.index("")
        row = next(row for row in body if row.cells[unheaded])
        raise sheet.error(f"{quoted(row.cells[unheaded])} is in a column with no heading", row.line)
    return body


def _named_columns(sheet: Sheet, head: Row, names: Sequence[str]) -> _Columns:
    indexes = []
    for name in names:
        index = find_column(head.cells, [name])
        if index is None:
            suggestion = did_you_mean(name, head.cells)
            raise sheet.error(f"--columns: there is no column {quoted(name)}{suggestion}", head.line)
        indexes.append(index)
    *levels, host = indexes
    return _Columns(host, levels)


def _guess_columns(sheet: Sheet, head: Row, body: list[Row]) -> _Columns:
    distinct = [len({row.cells[index] for row in body}) for index in range(len(head.cells))]
    host = find_column(head.cells, _HOST_HEADINGS)
    known = {}
    for index, heading in enumerate(head.cells):
        key = _known_key(heading)
        if key and index != host:
            known[index] = key
    if host is None:
        unique = [index for index, count in enumerate(distinct) if count == len(body) and index not in known]
        if not known or len(unique) != 1:
            fix = "head it `host`, or give --columns WIDEST,...,HOST; a list of pairs has source, target and distance"
            raise sheet.error(f"no heading names the hosts' column: {fix}", head.line)
        (host,) = unique
    return _Columns(host, _guess_levels(host, known, distinct))


def _guess_levels(host: int, known: dict[int, str], distinct: list[int]) -> list[int]:
    """`known` has the label keys of the columns with known headings, and `distinct` each column's number of values."""
    if known and all(key in (*_WIDEST_FIRST, *DEFAULT_LEVELS) for key in known.values()):
        return sorted(known, key=lambda index: _WIDEST_FIRST.index(known[index]))
    levels = list(known) or [index for index in range(len(distinct)) if index != host]
    sizes = [distinct[index] for index in levels]
    # Left to right is widest first, unless the number of domains only falls that way.
    if len(set(sizes)) > 1 and sizes == sorted(sizes, reverse=True):
        levels.reverse()
    return levels


def _known_key(heading: str) -> str | None:
    """The label key that a heading is, or that it is a usual word for."""
    if "/" in heading and is_label_key(heading):
        return heading
    return _LEVEL_BY_HEADING.get(re.sub(r"(name|id)$", "", heading_word(heading)))


def _level_keys(sheet: Sheet, head: Row, levels: list[int]) -> tuple[str, ...]:
    """If no level is a rack or a switch, a narrowest one with an unknown heading is taken to be the rack."""
    keys = []
    for index in levels:
        heading = head.cells[index]
        keys.append(_known_key(heading) or f"node.topology/{legal(heading).lower() or index}")
    if levels and not {RACK, SWITCH} & set(keys) and not _known_key(head.cells[levels[-1]]):
        keys[-1] = RACK
    if not keys or len(set(keys)) < len(keys):
        raise sheet.error("each level needs one column; name them with --columns WIDEST,...,HOST", head.line)
    return tuple(keys)


def _places(sheet: Sheet, head: Row, body: list[Row], columns: _Columns) -> dict[str, Place]:
    places: dict[str, Place] = {}
    first_lines: dict[str, int] = {}
    for row in body:
        for index in (columns.host, *columns.levels):
            if not row.cells[index]:
                raise sheet.error(f"{head.cells[index]} is blank; fill it in, also where cells were merged", row.line)
        host = row.cells[columns.host]
        place = tuple(Name(row.cells[index]) for index in columns.levels)
        if places.setdefault(host, place) != place:
            raise sheet.error(f"{quoted(host)} is in another place on line {first_lines[host]}", row.line)
        first_lines.setdefault(host, row.line)
    return places


def _link_as_a_tree(fabric: Fabric) -> None:
    """Links each domain to the one around it, and the widest ones, if there are several, to a core."""
    places = set(fabric.hosts.values())
    for place in places:
        for depth in range(1, len(place)):
            fabric.link(place[:depth], place[: depth + 1])
    widest = {place[:1] for place in places}
    if len(widest) > 1:
        for domain in widest:
            fabric.link(domain, Hub(Name("core")))
