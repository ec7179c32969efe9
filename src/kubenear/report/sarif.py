"""The findings of `lint` as SARIF 2.1.0, with all that GitHub's code scanning requires and within its limits."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from kubenear.manifests.snapshot_fields import LINT_IGNORE
from kubenear.model.diagnostic import Diagnostic
from kubenear.report.sarif_locations import Locator
from kubenear.results.lint import RULES, LintFinding, LintReport, LintRule

MOST_RESULTS = 25_000
"""GitHub rejects a run that has more."""


def lint_sarif(report: LintReport, fallback_file: str | None = None) -> bytes:
    """Findings that are in no file are shown on `fallback_file`, if it is given."""
    skipped = [
        {
            "level": "note",
            "message": {"text": f"{name} was skipped, as the input has no nodes"},
            "associatedRule": {"id": name},
        }
        for name in report.skipped
    ]
    invocation = {
        "executionSuccessful": True,
        "toolConfigurationNotifications": skipped,
        "toolExecutionNotifications": [
            {"level": each.severity, "message": {"text": each.message}} for each in sarif_warnings(report)
        ],
    }
    rules = [_rule(name, rule) for name, rule in RULES.items()]
    run = {
        "tool": {"driver": {"name": "kubenear", "version": version("kubenear"), "rules": rules}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": _results(_within_limit(report.findings), Locator(fallback_file)),
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return msgspec.json.format(msgspec.json.encode(log), indent=2) + b"\n"


def sarif_warnings(report: LintReport) -> list[Diagnostic]:
    """Says so if the SARIF cannot hold every finding."""
    count = len(report.findings)
    if count <= MOST_RESULTS:
        return []
    problem = f"the SARIF has {MOST_RESULTS:,} of the {count:,} findings, errors first, as GitHub accepts no more"
    return [Diagnostic("warning", problem).with_fix("-o json has them all")]


def _within_limit(findings: Sequence[LintFinding]) -> Sequence[LintFinding]:
    if len(findings) <= MOST_RESULTS:
        return findings
    return sorted(findings, key=lambda each: each.severity != "error")[:MOST_RESULTS]


def _rule(name: str, rule: LintRule) -> dict[str, Any]:
    description = f"{rule.about}."
    if rule.needs_nodes:
        description += " It is judged against the nodes of the input, so it holds only for that cluster."
    advice = (
        f"{description}\n\nThe message of each finding names the field, and ends with the fix. "
        "To waive the rule for one object, give that object or its pod template this annotation:"
    )
    annotation = f"{LINT_IGNORE}: {name}"
    return {
        "id": name,
        "shortDescription": {"text": rule.about},
        "fullDescription": {"text": description},
        "help": {"text": f"{advice}\n\n{annotation}", "markdown": f"{advice}\n\n```yaml\n{annotation}\n```"},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": ["kubernetes", "scheduling"], "problem.severity": rule.severity},
    }


def _results(findings: Sequence[LintFinding], locator: Locator) -> list[dict[str, Any]]:
    rule_indexes = {name: index for index, name in enumerate(RULES)}
    occurrences: Counter[tuple[str, str]] = Counter()
    results = []
    for finding in findings:
        physical = locator.physical_location(finding)
        location: dict[str, Any] = {"physicalLocation": physical}
        if finding.object:
            location["logicalLocations"] = [{"fullyQualifiedName": finding.object}]
        # GitHub takes the results of one file that have one fingerprint for a single alert, so repeats are numbered.
        uri, digest = physical["artifactLocation"]["uri"], _digest(finding)
        occurrences[uri, digest] += 1
        results.append(
            {
                "ruleId": finding.rule,
                "ruleIndex": rule_indexes[finding.rule],
                "level": finding.severity,
                "message": {"text": _message(finding)},
                "locations": [location],
                "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{occurrences[uri, digest]}"},
                "properties": {"field": finding.field} if finding.field else {},
            }
        )
    return results


def _digest(finding: LintFinding) -> str:
    """The line and the message are left out, so an alert outlives edits around it and changes to the cluster."""
    identity = msgspec.json.encode((finding.rule, finding.object, finding.field))
    return hashlib.sha256(identity).hexdigest()[:16]


def _message(finding: LintFinding) -> str:
    text = ": ".join(filter(None, (finding.object, finding.field, f"{finding.message}. Fix: {finding.fix}")))
    # In a SARIF message, square brackets make a link and braces a placeholder.
    return text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]").replace("{", "{{").replace("}", "}}")
