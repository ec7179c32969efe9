"""A KubeSchedulerConfiguration, as profiles. What kubenear does not honour is reported."""

from collections.abc import Sequence
from typing import Any

from kubenear.manifests.readers.field import Field, Reading
from kubenear.manifests.readers.known_fields import config_shape
from kubenear.manifests.readers.plugin_arguments import ArgumentField
from kubenear.manifests.syntax.document import Document
from kubenear.manifests.syntax.parsing import parse
from kubenear.model.diagnostic import Diagnostic, closest, quoted, some
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.model.profile import Arguments, PluginSchema, Profile, profile_with_all

_KIND = "KubeSchedulerConfiguration"
_GATES, _PREEMPTION = "SchedulingGates", "DefaultPreemption"
_INERT = ("PrioritySort", "NodeName", "DefaultBinder")
"""kube-scheduler's plugins that a configuration may name, and that have no counterpart here."""
_AT_ANY_POINT = (*_INERT, "DynamicResources")
"""The plugins that may be named at a point where they do nothing here, without a warning."""
_POINTS = ("preFilter", "preScore", "filter", "score", "postFilter", "preEnqueue")
"""The extension points that decide something here."""
_OTHER_POINTS = ("queueSort", "reserve", "permit", "preBind", "bind", "postBind")
_POD_GROUP_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")
_PROCESS_SETTINGS = (
    "clientConnection",
    "delayCacheUntilActive",
    "enableContentionProfiling",
    "enableProfiling",
    "leaderElection",
    "parallelism",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
)

_ROOT = config_shape(
    f"apiVersion kind metadata profiles extenders percentageOfNodesToScore {' '.join(_PROCESS_SETTINGS)}"
)
_PROFILE = config_shape("schedulerName percentageOfNodesToScore plugins pluginConfig")
_PLUGINS = config_shape(" ".join(("multiPoint", *_POINTS, *_OTHER_POINTS, *_POD_GROUP_POINTS)))
_PLUGIN_SET, _PLUGIN, _PLUGIN_CONFIG = (
    config_shape("enabled disabled"),
    config_shape("name weight"),
    config_shape("name args"),
)
_PREEMPTION_ARGS = config_shape("apiVersion kind minCandidateNodesPercentage minCandidateNodesAbsolute")

_Enabled = dict[str, int]
"""Plugins in the order in which they run, each with its weight."""


def read_config(data: bytes, file: str, plugins: Sequence[PluginSchema]) -> tuple[list[Profile], list[Diagnostic]]:
    reading, found = Reading(), []
    for each in parse(data, file)[0]:
        if isinstance(each, Diagnostic):
            reading.report(each)
        elif isinstance(each.value, dict) and each.value.get("kind") == _KIND:
            found.append(each)
    if len(found) != 1 and not reading.errors:
        reading.report(Diagnostic("error", f"must hold one {_KIND}, but holds {len(found)}", file))
    profiles = _profiles(found[0], reading, _ProfileReader(plugins)) if len(found) == 1 else []
    return profiles or [profile_with_all(plugins)], reading.findings


def _profiles(document: Document, reading: Reading, reader: "_ProfileReader") -> list[Profile]:
    root = Field(document.value, document, reading).expect(_ROOT)
    root.choice("apiVersion", ("kubescheduler.config.k8s.io/v1",), None)
    _check_sampling(root)
    if root.value.get("extenders"):
        root.warn("is not honoured: kubenear calls no extender, so their filters and scores are left out", "extenders")
    if settings := [name for name in _PROCESS_SETTINGS if root.has(name)]:
        reading.report(document.finding("note", f"not honoured, and no part of placement: {', '.join(settings)}"))
    profiles: dict[str, Profile] = {}
    for field in root.sections("profiles", _PROFILE):
        _check_sampling(field)
        profile = reader.profile(field)
        if profiles.setdefault(profile.scheduler_name, profile) is not profile:
            field.error("an earlier profile has this name", "schedulerName")
    return list(profiles.values())


def _check_sampling(field: Field) -> None:
    if field.integer("percentageOfNodesToScore", 100, high=100) not in (0, 100):
        field.warn("is not honoured: kubenear scores every node", "percentageOfNodesToScore")


class _ProfileReader:
    def __init__(self, plugins: Sequence[PluginSchema]) -> None:
        self._plugins = {plugin.name: plugin for plugin in plugins}
        self._names = (_GATES, *self._plugins, _PREEMPTION, *_INERT)
        filters = [plugin.name for plugin in plugins if plugin.has_filter or plugin.has_pre_filter]
        scorers = [plugin.name for plugin in plugins if plugin.weight is not None]
        self._able = dict(zip(_POINTS, (filters, scorers, filters, scorers, [_PREEMPTION], [_GATES]), strict=True))
        """The plugins that can run at each point."""

    def profile(self, field: Field) -> Profile:
        name, plugins = field.text("schedulerName", DEFAULT_SCHEDULER), field.section("plugins", _PLUGINS)
        active, named_for_filter = self._active(plugins)
        self._warn_of_other_points(plugins)
        self._warn_of_missing_phases(plugins, active)
        # A configuration written for kube-scheduler cannot mean our own filters by "*", and they always run last.
        own = [each.name for each in self._plugins.values() if each.has_filter and not each.is_upstream]
        filters = [each for each in active["filter"] if each not in own]
        filters += [each for each in own if each in active["filter"] or each not in named_for_filter]
        configured: dict[Arguments[Any], Any] = {}
        for each in field.sections("pluginConfig", _PLUGIN_CONFIG):
            configured |= self._arguments(each)
        scores = active["score"]
        return Profile(
            scheduler_name=name,
            pre_filters=tuple(each for each in active["preFilter"] if self._plugins[each].has_pre_filter),
            filters=tuple(filters),
            weights=tuple(scores.items()),
            pre_scores_alone=tuple(each for each in active["preScore"] if each not in scores) if scores else (),
            honor_gates=bool(active["preEnqueue"]),
            preempts=bool(active["postFilter"]),
            configured=configured,
        )

    def _active(self, plugins: Field) -> tuple[dict[str, _Enabled], set[str]]:
        """The plugins at each point, and the names that are disabled at filter or at multiPoint."""
        enabled, disabled = self._plugin_set(plugins, "multiPoint")
        defaults = {name: self._default_weight(name) for name in self._names}
        everywhere = _without(defaults, disabled) | enabled
        active = {}
        for point, able in self._able.items():
            own, off = self._plugin_set(plugins, point)
            inherited = _without(everywhere, off)
            # kube-scheduler's order: those named here that are also inherited, the inherited, then the new.
            order = [
                *(name for name in own if name in inherited),
                *(name for name in inherited if name not in own),
                *own,
            ]
            active[point] = {name: (inherited | own)[name] for name in order if name in able}
            if point == "filter":
                disabled = disabled | off
        return active, disabled

    def _default_weight(self, name: str) -> int:
        plugin = self._plugins.get(name)
        return plugin.weight if plugin and plugin.weight else 1

    def _warn_of_other_points(self, plugins: Field) -> None:
        for point in _OTHER_POINTS:
            own, off = self._plugin_set(plugins, point)
            if off and not (own and point in ("queueSort", "bind")):
                plugins.warn("is not honoured: kubenear has no such phase to switch off", point, "disabled")
        for point in _POD_GROUP_POINTS:
            if any(plugins.section(point, _PLUGIN_SET).value.values()):
                plugins.warn("is not honoured: kubenear places groups by its own rules", point)

    def _warn_of_missing_phases(self, plugins: Field, active: dict[str, _Enabled]) -> None:
        needing = {
            "preFilter": [name for name in active["filter"] if self._plugins[name].needs_pre_filter],
            "preScore": [name for name in active["score"] if self._plugins[name].needs_pre_score],
        }
        for point, names in needing.items():
            if missing := [name for name in names if name not in active[point]]:
                plugins.warn(f"is not honoured: kubenear runs {some(missing)} whole, this phase included", point)

    def _plugin_set(self, plugins: Field, point: str) -> tuple[_Enabled, set[str]]:
        """The plugins enabled, and those disabled."""
        field, enabled = plugins.section(point, _PLUGIN_SET), {}
        for each in field.sections("enabled", _PLUGIN):
            name = self._plugin_name(each)
            if name in self._names and name not in self._able.get(point, self._names) and name not in _AT_ANY_POINT:
                each.warn(f"is not honoured: {name} does nothing at {point} in kubenear", "name")
            enabled[name] = each.integer("weight", 0) or 1
        return enabled, {self._plugin_name(each, wildcard=True) for each in field.sections("disabled", _PLUGIN)}

    def _plugin_name(self, field: Field, wildcard: bool = False) -> str:
        name = field.text("name", required=True)
        if name and name not in self._names and not (wildcard and name == "*"):
            if meant := closest(name, self._names, 0.9):
                field.error(f"there is no plugin {quoted(name)}; did you mean {meant}?", "name")
            else:
                field.warn(f"is not honoured: kubenear has no plugin {quoted(name)}", "name")
        return name

    def _arguments(self, config: Field) -> dict[Arguments[Any], Any]:
        """What one pluginConfig item sets."""
        name = self._plugin_name(config)
        plugin = self._plugins.get(name)
        if plugin and plugin.arguments:
            args = config.section("args", config_shape(f"apiVersion kind {plugin.arguments.fields}"))
            return {plugin.arguments: plugin.arguments.read(ArgumentField(args))}
        if name == _PREEMPTION:
            args = config.section("args", _PREEMPTION_ARGS)
            if args.value and args.integer("minCandidateNodesPercentage", 10, high=100) != 100:
                config.warn("is not honoured: kubenear tries preemption on every node", "args")
        elif config.section("args").value.keys() - {"apiVersion", "kind"} and name in self._names:
            config.warn(f"is not honoured: kubenear takes no arguments for {name}", "args")
        return {}


def _without(plugins: _Enabled, disabled: set[str]) -> _Enabled:
    return {} if "*" in disabled else {name: weight for name, weight in plugins.items() if name not in disabled}
