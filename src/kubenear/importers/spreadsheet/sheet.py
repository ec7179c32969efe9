"""The cells of a table, as spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubenear.importers.fabric import bad_input
from kubenear.model.diagnostic import Diagnostic, quoted

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_MARKDOWN_RULE = re.compile(r"(:?-{3,}:?)?")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u200e\u200f\u2060"))


class Row(NamedTuple):
    line: int
    cells: list[str]


class DistanceCell(NamedTuple):
    line: int
    source: str
    target: str
    text: str

    @property
    def pair(self) -> str:
        return f"{self.source} to {self.target}"


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def heading_word(heading: str) -> str:
    """The heading as it is compared: only its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", heading).casefold()


def find_column(head: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The column of the first wanted heading that `head` has."""
    words = [heading_word(each) for each in head]
    return next((words.index(word) for word in map(heading_word, wanted) if word in words), None)


def without_blank_columns(rows: Sequence[Row]) -> list[Row]:
    """The rows with only the columns in which some row has a value. Short rows are padded."""
    used = sorted({index for row in rows for index, cell in enumerate(row.cells) if cell})
    return [Row(line, [cells[index] if index < len(cells) else "" for index in used]) for line, cells in rows]


class _Reading(NamedTuple):
    """A text as one delimiter divides it."""

    rows: list[Row]
    open_quote_line: int | None
    """The line of a row in which a quote opens and is never closed."""


class Sheet:
    """A table without its title, comments, or rows and columns that are blank. All rows are equally long."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        undecoded = text.find("\ufffd")
        if undecoded >= 0:
            raise self.error("this is not UTF-8; save it as CSV UTF-8", text.count("\n", 0, undecoded) + 1)
        self.delimiter, rows = self._find_table(text)
        while sum(map(bool, rows[0].cells)) < 2:
            del rows[0]
        self.rows = without_blank_columns(rows)

    def error(self, message: str, line: int | None = None) -> Exception:
        return bad_input(message, self.file, line)

    def _find_table(self, text: str) -> tuple[str, list[Row]]:
        """The first delimiter that makes the text a table, and the rows. Excel's `sep=` line leaves no choice."""
        delimiters = "\t;|, "
        if declared := re.match(r'"?sep=(.)"?[^\n]*', text):
            delimiters = declared[1]
            text = text[declared.end() :]
        readings = {each: self._split(text, each) for each in delimiters}
        for delimiter, (rows, open_quote_line) in readings.items():
            if not _is_table(rows):
                continue
            if open_quote_line:
                raise self.error("a quote opens in this row and is never closed", open_quote_line)
            return delimiter, rows
        raise self.error("this is no table of two columns or more, divided by commas, semicolons or tabs")

    def _split(self, text: str, delimiter: str) -> _Reading:
        # The added blank line comes back as an empty row, unless an open quote takes it into a cell.
        reader = csv.reader(io.StringIO(f"{text}\n\n"), delimiter=delimiter, skipinitialspace=True, strict=False)
        rows = []
        raw: list[str] = []
        line = last_line = 1
        try:
            for raw in reader:
                cells = [unicodedata.normalize("NFKC", cell.translate(_INVISIBLE)).strip() for cell in raw]
                if delimiter == "|":
                    cells = _without_markdown(cells)
                if any(cells) and not cells[0].startswith(("#", "```")):
                    rows.append(Row(line, cells))
                last_line = line
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(f"this is no CSV: {error}", line) from error
        return _Reading(rows, last_line if raw else None)

    def similar_names(self, names: Iterable[tuple[int, str]]) -> list[Diagnostic]:
        """Warnings of names that differ only in case, spaces or end punctuation. Each name comes after its line."""
        first: dict[str, tuple[int, str]] = {}
        found: dict[str, Diagnostic] = {}
        for line, name in names:
            first_line, other = first.setdefault(" ".join(name.casefold().split()).strip(".,;:"), (line, name))
            if other != name:
                message = f"{quoted(name)} is taken to be another place than {quoted(other)} on line {first_line}"
                found.setdefault(name, Diagnostic("warning", message, self.file, line))
        return list(found.values())

    def distances(self, cells: list[DistanceCell]) -> list[float]:
        """Each cell's number. They are read together, since one may show what a comma means in another."""
        texts = [cell.text.replace("\u2212", "-") for cell in cells]
        decimal_marks = self._decimal_marks(texts)
        values = []
        for cell, text in zip(cells, texts, strict=True):
            value = float(text.replace(",", ".")) if is_number(text) else math.nan
            if not 0 <= value < math.inf:
                raise self.error(f"{cell.pair}: {quoted(text)} is not a plain number of 0 or more", cell.line)
            ambiguous = _MAYBE_THOUSANDS.fullmatch(text)
            if ambiguous and decimal_marks != {ambiguous[1]}:
                problem = "may have decimals or thousands; save it with no thousands separator"
                raise self.error(f"{cell.pair}: {quoted(text)} {problem}", cell.line)
            values.append(abs(value))  # -0 is written as 0.
        return values

    def _decimal_marks(self, texts: list[str]) -> set[str]:
        """Those that some number shows to be decimal marks or, failing that, the one usual with this delimiter."""
        shown = {mark for text in texts for mark in ".," if mark in text and not _MAYBE_THOUSANDS.fullmatch(text)}
        return shown or {"," if self.delimiter == ";" else "."}


def _without_markdown(cells: list[str]) -> list[str]:
    """A row of a Markdown table without its bold marks. The rule under the heading has no cells."""
    if all(map(_MARKDOWN_RULE.fullmatch, cells)):
        return []
    return [cell.removeprefix("**").removesuffix("**") for cell in cells]


def _is_table(rows: list[Row]) -> bool:
    """Whether at least half of the rows have several cells, and not too many have only one that is filled."""
    divided = sum(len(row.cells) > 1 for row in rows)
    filled = sum(sum(map(bool, row.cells)) > 1 for row in rows)
    sparse = len(rows) - filled
    return filled > 0 and divided * 2 >= len(rows) and filled + 3 >= sparse / 2
