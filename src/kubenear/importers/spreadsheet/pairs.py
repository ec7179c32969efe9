"""A list of pairs, each with its distance and perhaps its metric."""

from collections.abc import Sequence

from kubenear.importers.fabric import Fabric, place_of
from kubenear.importers.spreadsheet.sheet import DistanceCell, Row, Sheet, find_column, is_number

_SOURCE_HEADINGS = ("source", "src", "from", "a")
_TARGET_HEADINGS = ("target", "dst", "dest", "destination", "to", "b")
_METRIC_HEADINGS = ("metric", "metrictype")


def find_ends(head: Sequence[str]) -> tuple[int, int] | None:
    """The columns of the source and the target, if the heading names both."""
    source = find_column(head, _SOURCE_HEADINGS)
    target = find_column(head, _TARGET_HEADINGS)
    return None if source is None or target is None else (source, target)


def read_pairs(sheet: Sheet, rows: list[Row], ends: tuple[int, int]) -> Fabric:
    """Without a heading, the columns are source, target, distance and, if there is a fourth, metric."""
    head = rows[0].cells
    has_heading = not any(map(is_number, head[2:]))
    if has_heading:
        rows = rows[1:]
        metric_column = find_column(head, _METRIC_HEADINGS)
    else:
        metric_column = 3 if len(head) == 4 else None
    others = [index for index in range(len(head)) if index not in (*ends, metric_column)]
    cells = _distance_cells(sheet, head, rows, ends, others)

    fabric = Fabric((), paths=None)
    fabric.findings += sheet.similar_names((cell.line, name) for cell in cells for name in (cell.source, cell.target))
    seen: dict[tuple[str, str, str | None], tuple[float, int]] = {}
    for row, cell, value in zip(rows, cells, sheet.distances(cells), strict=True):
        metric = _metric(row, metric_column)
        if metric and is_number(metric) and not has_heading:
            raise sheet.error("there are two numbers; a decimal comma must be in quotes", row.line)
        if cell.source == cell.target and value:
            raise sheet.error(f"{cell.source} to itself must be 0, but is {value:g}", row.line)
        first, line = seen.setdefault((cell.source, cell.target, metric), (value, row.line))
        if first != value:
            raise sheet.error(f"{cell.pair} is {value:g} here, but {first:g} on line {line}", row.line)
        fabric.link(place_of(cell.source), place_of(cell.target), value, metric)
    return fabric


def _metric(row: Row, column: int | None) -> str | None:
    """None stands for the default metric."""
    if column is None:
        return None
    return row.cells[column] or None


def _distance_cells(
    sheet: Sheet, head: list[str], rows: list[Row], ends: tuple[int, int], others: list[int]
) -> list[DistanceCell]:
    """One for each row. `others` are the columns that hold neither an end nor the metric."""
    column = _distance_column(head, rows, others)
    if column is None or not rows:
        raise sheet.error("a list of pairs needs rows, and one column of distances; head it `distance`")
    unheaded = [index for index in others if not head[index]]
    for row in rows:
        if any(row.cells[index] for index in unheaded):
            raise sheet.error("there are more cells than headings; a decimal comma must be in quotes", row.line)
    source, target = ends
    cells = [DistanceCell(row.line, row.cells[source], row.cells[target], row.cells[column]) for row in rows]
    for cell in cells:
        if not (cell.source and cell.target):
            raise sheet.error("a pair needs two names", cell.line)
    return cells


def _distance_column(head: list[str], rows: list[Row], others: list[int]) -> int | None:
    """The column headed `distance`, else the only one with numbers, else the only one left."""
    named = find_column(head, ["distance"])
    if named is not None:
        return named
    numeric = [index for index in others if any(is_number(row.cells[index]) for row in rows)]
    candidates = numeric or others
    return candidates[0] if len(candidates) == 1 else None
