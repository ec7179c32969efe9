"""`lint`, of files that may be a whole repository. It raises as `plan` does."""

import os
from collections.abc import Sequence
from typing import Unpack

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.lint import run
from kubenear.advice.lint.baseline import new_findings, read_baseline
from kubenear.api.loading import Keywords, load_context, warnings_of
from kubenear.inputs import Purpose
from kubenear.inputs.files import FileReader, display_name, read_text, stream_remembering_reader
from kubenear.inputs.repository import Environment, Repository
from kubenear.model.diagnostic import Diagnostic, InputError, counted, did_you_mean, quoted
from kubenear.results.lint import RULES, FailOn, LintReport

_EXTENDERS = "extenders"


class LintOptions(Struct, frozen=True, kw_only=True):
    """Each is the command's option of that name."""

    extender: bool = False
    exclude: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    fail_on: FailOn = "warning"
    baseline: str | None = None


def lint(options: LintOptions, files: Sequence[str] = (), **keywords: Unpack[Keywords]) -> LintReport:
    for name in options.disable:
        if name not in RULES:
            problem = f"there is no rule {quoted(name)}{did_you_mean(name, RULES)}"
            raise InputError([Diagnostic("error", problem, field="--disable")])
    known = read_baseline(*read_text(options.baseline)) if options.baseline is not None else []
    report = _of_repository(options, files, keywords)
    findings = new_findings(report.findings, known)
    in_baseline = len(report.findings) - len(findings)
    warnings = report.warnings
    if gone := sum(each.rule not in options.disable for each in known) - in_baseline:
        message = f"this run did not find {gone:,} of its {counted(len(known), 'finding')}"
        warnings += (Diagnostic("note", message, options.baseline).with_fix("renew it with --write-baseline"),)
    return replace(
        report, findings=tuple(findings), in_baseline=in_baseline, fail_on=options.fail_on, warnings=warnings
    )


def _of_repository(options: LintOptions, files: Sequence[str], keywords: Keywords) -> LintReport:
    read = stream_remembering_reader()
    others = [os.fspath(each) for each in (keywords.get("matrix"), keywords.get("config"), options.baseline) if each]
    recursive, namespace = keywords.get("recursive", False), keywords.get("namespace") or "default"
    repository = Repository(files, recursive, options.exclude, others, namespace, read)
    environments = repository.environments() if files else [Environment((), frozenset())]
    if not environments:
        nothing = Diagnostic("error", "there is no object in the input", ", ".join(map(display_name, files)))
        raise InputError([*repository.notes, nothing])
    try:
        reports = [_of_environment(options, each, repository, read, keywords) for each in environments]
    except InputError as error:
        raise InputError([*repository.notes, *error.diagnostics]) from error
    return run.merged(reports, repository.notes)


def _of_environment(
    options: LintOptions, environment: Environment, repository: Repository, read: FileReader, keywords: Keywords
) -> LintReport:
    gathered, context = load_context(environment.files, keywords, run.keeper(), Purpose.LINT, read=read)
    settings = run.Settings(
        has_extender=options.extender or any(each.field == _EXTENDERS for each in gathered.rules.warnings),
        knows_levels=gathered.rules.levels is not None,
        disabled=frozenset(options.disable),
        linted_before=environment.shared,
        files=repository,
    )
    found = [each for each in warnings_of(gathered, context.engine) if each.field != _EXTENDERS]
    report = run.lint(context, found, settings, keywords.get("progress"))
    return replace(report, kube_version=context.cluster.release.name)
