"""The questions that take advice: `explain -A`, `lint` and `whatif`. They raise as `plan` does."""

from collections.abc import Sequence
from typing import Unpack

from msgspec.structs import replace

from kubenear.advice import explaining
from kubenear.advice.backlog import backlog_of
from kubenear.advice.context import AdviceContext
from kubenear.advice.lint import run
from kubenear.advice.whatif import capacity, drain, outage
from kubenear.advice.whatif.domains import each_domain, named_domain
from kubenear.api.loading import Files, Keywords, finished, load_context, warnings_of
from kubenear.api.lookup import find_subject
from kubenear.api.workers import answers
from kubenear.inputs import Gathered, Purpose
from kubenear.manifests.controllers.base import Workload
from kubenear.model.diagnostic import Diagnostic, InputError, counted
from kubenear.model.identity import GroupKind
from kubenear.results.lint import LintReport
from kubenear.results.placement import Backlog, Progress
from kubenear.results.whatif import CapacityForecast, Disruption, Forecast

_EXTENDERS = "extenders"
_PODS_WORTH_FORKING = 2000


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


def _settled(gathered: Gathered, context: AdviceContext, progress: Progress | None) -> tuple[Diagnostic, ...]:
    """Pending pods are placed first. Returns the warnings, with a note of those that stay Pending."""
    left = sum(not (each.node or each.eviction) for _, each in context.settle(progress=progress).decisions)
    warnings = warnings_of(gathered, context.engine)
    if not left:
        return warnings
    return *warnings, Diagnostic("note", f"left out, as Pending beforehand: {counted(left, 'pod')}; see `explain -A`")


def whatif_drain(names: Sequence[str], files: Files = (), **keywords: Unpack[Keywords]) -> Forecast:
    gathered, context = load_context(files, keywords, _nothing, Purpose.NODES)
    nodes = [explaining.find_node(context, name) for name in names]
    warnings = _settled(gathered, context, keywords.get("progress"))
    return Forecast(
        event="drain",
        scenarios=(drain.drain(context, nodes),),
        warnings=warnings,
        kube_version=context.cluster.release.name,
    )


def whatif_outage(labels: Sequence[str], each: str | None, files: Files = (), **keywords: Unpack[Keywords]) -> Forecast:
    gathered, context = load_context(files, keywords, _nothing, Purpose.NODES)
    domains = each_domain(context, each) if each is not None else [named_domain(context, labels)]
    warnings = _settled(gathered, context, keywords.get("progress"))
    progress, scenarios = keywords.get("progress"), list[Disruption]()
    large = len(context.cluster.pods.by_key) >= _PODS_WORTH_FORKING
    for scenario in answers(outage.Outages(context, domains).simulate, len(domains), large):
        scenarios.append(scenario)
        if progress:
            progress("Failing domains", len(scenarios), len(domains))
    return Forecast(
        event="outage", scenarios=tuple(scenarios), warnings=warnings, kube_version=context.cluster.release.name
    )


def whatif_capacity(
    name: str, target: int | None, like: str | None, files: Files = (), **keywords: Unpack[Keywords]
) -> CapacityForecast:
    gathered, context = load_context(files, keywords, _nothing, Purpose.NODES)
    subject = find_subject(name, gathered, keywords.get("namespace") is None, workloads_first=True)
    if isinstance(subject, Workload) and not subject.controller.can_grow(subject):
        raise InputError(
            [*gathered.warnings, Diagnostic("error", f"{subject.kind} {subject.name} has no workers to add to")]
        )
    model = None if like is None else explaining.find_node(context, like)
    found = capacity.capacity(context, subject, target, model, keywords.get("progress"))
    return finished(found, gathered, context.engine)
