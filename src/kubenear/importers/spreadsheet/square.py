"""A square matrix of distances, with names along both edges, one or neither."""

from collections.abc import Sequence
from typing import NamedTuple

from kubenear.importers.fabric import Fabric, place_of
from kubenear.importers.spreadsheet.sheet import DistanceCell, Row, Sheet, is_number
from kubenear.model.diagnostic import counted, quoted, some

_UNMEASURED = ("", "-", "na", "n/a", "#n/a", "nan", "null")


class _Grid(NamedTuple):
    column_names: list[str]
    row_names: list[str]
    rows: list[Row]
    """Only the cells of distances."""


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Three quarters are enough, so that one mistyped cell is reported as that and not as another shape."""
    numbers = sum(map(is_number, cells))
    gaps = sum(cell.casefold() in _UNMEASURED for cell in cells)
    return numbers > 0 and 4 * (numbers + gaps) >= 3 * len(cells)


def has_square_labels(rows: Sequence[Row]) -> bool:
    """Whether the first row and the first column name the same things, and are not just a matrix's own numbers."""
    corner = rows[0].cells[0]
    across = [each.casefold() for each in rows[0].cells[1:]]
    down = [row.cells[0].casefold() for row in rows[1:]]
    if sorted(across) != sorted(down) or len(set(across)) < 2 or is_number(corner):
        return False
    has_blank_diagonal = not corner and not rows[1].cells[1]
    return not (has_blank_diagonal and mostly_numbers(across))


def read_square(sheet: Sheet, rows: list[Row], keep_zeros: bool) -> Fabric:
    fabric = Fabric((), paths=False)
    grid = _without_remarks(_grid(rows, fabric), fabric)
    _require_square(sheet, grid)
    cells = [
        DistanceCell(row.line, source, target, text)
        for source, row in zip(grid.row_names, grid.rows, strict=True)
        for target, text in zip(grid.column_names, row.cells, strict=True)
        if text.casefold() not in _UNMEASURED
    ]
    skipped_zeros = 0
    nonzero_diagonal = []
    for cell, value in zip(cells, sheet.distances(cells), strict=True):
        if cell.source == cell.target:
            if value:
                nonzero_diagonal.append(cell.source)
        elif value or keep_zeros:
            fabric.link(place_of(cell.source), place_of(cell.target), value)
        else:
            skipped_zeros += 1
    if 2 * len(nonzero_diagonal) > len(grid.rows):
        raise sheet.error("most of the diagonal is not 0, so these are no distances, or the columns have slipped")
    _warn(fabric, len(grid.rows), nonzero_diagonal, skipped_zeros)
    return fabric


def _grid(rows: list[Row], fabric: Fabric) -> _Grid:
    """Separates the names from the distances. If there are none, it makes some up, and notes that in `fabric`."""
    head, body = rows[0].cells, rows[1:]
    down = [row.cells[0] for row in body]
    if has_square_labels(rows) or not mostly_numbers(down):
        spellings = {name.casefold(): name for name in down}
        across = [name if name in down else spellings.get(name.casefold(), name) for name in head[1:]]
        return _Grid(across, down, [Row(row.line, row.cells[1:]) for row in body])
    if not mostly_numbers(head):
        return _Grid(head, head, body)
    names = [f"site-{number + 1}" for number in range(len(head))]
    fabric.note(f"the matrix has no names, so its rows are called site-1 to site-{len(head)}")
    return _Grid(names, names, rows)


def _without_remarks(grid: _Grid, fabric: Fabric) -> _Grid:
    """Leaves out each column that holds no number and whose heading names no row, and notes that in `fabric`."""
    kept, skipped = [], []
    for index, name in enumerate(grid.column_names):
        if not name or name in grid.row_names or any(is_number(row.cells[index]) for row in grid.rows):
            kept.append(index)
        else:
            skipped.append(quoted(name))
    if not skipped or not kept:
        return grid
    fabric.note(f"skipped as holding no distance: column {some(skipped, 5)}")
    rows = [Row(row.line, [row.cells[index] for index in kept]) for row in grid.rows]
    return _Grid([grid.column_names[index] for index in kept], grid.row_names, rows)


def _require_square(sheet: Sheet, grid: _Grid) -> None:
    across = grid.column_names
    lines: dict[str, int] = {}
    for name, row in zip(grid.row_names, grid.rows, strict=False):
        lines.setdefault(name, row.line)
    if "" in lines and "" not in across:
        raise sheet.error("this row has no name; each row of a matrix starts with the name of a column", lines[""])
    unpaired = sorted(set(across) ^ set(grid.row_names))
    repeated_or_blank = [name for name in across if across.count(name) > 1 or not name]
    if wrong := unpaired or repeated_or_blank:
        problem = f"a matrix must be square: {quoted(wrong[0])} must head one row and one column"
        raise sheet.error(problem, lines.get(wrong[0]))
    if len(grid.rows) != len(across):
        shape = f"{counted(len(grid.rows), 'row')} and {counted(len(across), 'column')}"
        raise sheet.error(f"a matrix must be square: this has {shape}")


def _warn(fabric: Fabric, size: int, nonzero_diagonal: list[str], skipped_zeros: int) -> None:
    if nonzero_diagonal:
        fabric.warn(f"a distance from itself is taken as 0 for {some(nonzero_diagonal)}")
    if skipped_zeros:
        zeros = counted(skipped_zeros, "zero")
        fabric.warn(f"{zeros} off the diagonal taken as not measured; if they are distances, add --keep-zeros")
    if unknown := size * (size - 1) // 2 - len(fabric.links):
        fabric.warn(f"no distance either way for {counted(unknown, 'pair')}, which no max-distance will allow")
