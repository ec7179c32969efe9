"""The review of a change, as GitHub-flavoured Markdown for a pull request."""

import re

from kubenear.report.diff_text import HEADER, MOST_ROWS, and_more, row_of, shown_workloads, verdict
from kubenear.report.layout import paragraphs, safe
from kubenear.results.diff import Review

_PLAIN_WORD = re.compile(r"\(?[A-Za-z0-9%'/,-]*\)?[,;:.]?")
"""Markdown and GitHub make nothing of such a word: no markup, link, mention or emoji."""


def diff_markdown(review: Review, everything: bool) -> bytes:
    most = None if everything else MOST_ROWS
    shown = shown_workloads(review, everything)
    rows = []
    for counts in shown[:most]:
        name, *others = row_of(review, counts)
        rows.append(_row(_code(name).replace("|", "\\|"), *others))
    regressions = [f"- **{each.kind}** {_code(each.object)}: {_text(each.summary)}" for each in review.regressions]
    notes = [f"- Note{f' on {_code(it.object)}' if it.object else ''}: {_text(it.summary)}" for it in review.notes]
    text = paragraphs(
        ["### kubenear diff"],
        [f"**{verdict(review)}**"],
        regressions[:most],
        and_more(len(regressions), most),
        [_row(*HEADER), "|---|---|--:|--:|--:|", *rows] if rows else [],
        and_more(len(shown), most),
        notes[:most],
        and_more(len(notes), most),
    )
    return f"{text}\n".encode("utf-8", "backslashreplace")


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str) -> str:
    """Each word that could be taken for anything but text is written as code."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _code(word) for word in safe(text).split(" "))


def _code(text: str) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, padding = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{padding}{safe(text)}{padding}{fence}"
