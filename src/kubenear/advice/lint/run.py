"""Which objects are linted, with which rules, and which findings their authors have waived."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint import annotations, api_validation, budgets, placement, rollouts, terms, values
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import owner_identity
from kubenear.manifests.entries import Entry
from kubenear.manifests.readers.field import Keep
from kubenear.manifests.snapshot_fields import LINT_IGNORE
from kubenear.manifests.syntax.document import Document, dig, field_name
from kubenear.model.diagnostic import Diagnostic, did_you_mean, quoted
from kubenear.model.identity import NODE, GroupKind
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim
from kubenear.results.lint import RULES, LintFinding, LintReport
from kubenear.results.placement import Progress

_OTHER_KINDS = ("HorizontalPodAutoscaler", "KubeSchedulerConfiguration", "ConfigMap")
"""What rules look for among the objects that do not bear on placement, whatever their API group."""
_FIXES = {"misplaced-field": "move it there", "unknown-field": "spell it as Kubernetes does"}


def keeper() -> Keep:
    """Of the pods of one controller, one is enough."""
    seen: set[object] = set()

    def keep(kind: GroupKind, value: Any) -> bool:
        if isinstance(value, Pod) and value.owner:
            before = len(seen)
            seen.add((value.namespace, value.owner.deployment or value.owner))
            return len(seen) > before
        return kind.kind in _OTHER_KINDS if value is None else kind != NODE

    return keep


class _Linter:
    def __init__(self, context: AdviceContext, has_extender: bool, knows_levels: bool) -> None:
        self._context, sources = context, context.sources
        self.has_nodes = bool(len(context.cluster.nodes))
        self._knows_levels = knows_levels or self.has_nodes or context.cluster.matrix is not None
        self._has_extender = has_extender or annotations.declares_extender(context)
        self._known: dict[object, list[Remark]] = {}
        self._empty = placement.emptied(context)
        kept = [each for each in sources.entries.values() if each.document.value is not None]
        self._subjects = {id(each): subject for each in kept if (subject := self._subject(each))}
        kept = [each for each in kept if id(each) in self._subjects or isinstance(each.value, DisruptionBudget | Claim)]
        # Where files are laid over a cluster, it is the files that are asked about.
        self.entries = [each for each in kept if each.document.file is not None] or kept

    def _subject(self, entry: Entry) -> Subject | None:
        """What a controller of the input has made is that controller's matter."""
        value, sources = entry.value, self._context.sources
        if isinstance(value, Pod) and not (value.finished or sources.workload_of(value)):
            return Subject(entry.document, value, None, entry.faulty)
        if isinstance(value, Workload) and not (
            value.owner and owner_identity(value.owner, value.namespace) in sources.entries
        ):
            return Subject(entry.document, value.template, value, entry.faulty)
        return None

    def remarks(self, entry: Entry) -> Remarks:
        if isinstance(entry.value, Claim):
            yield from values.millibytes(entry.document, ("spec", "resources"))
        elif isinstance(entry.value, DisruptionBudget):
            faults = list(api_validation.of_budget(entry.document))
            sound = not (faults or entry.faulty)
            yield from (
                budgets.blocks_all(self._context, entry.value, list(self._subjects.values())) if sound else faults
            )
        else:
            subject = self._subjects[id(entry)]
            yield from values.sizes(subject)
            yield from values.unquoted(subject)
            # What could not be read is not what its author meant, and would only give false findings.
            yield from () if entry.faulty else self._of_pod(subject)

    def _of_pod(self, subject: Subject) -> Remarks:
        context = self._context
        yield from api_validation.of_pod(subject)
        yield from (impossible := list(terms.impossible(subject)))
        yield from terms.ored(subject)
        yield from terms.cordon(subject)
        yield from annotations.unusable(context, subject, self._knows_levels)
        yield from annotations.unserved(subject, self._has_extender)
        yield from (unreachable := list(annotations.unreachable_size(subject, self._subjects.values())))
        if not self.has_nodes:
            return
        yield from (unknown := list(annotations.unknown_domains(context, subject)))
        # A PriorityClass that is not in the input makes no difference to where a pod may go. A RuntimeClass does.
        plain = replace(subject.pod, spec=replace(subject.pod.spec, priority_class="", priority=0))
        if (pod := plain if plain.uid else context.sources.admitted(plain)) is None:
            return
        # Bare pods with one signature get the same remarks, unless only one of them is bound by its nodeName.
        key = id(subject) if subject.workload else (pod.signature, bool(pod.node))
        if key not in self._known:
            self._known[key] = list(placement.on_nodes(self._empty, subject, pod))
        found = self._known[key]
        yield from (each for each in found if each.rule != "no-node-fits" or not (impossible or unknown))
        if not unreachable:
            yield from rollouts.deadlock(context, subject)


def lint(
    context: AdviceContext,
    diagnostics: Sequence[Diagnostic],
    has_extender: bool,
    knows_levels: bool,
    progress: Progress | None,
) -> LintReport:
    """`diagnostics` are the reader's. Those that are mistakes in an object become findings."""
    linter, findings, warnings = _Linter(context, has_extender, knows_levels), list[LintFinding](), list[Diagnostic]()
    for each in diagnostics:
        if finding := _from_reader(each, context.sources.has_cluster):
            findings.append(finding)
        else:
            warnings.append(replace(each, severity="note") if each.severity == "error" else each)
    if linter.has_nodes:
        rollouts.settle_before_rollouts(context, progress)
    for done, entry in enumerate(linter.entries):
        if progress:
            progress("Linting", done, len(linter.entries))
        findings += (_from_remark(entry.document, each) for each in linter.remarks(entry))
    waived = {
        entry.document.object: set(_waived(entry, warnings))
        for entry in context.sources.entries.values()
        if entry.document.value
    }
    standing = [each for each in dict.fromkeys(findings) if each.rule not in waived.get(each.object, ())]
    return LintReport(
        findings=tuple(sorted(standing, key=lambda each: (each.file or "", each.line or 0, each.object or ""))),
        skipped=() if linter.has_nodes else tuple(name for name, rule in RULES.items() if rule.needs_nodes),
        suppressed=len(set(findings)) - len(standing),
        objects=len(linter.entries),
        warnings=tuple(warnings),
    )


def _from_remark(document: Document, remark: Remark) -> LintFinding:
    severity, line = RULES[remark.rule].severity, document.line(remark.path)
    return LintFinding(
        remark.rule, severity, document.object, document.file, line, remark.message, remark.fix, field_name(remark.path)
    )


def _from_reader(found: Diagnostic, has_cluster: bool) -> LintFinding | None:
    """A class that the files lack may well be in the cluster, and a file may be no manifest at all."""
    if found.code == "no-object" or (found.code == "absent-class" and not has_cluster):
        return None
    rule = found.code if found.code in RULES else "invalid-field" if found.severity == "error" else None
    if rule is None:
        return None
    fix = found.fix or _FIXES.get(rule, "change it so that the API server accepts it")
    return LintFinding(
        rule, RULES[rule].severity, found.object, found.file, found.line, found.problem, fix, found.field
    )


def _waived(entry: Entry, warnings: list[Diagnostic]) -> Iterator[str]:
    """On the object, or on its pod template."""
    roots = [(), entry.value.spec_path[:-1]] if isinstance(entry.value, Workload) else [()]
    for path in ((*root, "metadata", "annotations", LINT_IGNORE) for root in roots):
        for name in filter(None, (each.strip() for each in str(dig(entry.document.value, path) or "").split(","))):
            if name not in RULES:
                warnings.append(
                    entry.document.finding(
                        "warning", f"there is no rule {quoted(name)}{did_you_mean(name, RULES)}", path
                    )
                )
            yield name
