"""The cells of a table, as spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from kubenear.importers.fabric import bad_input
from kubenear.model.diagnostic import Diagnostic, quoted

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u200e\u200f\u2060"))


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


class Sheet:
    """Without a title, comments, or rows and columns that are blank. All rows are equally long."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        if (lost := text.find("\ufffd")) >= 0:
            raise self.error("this is not UTF-8; save it as CSV UTF-8", text.count("\n", 0, lost) + 1)
        declared = re.match(r'"?sep=(.)"?[^\n]*', text)
        text = text[declared.end() :] if declared else text
        readings = {each: self._split(text, each) for each in (declared[1] if declared else "\t;|, ")}
        self.delimiter = next((each for each, rows in readings.items() if _is_table(rows)), None)
        if self.delimiter is None:
            raise self.error("this is no table of two columns or more, divided by commas, semicolons or tabs")
        rows = readings[self.delimiter]
        while sum(map(bool, rows[0].cells)) < 2:
            del rows[0]
        used = sorted({index for row in rows for index, cell in enumerate(row.cells) if cell})
        self.rows = [
            Row(row.line, [row.cells[index] if index < len(row.cells) else "" for index in used]) for row in rows
        ]

    def error(self, message: str, line: int | None = None) -> Exception:
        return bad_input(message, self.file, line)

    def _split(self, text: str, delimiter: str) -> list[Row]:
        reader, rows, line = (
            csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False),
            [],
            1,
        )
        try:
            for raw in reader:
                cells = [unicodedata.normalize("NFKC", cell.translate(_INVISIBLE)).strip() for cell in raw]
                if any(cells) and not cells[0].startswith(("#", "```")):
                    rows.append(Row(line, cells))
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(f"this is no CSV: {error}", line) from error
        return rows

    def near_namesakes(self, names: Iterable[tuple[int, str]]) -> list[Diagnostic]:
        """Of names, each with its line. A slip in one makes a domain of its own."""
        first: dict[str, tuple[int, str]] = {}
        found: dict[str, Diagnostic] = {}
        for line, name in names:
            there, other = first.setdefault(" ".join(name.casefold().split()).strip(".,;:"), (line, name))
            if other != name:
                message = f"{quoted(name)} is taken to be another place than {quoted(other)} on line {there}"
                found.setdefault(name, Diagnostic("warning", message, self.file, line))
        return list(found.values())

    def numbers(self, cells: list[tuple[int, str, str]]) -> list[float]:
        """Distances, each given as its line, what it is the distance of, and its text."""
        texts = [text.replace("\u2212", "-") for _, _, text in cells]
        sure = {mark for text in texts for mark in ".," if mark in text and not _MAYBE_THOUSANDS.fullmatch(text)}
        # With no number to tell, a mark is a decimal one only where that delimiter makes it usual.
        decimal = sure or {"," if self.delimiter == ";" else "."}
        values = []
        for (line, what, _), text in zip(cells, texts, strict=True):
            if not is_number(text) or not 0 <= (value := float(text.replace(",", "."))) < math.inf:
                raise self.error(f"{what}: {quoted(text)} is not a plain number of 0 or more", line)
            if (found := _MAYBE_THOUSANDS.fullmatch(text)) and decimal != {found[1]}:
                raise self.error(
                    f"{what}: {quoted(text)} may have decimals or thousands; save it with no thousands separator", line
                )
            values.append(abs(value))
        return values


def _is_table(rows: list[Row]) -> bool:
    """Most rows have several cells."""
    filled = Counter(sum(map(bool, row.cells)) > 1 for row in rows)
    return (
        filled[True] > 0
        and sum(len(row.cells) > 1 for row in rows) * 2 >= len(rows)
        and filled[True] + 3 >= filled[False] / 2
    )
