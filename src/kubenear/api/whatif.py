"""The questions of the `whatif` commands. They raise as `plan` does."""

from collections.abc import Sequence
from typing import Unpack

from kubenear.advice.context import AdviceContext
from kubenear.advice.explaining import find_node
from kubenear.advice.whatif import capacity, drain, outage, upgrade
from kubenear.advice.whatif.domains import each_domain, named_domain
from kubenear.advice.whatif.selection import parse_selector, selected_nodes
from kubenear.api.loading import Files, Keywords, finished, load_context, warnings_of
from kubenear.api.lookup import find_subject, namespaces_in
from kubenear.api.workers import answers
from kubenear.inputs import Gathered, Purpose
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.gaps import supply
from kubenear.model.diagnostic import Diagnostic, InputError, counted
from kubenear.model.identity import NODE, GroupKind
from kubenear.model.quantity import Share
from kubenear.results.placement import Progress
from kubenear.results.whatif import CapacityForecast, Disruption, Forecast

_PODS_WORTH_FORKING = 2000


def _nothing(_kind: GroupKind, _value: object) -> bool:
    return False


def _load(files: Files, keywords: Keywords, namespaces: tuple[str, ...] = ()) -> tuple[Gathered, AdviceContext]:
    gathered, context = load_context(files, keywords, _nothing, Purpose.NODES, namespaces)
    gaps = context.sources.gaps
    if gaps.hides(NODE) and not len(context.cluster.nodes):
        raise InputError(f"you may not list nodes, and the answer depends on them; {supply(gaps, NODE)}")
    return gathered, context


def _settled(gathered: Gathered, context: AdviceContext, progress: Progress | None) -> tuple[Diagnostic, ...]:
    """Place the pending pods. Return the warnings, with a note of the pods that stay Pending."""
    left = sum(not (each.node or each.eviction) for _, each in context.settle(progress=progress).decisions)
    warnings = warnings_of(gathered, context.engine)
    if not left:
        return warnings
    return *warnings, Diagnostic("note", f"left out, as Pending beforehand: {counted(left, 'pod')}; see `explain -A`")


def _forecast(
    event: str, scenarios: Sequence[Disruption], context: AdviceContext, warnings: tuple[Diagnostic, ...]
) -> Forecast:
    release = context.cluster.release.name
    return Forecast(event=event, scenarios=tuple(scenarios), warnings=warnings, kube_version=release)


def whatif_drain(
    names: Sequence[str], selector: str | None, files: Files = (), **keywords: Unpack[Keywords]
) -> Forecast:
    """Drain the named nodes or, given a selector, those that match it."""
    parsed = None if selector is None else parse_selector(selector)
    gathered, context = _load(files, keywords)
    nodes = selected_nodes(context, parsed) if parsed else [find_node(context, name) for name in names]
    warnings = _settled(gathered, context, keywords.get("progress"))
    return _forecast("drain", [drain.drain(context, nodes)], context, warnings)


def whatif_upgrade(
    selector: str, surge: Share, unavailable: Share, files: Files = (), **keywords: Unpack[Keywords]
) -> Forecast:
    """A percentage is of the selected nodes. If both limits come to 0, one node is unavailable at a time."""
    parsed = parse_selector(selector)
    gathered, context = _load(files, keywords)
    nodes, progress = selected_nodes(context, parsed), keywords.get("progress")
    warnings = _settled(gathered, context, progress)
    extra, fewer = surge.rounded_up(len(nodes)), unavailable.rounded_down(len(nodes))
    steps = upgrade.upgrade(context, nodes, extra, fewer if extra else max(1, fewer), progress)
    return _forecast("upgrade", steps, context, warnings)


def whatif_outage(labels: Sequence[str], each: str | None, files: Files = (), **keywords: Unpack[Keywords]) -> Forecast:
    gathered, context = _load(files, keywords)
    domains = each_domain(context, each) if each is not None else [named_domain(context, labels)]
    progress, scenarios = keywords.get("progress"), list[Disruption]()
    warnings = _settled(gathered, context, progress)
    large = len(context.cluster.pods.by_key) >= _PODS_WORTH_FORKING
    for scenario in answers(outage.Outages(context, domains).simulate, len(domains), large):
        scenarios.append(scenario)
        if progress:
            progress("Failing domains", len(scenarios), len(domains))
    return _forecast("outage", scenarios, context, warnings)


def whatif_capacity(
    name: str, target: int | None, like: str | None, files: Files = (), **keywords: Unpack[Keywords]
) -> CapacityForecast:
    gathered, context = _load(files, keywords, namespaces_in(name))
    subject = find_subject(name, gathered, keywords.get("namespace") is None, workloads_first=True)
    if isinstance(subject, Workload) and not subject.controller.can_grow(subject):
        raise InputError(
            [*gathered.warnings, Diagnostic("error", f"{subject.kind} {subject.name} has no workers to add to")]
        )
    model = None if like is None else find_node(context, like)
    found = capacity.capacity(context, subject, target, model, keywords.get("progress"))
    return finished(found, gathered, context.engine)
