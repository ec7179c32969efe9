"""The questions that take advice: `explain -A` and `lint`. They raise as `plan` does."""

from typing import Unpack

from msgspec.structs import replace

from kubenear.advice.backlog import backlog_of
from kubenear.advice.lint import run
from kubenear.api.loading import Files, Keywords, finished, load_context, warnings_of
from kubenear.inputs import Purpose
from kubenear.model.identity import GroupKind
from kubenear.results.lint import LintReport
from kubenear.results.placement import Backlog

_EXTENDERS = "extenders"


def _nothing(_kind: GroupKind, _value: object) -> bool:
    return False


def backlog(files: Files = (), **keywords: Unpack[Keywords]) -> Backlog:
    gathered, context = load_context(files, keywords, _nothing)
    return finished(backlog_of(context, keywords.get("progress")), gathered, context.engine)


def lint(has_extender: bool, files: Files = (), **keywords: Unpack[Keywords]) -> LintReport:
    gathered, context = load_context(files, keywords, run.keeper(), Purpose.LINT)
    has_extender |= any(each.field == _EXTENDERS for each in gathered.rules.warnings)
    found = [each for each in warnings_of(gathered, context.engine) if each.field != _EXTENDERS]
    report = run.lint(context, found, has_extender, gathered.rules.levels is not None, keywords.get("progress"))
    return replace(report, kube_version=context.cluster.release.name)
