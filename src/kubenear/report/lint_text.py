"""Findings for a person, and as SARIF 2.1.0 for code scanning."""

from importlib.metadata import version
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import msgspec

from kubenear.model.diagnostic import counted
from kubenear.report.layout import paragraphs, safe, wrapped
from kubenear.results.lint import RULES, LintFinding, LintReport


def lint_text(report: LintReport, width: int, everything: bool) -> str:
    """Every finding is shown. Each starts as a compiler's does, so that editors can jump to it."""
    lines = []
    for each in report.findings:
        place = f"{each.file}:{each.line}: " if each.file and each.line else ""
        lines.append(safe(f"{place}{each.severity}: {each.object or 'an object'} [{each.rule}]"))
        lines += wrapped(f"{each.field}: {each.message}" if each.field else each.message, width, indent=2)
        lines += wrapped(f"Fix: {each.fix}", width, indent=2)
    found = counted(len(report.findings), "finding") if report.findings else "No findings"
    suppressed = f"; {report.suppressed:,} suppressed" if report.suppressed else ""
    summary = [f"{found} in {counted(report.objects, 'object')}{suppressed}."]
    if report.skipped:
        summary += wrapped(
            f"Skipped, as the input has no nodes: {', '.join(report.skipped)}. Add a snapshot with -f, or use --live.",
            width,
        )
    return paragraphs(lines, summary)


def _sarif_result(finding: LintFinding) -> dict[str, Any]:
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": finding.object}]} if finding.object else {}
    if finding.file:
        path = PurePath(finding.file)
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="replace")
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    text = ": ".join(filter(None, (finding.object, finding.field, f"{finding.message}. Fix: {finding.fix}")))
    # In a SARIF message, square brackets make a link and braces a placeholder.
    text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]").replace("{", "{{").replace("}", "}}")
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": {"text": text},
        "locations": [location],
    }


def lint_sarif(report: LintReport) -> bytes:
    rules = [
        {"id": name, "shortDescription": {"text": rule.about}, "defaultConfiguration": {"level": rule.severity}}
        for name, rule in RULES.items()
    ]
    skipped = [
        {
            "level": "note",
            "message": {"text": f"{name} was skipped, as the input has no nodes"},
            "associatedRule": {"id": name},
        }
        for name in report.skipped
    ]
    run = {
        "tool": {"driver": {"name": "kubenear", "version": version("kubenear"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolConfigurationNotifications": skipped}],
        "results": list(map(_sarif_result, report.findings)),
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return msgspec.json.format(msgspec.json.encode(log), indent=2) + b"\n"
