"""Lines for a terminal. Text from the input passes through `safe`, so it cannot steer the terminal."""

import math
import textwrap
from collections.abc import Iterable, Sequence

SCREEN_LINES = 23
"""A classic terminal's, less one for the prompt."""


def safe(text: str) -> str:
    """The text, with each character that is not printable written as its escape sequence."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def wrapped(text: str, width: int, indent: int = 0, most_lines: int | None = None) -> list[str]:
    """Safe lines, broken only at spaces. Those after the first are indented by 2 more."""
    return textwrap.wrap(
        safe(text),
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=most_lines,
        placeholder=" ...",
    )


def table(header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int) -> list[str]:
    """The first `text_columns` columns are aligned to the left, and the rest to the right."""
    cells = [list(header), *([safe(str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(header))]
    return [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def paragraphs(*blocks: list[str]) -> str:
    """The blocks of lines that are not empty, with a blank line between each two."""
    return "\n\n".join("\n".join(block) for block in blocks if block)


def first_that_fits(drafts: Iterable[str], width: int) -> str:
    """Of ever shorter drafts, the first that fits on a screen, or else the last."""
    draft = ""
    for draft in drafts:
        screen_lines = sum(max(1, math.ceil(len(line) / width)) for line in draft.split("\n"))
        if screen_lines <= SCREEN_LINES:
            break
    return draft
