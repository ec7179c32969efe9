"""One run of lint: which objects it keeps as written, and how remarks, diagnostics and waivers make its report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint import object_validation, rollouts
from kubenear.advice.lint.doubts import Unrendered, doubt
from kubenear.advice.lint.linter import Linter
from kubenear.advice.lint.subject import Remark
from kubenear.advice.lint.waivers import Waivers
from kubenear.manifests.entries import Entry
from kubenear.manifests.omissions import ASSUMPTION
from kubenear.manifests.readers.field import Keep
from kubenear.manifests.runtimes import ABSENT_RUNTIME
from kubenear.manifests.syntax.document import Document, field_name
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import GroupKind, is_custom_group
from kubenear.model.node import Node
from kubenear.model.pod import Owner, Pod
from kubenear.results.lint import RULES, LintFinding, LintReport
from kubenear.results.placement import Progress

_OTHER_KINDS = ("HorizontalPodAutoscaler", "KubeSchedulerConfiguration", "ConfigMap")
"""What rules look for among the objects that do not bear on placement, whatever their API group."""
_FIXES = {"misplaced-field": "move it there", "unknown-field": "spell it as Kubernetes does"}


class _ControllerKey(NamedTuple):
    """Equal for the pods of one controller, where all the ReplicaSets of a Deployment count as one.

    Such pods come from one template, or from revisions of it, so lint reports on only the first of them. Unlike
    `Pod.signature`, it does not promise that the pods are scheduled alike.
    """

    namespace: str
    controller: Owner | str
    """The name of the Deployment if there is one, and otherwise the pod's owner."""


def keeper() -> Keep:
    """Make the test, for one reading of the input, of which objects lint needs as they were written.

    It keeps the first pod of each controller, every other object that bears on placement except sound nodes, and
    the other kinds that rules look for: a few of Kubernetes' own, and the custom resources of operators.
    """
    seen: set[_ControllerKey] = set()

    def keep(kind: GroupKind, value: Any) -> bool:
        if value is None:
            return kind.kind in _OTHER_KINDS or (is_custom_group(kind.group) and not kind.group.endswith(".k8s.io"))
        if isinstance(value, Pod) and value.owner:
            key = _ControllerKey(value.namespace, value.owner.deployment or value.owner)
            is_first = key not in seen
            seen.add(key)
            return is_first
        return not isinstance(value, Node) or bool(object_validation.repeated_taints(value))

    return keep


class Settings(Struct, frozen=True, kw_only=True):
    has_extender: bool
    knows_levels: bool
    """These two are as `Linter` takes them."""
    disabled: frozenset[str]
    linted_before: frozenset[str]
    """The files on which an earlier run has reported. With any, the cluster's own objects are not linted either."""
    files: Unrendered

    def reports_on(self, file: str | None) -> bool:
        return file not in self.linted_before if file else not self.linted_before


def lint(
    context: AdviceContext, diagnostics: Sequence[Diagnostic], settings: Settings, progress: Progress | None
) -> LintReport:
    """Apply every rule that the input allows, and report the findings that stand, by file and line.

    `diagnostics` are the reader's. Those that are mistakes in an object become findings, and the rest warnings.
    The context must have been read with `keeper`. Its pending pods are left placed.
    """
    findings, warnings = [], []
    linter = Linter(context, settings.has_extender, settings.knows_levels)
    for diagnostic in (*diagnostics, *linter.diagnostics):
        if finding := _from_reader(diagnostic, context.sources.has_cluster):
            findings.append(finding)
        elif diagnostic.severity == "error":
            warnings.append(replace(diagnostic, severity="note"))
        elif diagnostic.code != ASSUMPTION:
            warnings.append(diagnostic)
    entries = [each for each in linter.entries if settings.reports_on(each.document.file)]
    findings += _from_rules(context, linter, entries, progress)
    waivers = Waivers(linter.every_entry)
    distinct = [each for each in dict.fromkeys(findings) if settings.reports_on(each.file)]
    wanted = [each for each in distinct if not (each.rule in settings.disabled or waivers.cover(each))]
    doubts = {each: note for each in wanted if (note := doubt(each, context.sources.gaps, settings.files))}
    needing_nodes = [name for name, rule in RULES.items() if rule.needs_nodes and name not in settings.disabled]
    return LintReport(
        findings=tuple(sorted((each for each in wanted if each not in doubts), key=_position)),
        skipped=() if linter.has_nodes else tuple(needing_nodes),
        suppressed=len(distinct) - len(wanted),
        undecided=len(doubts),
        objects=len(entries),
        warnings=(*warnings, *waivers.warnings, *doubts.values()),
    )


def merged(reports: Sequence[LintReport], notes: Sequence[Diagnostic]) -> LintReport:
    """One report for the runs over the parts of a repository, with these notes before theirs."""
    return replace(
        reports[0],
        findings=tuple(sorted((each for report in reports for each in report.findings), key=_position)),
        skipped=max((each.skipped for each in reports), key=len),
        suppressed=sum(each.suppressed for each in reports),
        undecided=sum(each.undecided for each in reports),
        objects=sum(each.objects for each in reports),
        warnings=(*notes, *dict.fromkeys(each for report in reports for each in report.warnings)),
    )


def _position(finding: LintFinding) -> tuple[str, int, str]:
    return finding.file or "", finding.line or 0, finding.object or ""


def _from_rules(
    context: AdviceContext, linter: Linter, entries: Sequence[Entry], progress: Progress | None
) -> list[LintFinding]:
    if linter.has_nodes:
        rollouts.settle_before_rollouts(context, progress)
    findings = [
        _from_remark(entry.document, remark)
        for entry in context.sources.entries.values()
        for remark in object_validation.of_object(entry)
    ]
    for done, entry in enumerate(entries):
        if progress:
            progress("Linting", done, len(entries))
        findings += [_from_remark(entry.document, each) for each in linter.remarks(entry)]
    return findings


def _from_remark(document: Document, remark: Remark) -> LintFinding:
    severity, line = RULES[remark.rule].severity, document.line(remark.path)
    return LintFinding(
        remark.rule, severity, document.object, document.file, line, remark.message, remark.fix, field_name(remark.path)
    )


def _from_reader(found: Diagnostic, has_cluster: bool) -> LintFinding | None:
    """The finding for one of the reader's diagnostics, or None if it is no mistake in an object."""
    # A file may be no manifest at all, and a class that the files lack may well be in the cluster.
    if found.code == "no-object" or (found.code == "absent-class" and not has_cluster):
        return None
    if found.code in RULES:
        rule = found.code
    elif found.severity == "error" or (found.code == ABSENT_RUNTIME and found.file and has_cluster):
        rule = "invalid-field"
    else:
        return None
    fix = found.fix or _FIXES.get(rule, "change it so that the API server accepts it")
    return LintFinding(
        rule, RULES[rule].severity, found.object, found.file, found.line, found.problem, fix, found.field
    )
