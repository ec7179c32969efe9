"""A matrix of distances, with names along both edges, one or neither. With both, it need not be square."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kubenear.importers.fabric import Fabric, place_of
from kubenear.importers.spelling import bare_name
from kubenear.importers.spreadsheet.sheet import DistanceCell, Row, Sheet, heading_word, is_number
from kubenear.model.diagnostic import counted, quoted, some

_UNMEASURED = ("", "-", "na", "n/a", "#n/a", "nan", "null")
_SUMMARY = re.compile(r"(grand)?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?")
_CORNER = re.compile(r"|(source|src|from|origin)(region|zone|site|rack)?(target|destination|dest|dst|to)?")


class _Grid(NamedTuple):
    column_names: list[str]
    row_names: list[str]
    rows: list[Row]
    """Only the cells of distances."""

    def only(self, columns: list[int]) -> "_Grid":
        """This grid with just these columns."""
        rows = [Row(row.line, [row.cells[index] for index in columns]) for row in self.rows]
        return _Grid([self.column_names[index] for index in columns], self.row_names, rows)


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


def has_overlapping_labels(rows: Sequence[Row]) -> bool:
    """Whether some names head both a row and a column, and those columns hold distances."""
    head = rows[0].cells
    down = {row.cells[0].casefold() for row in rows[1:]}
    shared = [index for index, name in enumerate(head) if index and name and name.casefold() in down]
    if not shared or any(map(is_number, head)):
        return False
    # One name in common could be chance, so then every column has to hold distances.
    columns = shared if len(shared) > 1 else range(1, len(head))
    return mostly_numbers([row.cells[index] for row in rows[1:] for index in columns])


def has_matrix_corner(rows: Sequence[Row]) -> bool:
    """Whether a corner such as `From/To` has names to its right and below it, with distances between them."""
    head, body = rows[0].cells, rows[1:]
    if not _CORNER.fullmatch(heading_word(head[0])) or not all(head[1:]) or any(map(is_number, head)):
        return False
    has_row_names = not mostly_numbers([row.cells[0] for row in body])
    return has_row_names and mostly_numbers([cell for row in body for cell in row.cells[1:]])


def read_square(sheet: Sheet, rows: list[Row], keep_zeros: bool) -> Fabric:
    fabric = Fabric((), paths=False)
    grid = _without_remarks(_without_summaries(_grid(rows, fabric), fabric), fabric)
    shared = set(grid.row_names) & set(grid.column_names)
    if not shared and not has_matrix_corner(rows):
        raise sheet.error("no name heads both a row and a column; if this is a matrix, leave its corner blank")
    _check_names(sheet, grid)
    cells = [
        DistanceCell(row.line, source, target, text)
        for source, row in zip(grid.row_names, grid.rows, strict=True)
        for target, text in zip(grid.column_names, row.cells, strict=True)
        if text.casefold() not in _UNMEASURED
    ]
    skipped_zeros = 0
    nonzero_diagonal = []
    values = sheet.distances(cells)
    for cell, value in zip(cells, values, strict=True):
        if cell.source == cell.target:
            if value:
                nonzero_diagonal.append(cell.source)
        elif value or keep_zeros:
            fabric.link(place_of(cell.source), place_of(cell.target), value)
        else:
            skipped_zeros += 1
    if 2 * len(nonzero_diagonal) > len(shared) and not _diagonal_is_nearest(cells, values):
        raise sheet.error("most of the diagonal is not 0, so these are no distances, or the columns have slipped")
    _warn(fabric, grid, nonzero_diagonal, skipped_zeros)
    return fabric


def _diagonal_is_nearest(cells: list[DistanceCell], values: list[float]) -> bool:
    """Whether each row's smallest value is on the diagonal, as where that holds the latency inside a zone."""
    own = {cell.source: value for cell, value in zip(cells, values, strict=True) if cell.source == cell.target}
    others = [(cell, value) for cell, value in zip(cells, values, strict=True) if cell.source != cell.target]
    return all(value > own.get(cell.source, -1) for cell, value in others)


def _grid(rows: list[Row], fabric: Fabric) -> _Grid:
    """Separates the names from the distances. If there are none, it makes some up, and notes that in `fabric`."""
    head, body = rows[0].cells, rows[1:]
    down = [row.cells[0] for row in body]
    if has_square_labels(rows) or not mostly_numbers(down):
        spellings = {bare_name(name): name for name in down if name not in head[1:]}
        across = [name if name in down else spellings.get(bare_name(name), name) for name in head[1:]]
        return _Grid(across, down, [Row(row.line, row.cells[1:]) for row in body])
    if not mostly_numbers(head):
        return _Grid(head, head, body)
    names = [f"site-{number + 1}" for number in range(len(head))]
    fabric.note(f"the matrix has no names, so its rows are called site-1 to site-{len(head)}")
    return _Grid(names, names, rows)


def _without_summaries(grid: _Grid, fabric: Fabric) -> _Grid:
    """Leaves out rows and columns such as `Total` and `Average`, and notes that in `fabric`."""
    summaries = {name for name in (*grid.row_names, *grid.column_names) if _SUMMARY.fullmatch(heading_word(name))}
    if not summaries or len(grid.rows) != len(grid.row_names):
        return grid
    fabric.note(f"skipped as a summary of the others: {some(map(quoted, sorted(summaries)), 5)}")
    columns = [index for index, name in enumerate(grid.column_names) if name not in summaries]
    rows = [index for index, name in enumerate(grid.row_names) if name not in summaries]
    return _Grid(
        grid.column_names, [grid.row_names[index] for index in rows], [grid.rows[index] for index in rows]
    ).only(columns)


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
    return grid.only(kept)


def _check_names(sheet: Sheet, grid: _Grid) -> None:
    across = grid.column_names
    if len(grid.rows) != len(grid.row_names):
        shape = f"{counted(len(grid.rows), 'row')} and {counted(len(across), 'column')}"
        raise sheet.error(f"a matrix without names on both edges must be square: this has {shape}")
    lines: dict[str, int] = {}
    for name, row in zip(grid.row_names, grid.rows, strict=True):
        if not name:
            raise sheet.error("this row has no name; each row of a matrix starts with one", row.line)
        if lines.setdefault(name, row.line) != row.line:
            raise sheet.error(f"{quoted(name)} heads two rows; the first is on line {lines[name]}", row.line)
    for index, name in enumerate(across):
        if not name:
            line = next((row.line for row in grid.rows if row.cells[index]), None)
            raise sheet.error("a cell is in a column with no name; a decimal comma must be in quotes", line)
        if name in across[:index]:
            raise sheet.error(f"{quoted(name)} heads two columns")


def _warn(fabric: Fabric, grid: _Grid, nonzero_diagonal: list[str], skipped_zeros: int) -> None:
    down, across = set(grid.row_names), set(grid.column_names)
    size = len(down | across)
    for names, problem in ((down - across, "a row but no column"), (across - down, "a column but no row")):
        if names:
            fabric.warn(f"the matrix has {problem} for {some(map(quoted, sorted(names)), 5)}")
    if nonzero_diagonal:
        fabric.warn(f"a distance from itself is taken as 0 for {some(nonzero_diagonal)}")
    if skipped_zeros:
        zeros = counted(skipped_zeros, "zero")
        fabric.warn(f"{zeros} off the diagonal taken as not measured; if they are distances, add --keep-zeros")
    if unknown := size * (size - 1) // 2 - len(fabric.links):
        fabric.warn(f"no distance either way for {counted(unknown, 'pair')}, which no max-distance will allow")
