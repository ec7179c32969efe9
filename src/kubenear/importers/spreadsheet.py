"""CSV in three shapes: a table of hosts, a list of pairs, or a square matrix."""

import re
from collections.abc import Sequence

from kubenear.importers.fabric import Fabric, Hub, Name, Place
from kubenear.importers.naming import legal
from kubenear.importers.sheets import Row, Sheet, is_number
from kubenear.model.diagnostic import counted, did_you_mean, quoted, some
from kubenear.model.labels import HOSTNAME, REGION, ZONE, is_label_key
from kubenear.model.network import DEFAULT_LEVELS, RACK, SWITCH

_HOSTS = ("host", "hostname", "node", "nodename", "server", "machine", "device", "name", "ip")
_LEVELS = {
    "region": REGION,
    **dict.fromkeys(("zone", "az", "availabilityzone", "site", "datacenter", "datacentre", "dc"), ZONE),
    **{word: f"node.topology/{word}" for word in ("building", "floor", "hall", "room", "spine", "pod", "block", "row")},
    **dict.fromkeys(("rack", "cabinet"), RACK),
    **dict.fromkeys(("switch", "leaf", "tor"), SWITCH),
}
_ORDER = list(dict.fromkeys(_LEVELS.values()))
_ENDS = (("source", "src", "from", "a"), ("target", "dst", "dest", "destination", "to", "b"))
_METRICS = ("metric", "metrictype")
_UNMEASURED = ("", "-", "na", "n/a", "#n/a", "nan", "null")


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _find(headings: Sequence[str], words: Sequence[str]) -> int | None:
    found = [_word(each) for each in headings]
    return next((found.index(word) for word in words if word in found), None)


def read_spreadsheet(text: str, file: str, columns: Sequence[str] | None, keep_zeros: bool) -> Fabric:
    sheet = Sheet(text, file)
    # A title may fill more than one cell, so the heading is the first row that can be one.
    for skip in range(min(6, len(sheet.rows))):
        rows = sheet.rows[skip:]
        head = rows[0].cells
        if head.count("") == 1 and _has_square_labels(turned := _with_first(rows, head.index(""))):
            return _square(sheet, turned, keep_zeros)
        if columns or _find(head, (*_HOSTS, _word(HOSTNAME))) is not None or _find(head, list(_LEVELS)) is not None:
            if not columns and _has_square_labels(rows):
                return _square(sheet, rows, keep_zeros)
            if not columns or _word(columns[0]) in map(_word, head):
                return _hosts(sheet, rows, columns)
        elif (
            _has_square_labels(rows)
            or (not head[0] and all(head[1:]) and len(rows) > 1)
            or (_are_numbers(head) and (len(rows) == len(head) or len(head) > 4))
        ):
            return _square(sheet, rows, keep_zeros)
        elif None not in (ends := [_find(head, words) for words in _ENDS]):
            return _pairs(sheet, rows, ends)
    rows = sheet.rows
    if not columns and len(rows[0].cells) in (3, 4) and any(is_number(row.cells[2]) for row in rows[:2]):
        return _pairs(sheet, rows, [0, 1])
    if not columns and len(rows) > 1 and all(map(_are_numbers, (row.cells[1:] for row in rows[1:]))):
        return _square(sheet, rows, keep_zeros)
    return _hosts(sheet, rows, columns)


def _with_first(rows: Sequence[Row], column: int) -> list[Row]:
    return [Row(line, [cells[column], *cells[:column], *cells[column + 1 :]]) for line, cells in rows]


def _are_numbers(cells: Sequence[str]) -> bool:
    """Most of them, so that one slip is told as such."""
    numbers, gaps = sum(map(is_number, cells)), sum(cell.casefold() in _UNMEASURED for cell in cells)
    return numbers > 0 and 4 * (numbers + gaps) >= 3 * len(cells)


def _has_square_labels(rows: Sequence[Row]) -> bool:
    """The first row and the first column name the same things, which are not all one number."""
    across, down = [each.casefold() for each in rows[0].cells[1:]], [row.cells[0].casefold() for row in rows[1:]]
    bare = is_number(rows[0].cells[0]) or (
        not rows[0].cells[0] and len(rows) > 1 and not rows[1].cells[1] and _are_numbers(across)
    )
    return len(across) > 1 and sorted(across) == sorted(down) and len(set(across)) > 1 and not bare


def _place(text: str) -> Place:
    return tuple(Name(part.strip()) for part in text.split("/"))


def _square(sheet: Sheet, rows: list[Row], keep_zeros: bool) -> Fabric:
    fabric, head = Fabric((), paths=False), rows[0].cells
    if _has_square_labels(rows) or not _are_numbers([row.cells[0] for row in rows[1:]]):
        down = [row.cells[0] for row in rows[1:]]
        spellings = {name.casefold(): name for name in down}
        across = [name if name in down else spellings.get(name.casefold(), name) for name in head[1:]]
        rows = [Row(row.line, row.cells[1:]) for row in rows[1:]]
    elif not _are_numbers(head):
        across, down, rows = head, head, rows[1:]
    else:
        across = down = [f"site-{number + 1}" for number in range(len(head))]
        fabric.note(f"the matrix has no names, so its rows are called site-1 to site-{len(head)}")
    odd = sorted(set(across) ^ set(down)) or [name for name in across if across.count(name) > 1 or not name]
    if odd or len(rows) != len(across):
        shape = f"{counted(len(rows), 'row')} and {counted(len(across), 'column')}"
        cause = f"{quoted(odd[0])} must head one row and one column" if odd else f"this has {shape}"
        raise sheet.error(f"a matrix must be square: {cause}")
    cells = [
        ((source, target), (row.line, f"{source} to {target}", cell))
        for source, row in zip(down, rows, strict=True)
        for target, cell in zip(across, row.cells, strict=True)
        if cell.casefold() not in _UNMEASURED
    ]
    zeros, loops = 0, []
    for ((source, target), _), value in zip(cells, sheet.numbers([each for _, each in cells]), strict=True):
        loops += [source] * bool(source == target and value)
        if value or keep_zeros:
            fabric.link(_place(source), _place(target), value)
        zeros += source != target and not (value or keep_zeros)
    if 2 * len(loops) > len(across):
        raise sheet.error("most of the diagonal is not 0, so these are no distances, or the columns have slipped")
    if loops:
        fabric.warn(f"a distance from itself is taken as 0 for {some(loops)}")
    if zeros:
        fabric.warn(
            f"{counted(zeros, 'zero')} off the diagonal taken as not measured; if they are distances, add --keep-zeros"
        )
    if unknown := len(across) * (len(across) - 1) // 2 - len(fabric.links):
        fabric.warn(f"no distance either way for {counted(unknown, 'pair')}, which no max-distance will allow")
    return fabric


def _pairs(sheet: Sheet, rows: list[Row], ends: Sequence[int | None]) -> Fabric:
    fabric, head = Fabric((), paths=None), rows[0].cells
    headed = not any(map(is_number, head[2:]))
    metric = _find(head, _METRICS) if headed else 3 if len(head) == 4 else None
    others = [index for index in range(len(head)) if index not in (*ends, metric)]
    rows = rows[headed:]
    numeric = [index for index in others if any(is_number(row.cells[index]) for row in rows)]
    if (column := _find(head, ["distance"])) is None and len(numeric or others) == 1:
        (column,) = numeric or others
    if column is None or not rows:
        raise sheet.error("a list of pairs needs rows, and one column of distances; head it `distance`")
    if not all(head) and (
        row := next((row for row in rows for index in others if row.cells[index] and not head[index]), None)
    ):
        raise sheet.error("there are more cells than headings; a decimal comma must be in quotes", row.line)
    pairs = [[row.cells[end] for end in ends if end is not None] for row in rows]
    cells = [(row.line, " to ".join(pair), row.cells[column]) for row, pair in zip(rows, pairs, strict=True)]
    for row, pair in zip(rows, pairs, strict=True):
        if not all(pair):
            raise sheet.error("a pair needs two names", row.line)
    fabric.findings += sheet.near_namesakes(
        (row.line, name) for row, pair in zip(rows, pairs, strict=True) for name in pair
    )
    seen: dict[tuple[object, ...], tuple[float, int]] = {}
    for row, (source, target), value in zip(rows, pairs, sheet.numbers(cells), strict=True):
        own = None if metric is None else row.cells[metric] or None
        if own and is_number(own) and not headed:
            raise sheet.error("there are two numbers; a decimal comma must be in quotes", row.line)
        if source == target and value:
            raise sheet.error(f"{source} to itself must be 0, but is {value:g}", row.line)
        first, line = seen.setdefault((source, target, own), (value, row.line))
        if first != value:
            raise sheet.error(f"{source} to {target} is {value:g} here, but {first:g} on line {line}", row.line)
        fabric.link(_place(source), _place(target), value, own)
    return fabric


def _hosts(sheet: Sheet, rows: list[Row], columns: Sequence[str] | None) -> Fabric:
    head, body, skipped = rows[0].cells, [row for row in rows[1:] if row.cells != rows[0].cells], list[str]()
    if not body:
        raise sheet.error("there is a heading, but no row under it", rows[0].line)
    if not all(head):
        row = next(row for row in body if row.cells[head.index("")])
        raise sheet.error(f"{quoted(row.cells[head.index('')])} is in a column with no heading", row.line)
    if columns:
        for name in (each for each in columns if _find(head, [_word(each)]) is None):
            raise sheet.error(f"--columns: there is no column {quoted(name)}{did_you_mean(name, head)}", rows[0].line)
        *levels, host = (_find(head, [_word(name)]) or 0 for name in columns)
    else:
        host, levels = _guess_columns(sheet, rows[0], body)
        skipped = [name for index, name in enumerate(head) if index not in (host, *levels)]
    keys = [_known_key(head[index]) or f"node.topology/{legal(head[index]).lower() or index}" for index in levels]
    if levels and not {RACK, SWITCH} & set(keys) and not _known_key(head[levels[-1]]):
        keys[-1] = RACK
    if not keys or len(set(keys)) < len(keys):
        raise sheet.error("each level needs one column; name them with --columns WIDEST,...,HOST", rows[0].line)
    fabric, lines = Fabric(tuple(keys)), dict[str, int]()
    told = ", ".join(f"{head[index]} is {key}" for index, key in zip(levels, keys, strict=True))
    fabric.note(f"column {head[host]} is the host, {told}" + (f"; skipped {some(skipped, 5)}" if skipped else ""))
    for index in levels:
        fabric.findings += sheet.near_namesakes((row.line, row.cells[index]) for row in body)
    for row in body:
        for index in (each for each in (host, *levels) if not row.cells[each]):
            raise sheet.error(f"{head[index]} is blank; fill it in, also where cells were merged", row.line)
        name, place = row.cells[host], tuple(Name(row.cells[index]) for index in levels)
        if fabric.hosts.setdefault(name, place) != place:
            raise sheet.error(f"{quoted(name)} is in another place on line {lines[name]}", row.line)
        lines.setdefault(name, row.line)
    places = set(fabric.hosts.values())
    for whole in places:
        for depth in range(1, len(whole)):
            fabric.link(whole[:depth], whole[: depth + 1])
    for top in (tops := {place[:1] for place in places}):
        if len(tops) > 1:
            fabric.link(top, Hub(Name("core")))
    return fabric


def _known_key(heading: str) -> str | None:
    word = re.sub(r"(name|id)$", "", _word(heading))
    return heading if "/" in heading and is_label_key(heading) else _LEVELS.get(word)


def _guess_columns(sheet: Sheet, head: Row, body: list[Row]) -> tuple[int, list[int]]:
    """The host's column, and those of the levels from the widest."""
    columns = [[row.cells[index] for row in body] for index in range(len(head.cells))]
    unique = [index for index, cells in enumerate(columns) if len(set(cells)) == len(cells)]
    host = _find(head.cells, (_word(HOSTNAME), *_HOSTS))
    known = {index: key for index, name in enumerate(head.cells) if index != host and (key := _known_key(name))}
    if host is None:
        if not known or len(unique := [index for index in unique if index not in known]) != 1:
            fix = "head it `host`, or give --columns WIDEST,...,HOST; a list of pairs has source, target and distance"
            raise sheet.error(f"no heading names the hosts' column: {fix}", head.line)
        (host,) = unique
    if known and all(key in (*_ORDER, *DEFAULT_LEVELS) for key in known.values()):
        return host, sorted(known, key=lambda index: _ORDER.index(known[index]))
    levels = list(known) or [index for index in range(len(columns)) if index != host]
    sizes = [len(set(columns[index])) for index in levels]
    # Left to right is widest first, unless the table plainly narrows the other way.
    return host, levels[::-1] if len(set(sizes)) > 1 and sizes == sorted(sizes, reverse=True) else levels
