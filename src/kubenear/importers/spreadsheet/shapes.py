"""Finding a sheet's heading, and which of the three shapes it has."""

from collections.abc import Sequence

from kubenear.importers.fabric import Fabric
from kubenear.importers.spreadsheet.host_table import names_a_host_or_level, read_host_table
from kubenear.importers.spreadsheet.pairs import find_ends, read_pairs
from kubenear.importers.spreadsheet.sheet import Row, Sheet, find_column, is_number, without_blank_columns
from kubenear.importers.spreadsheet.square import (
    has_matrix_corner,
    has_overlapping_labels,
    has_square_labels,
    mostly_numbers,
    read_square,
)

_MOST_TITLE_ROWS = 5


def read_spreadsheet(text: str, file: str, columns: Sequence[str] | None, keep_zeros: bool) -> Fabric:
    """`columns` and `keep_zeros` are the command's options. Raises InputError."""
    sheet = Sheet(text, file)
    # A title may fill more than one cell, so the heading is the first row that can be one.
    for skipped in range(min(_MOST_TITLE_ROWS + 1, len(sheet.rows))):
        rows = without_blank_columns(sheet.rows[skipped:])
        if fabric := _read_by_heading(sheet, rows, columns, keep_zeros):
            return fabric
    rows = sheet.rows
    if columns:
        return read_host_table(sheet, rows, columns)
    if len(rows[0].cells) in (3, 4) and any(is_number(row.cells[2]) for row in rows[:2]):
        return read_pairs(sheet, rows, (0, 1))
    if len(rows) > 1 and all(mostly_numbers(row.cells[1:]) for row in rows[1:]):
        return read_square(sheet, rows, keep_zeros)
    return read_host_table(sheet, rows, None)


def _read_by_heading(sheet: Sheet, rows: list[Row], columns: Sequence[str] | None, keep_zeros: bool) -> Fabric | None:
    """Returns None if the first row is not the heading of any shape."""
    head = rows[0].cells
    for column in _possible_name_columns(rows):
        reordered = _with_column_first(rows, column)
        if has_square_labels(reordered) or has_overlapping_labels(reordered):
            return read_square(sheet, reordered, keep_zeros)
    if columns:
        if find_column(head, columns[:1]) is None:
            return None
        return read_host_table(sheet, rows, columns)
    if has_square_labels(rows) or has_overlapping_labels(rows):
        return read_square(sheet, rows, keep_zeros)
    if names_a_host_or_level(head):
        return read_host_table(sheet, rows, None)
    if _starts_like_a_matrix(rows):
        return read_square(sheet, rows, keep_zeros)
    if ends := find_ends(head):
        return read_pairs(sheet, rows, ends)
    if has_matrix_corner(rows):
        return read_square(sheet, rows, keep_zeros)
    return None


def _possible_name_columns(rows: list[Row]) -> list[int]:
    """Where a matrix's row names may stand: under the one blank heading, or last in a row of distances."""
    head = rows[0].cells
    found = [head.index("")] if head.count("") == 1 else []
    if len(rows) > 1 and mostly_numbers(rows[1].cells[:-1]):
        found.append(len(head) - 1)
    return found


def _starts_like_a_matrix(rows: list[Row]) -> bool:
    """Whether the first row is names after an empty corner, or is already a row of distances."""
    head = rows[0].cells
    if not head[0] and all(head[1:]) and len(rows) > 1:
        return True
    return mostly_numbers(head) and (len(rows) == len(head) or len(head) > 4)


def _with_column_first(rows: Sequence[Row], column: int) -> list[Row]:
    return [Row(line, [cells[column], *cells[:column], *cells[column + 1 :]]) for line, cells in rows]
