"""Findings that are known already, so that only new ones fail a check."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from kubenear.manifests.syntax.document import dig, listed
from kubenear.model.diagnostic import Diagnostic, InputError
from kubenear.results.lint import LintFinding

_INDEX = re.compile(r"\[[0-9]+\]")


class KnownFinding(Struct, frozen=True):
    """It has no line and no message, so it outlives edits around it and changes to the cluster."""

    rule: str
    object: str | None = None
    field: str | None = None
    file: str | None = None


def baseline_json(findings: Sequence[LintFinding]) -> bytes:
    known = [KnownFinding(each.rule, each.object, each.field, each.file) for each in findings]
    return msgspec.json.format(msgspec.json.encode({"findings": known}), indent=2) + b"\n"


def read_baseline(text: str, name: str) -> list[KnownFinding]:
    """Read what `baseline_json` wrote, or lint's own JSON or SARIF. Raises InputError."""
    try:
        document = msgspec.json.decode(text)
        if dig(document, ("runs", 0, "tool", "driver", "name")) == "kubenear":
            document = {"findings": [_of_sarif(each) for _, each in listed(document, "runs", 0, "results")]}
        return msgspec.convert(document, _Baseline).findings
    except (msgspec.MsgspecError, RecursionError) as error:
        problem = Diagnostic("error", f"is not a baseline: {error}", name)
        raise InputError([problem.with_fix("make one with --write-baseline")]) from error


class _Baseline(Struct):
    findings: list[KnownFinding]


def _of_sarif(result: Any) -> dict[str, Any]:
    return {
        "rule": dig(result, ("ruleId",)),
        "object": dig(result, ("locations", 0, "logicalLocations", 0, "fullyQualifiedName")),
        "field": dig(result, ("properties", "field")),
        "file": dig(result, ("locations", 0, "physicalLocation", "artifactLocation", "uri")),
    }


def new_findings(findings: Sequence[LintFinding], known: Sequence[KnownFinding]) -> list[LintFinding]:
    """Those that the baseline lacks. Each known one excuses one finding, even if that is now in another file."""
    left: list[LintFinding] = list(findings)
    unused: list[KnownFinding] = list(known)
    for key in _KEYS:
        shared = Counter(map(key, left)) & Counter(map(key, unused))
        for_findings, for_known = Counter(shared), Counter(shared)
        left = [each for each in left if not _spend(for_findings, key(each))]
        unused = [each for each in unused if not _spend(for_known, key(each))]
    return left


_KEYS: tuple[Callable[[LintFinding | KnownFinding], Hashable], ...] = (
    lambda each: (each.rule, each.object, each.field, each.file),
    lambda each: (each.rule, each.object, each.field),
    lambda each: (each.rule, each.object, _INDEX.sub("", each.field or "")),
)
"""From the closest match to the loosest."""


def _spend(counts: Counter[Hashable], key: Hashable) -> bool:
    counts[key] -= 1
    return counts[key] >= 0
