"""The findings of `lint`, for a person."""

from kubenear.model.diagnostic import counted
from kubenear.report.layout import paragraphs, safe, wrapped
from kubenear.results.lint import LintReport


def lint_text(report: LintReport, width: int, everything: bool) -> str:
    """Every finding is shown. Each starts as a compiler's does, so that editors can jump to it."""
    lines = []
    for each in report.findings:
        place = f"{each.file}:{each.line}: " if each.file and each.line else ""
        lines.append(safe(f"{place}{each.severity}: {each.object or 'an object'} [{each.rule}]"))
        lines += wrapped(f"{each.field}: {each.message}" if each.field else each.message, width, indent=2)
        lines += wrapped(f"Fix: {each.fix}", width, indent=2)
    found = counted(len(report.findings), "finding") if report.findings else "No findings"
    set_aside = {"suppressed": report.suppressed, "in the baseline": report.in_baseline, "undecided": report.undecided}
    others = "".join(f"; {count:,} {why}" for why, count in set_aside.items() if count)
    summary = [f"{found} in {counted(report.objects, 'object')}{others}."]
    if report.skipped:
        summary += wrapped(
            f"Skipped, as the input has no nodes: {', '.join(report.skipped)}. Add a snapshot with -f, or use --live.",
            width,
        )
    return paragraphs(lines, summary)
