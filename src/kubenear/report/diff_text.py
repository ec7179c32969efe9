"""The review of a change, for a person."""

from kubenear.model.diagnostic import counted
from kubenear.report.layout import paragraphs, safe, table, wrapped
from kubenear.results.diff import Note, Review, WorkloadCounts

MOST_ROWS = 30
"""Of each of the workloads, the regressions and the notes, unless everything is asked for."""
HEADER = "Workload", "Change", "Wanted", "Before", "After"


def diff_text(review: Review, width: int, everything: bool) -> str:
    most = None if everything else MOST_ROWS
    shown = shown_workloads(review, everything)
    rows = [row_of(review, each) for each in shown[:most]]
    counts = [*table(HEADER, rows, text_columns=2), *and_more(len(shown), most)] if rows else []
    regressions = []
    for each in review.regressions[:most]:
        regressions += [safe(f"{each.object} [{each.kind}]"), *wrapped(each.summary, width, indent=2)]
    notes = [line for each in review.notes[:most] for line in wrapped(f"Note: {note_text(each)}", width)]
    return paragraphs(
        counts,
        [*regressions, *and_more(len(review.regressions), most)],
        [*notes, *and_more(len(review.notes), most)],
        wrapped(verdict(review), width),
    )


def shown_workloads(review: Review, everything: bool) -> list[WorkloadCounts]:
    """Those with a regression come first. Those that stay as they are come only with `everything`."""
    worse = {each.object for each in review.regressions}
    shown = [each for each in review.workloads if everything or each.object in worse or _differs(review, each)]
    return sorted(shown, key=lambda each: each.object not in worse)


def row_of(review: Review, counts: WorkloadCounts) -> tuple[str, ...]:
    numbers = counts.wanted, counts.before, counts.after
    return counts.object, review.changes.get(counts.object, "none"), *(f"{each:,}" for each in numbers)


def note_text(note: Note) -> str:
    return f"{note.object}: {note.summary}" if note.object else note.summary


def verdict(review: Review) -> str:
    found = counted(len(review.regressions), "regression") if review.regressions else "Nothing gets worse"
    same = sum(not _differs(review, each) for each in review.workloads)
    return f"{found}; {counted(same, 'workload')} unchanged." if same else f"{found}."


def and_more(count: int, most: int | None) -> list[str]:
    return [f"and {count - most:,} more; see --all"] if most is not None and count > most else []


def _differs(review: Review, counts: WorkloadCounts) -> bool:
    return counts.object in review.changes or counts.before != counts.after
