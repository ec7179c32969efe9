"""A KubeSchedulerConfiguration, as profiles. What kubenear does not honour is reported."""

from typing import Any

from msgspec.structs import replace

from kubenear.manifests.readers.constraints import read_node_affinity, read_spread
from kubenear.manifests.readers.field import Field, Reading
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.selectors import label_key
from kubenear.manifests.syntax.document import Document
from kubenear.manifests.syntax.parsing import parse
from kubenear.model.diagnostic import Diagnostic, closest, quoted, some
from kubenear.model.network import NETWORK_TOPOLOGY
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.model.profile import CPU_AND_MEMORY, FILTERS, PREFILTERS, WEIGHTS, Profile, Strategy
from kubenear.model.quantity import Amounts

_KIND = "KubeSchedulerConfiguration"
_GATES, _PREEMPTION = "SchedulingGates", "DefaultPreemption"
_INERT = ("PrioritySort", "NodeName", "DynamicResources", "DefaultBinder")
_DEFAULT_ORDER = tuple(dict.fromkeys((_GATES, *FILTERS, _PREEMPTION, *WEIGHTS, *_INERT)))
# The extension points that decide something here, and the plugins that can run at each.
_POINTS = {
    "preFilter": FILTERS,
    "preScore": tuple(WEIGHTS),
    "filter": FILTERS,
    "score": tuple(WEIGHTS),
    "postFilter": (_PREEMPTION,),
    "preEnqueue": (_GATES,),
}
_NEED_BOTH_PHASES = {
    "filter": (
        "NodePorts",
        "NodeResourcesFit",
        "VolumeRestrictions",
        "VolumeBinding",
        "PodTopologySpread",
        "InterPodAffinity",
    ),
    "score": ("TaintToleration", "PodTopologySpread", "InterPodAffinity"),
}
_OTHER_POINTS = ("queueSort", "reserve", "permit", "preBind", "bind", "postBind")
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

_ROOT = Shape(f"apiVersion kind metadata profiles extenders percentageOfNodesToScore {' '.join(_PROCESS_SETTINGS)}")
_PROFILE = Shape("schedulerName percentageOfNodesToScore plugins pluginConfig")
_PLUGINS = Shape(" ".join(("multiPoint", *_POINTS, *_OTHER_POINTS)))
_PLUGIN_SET, _PLUGIN, _PLUGIN_CONFIG = Shape("enabled disabled"), Shape("name weight"), Shape("name args")
_ARGS = {
    name: Shape(f"apiVersion kind {fields}")
    for name, fields in {
        "NodeResourcesFit": "ignoredResources ignoredResourceGroups scoringStrategy",
        "NodeResourcesBalancedAllocation": "resources",
        "NodeAffinity": "addedAffinity",
        "PodTopologySpread": "defaultConstraints defaultingType",
        "InterPodAffinity": "hardPodAffinityWeight ignorePreferredTermsOfExistingPods",
        _PREEMPTION: "minCandidateNodesPercentage minCandidateNodesAbsolute",
    }.items()
}
_STRATEGY, _RATIO, _POINT = Shape("type resources requestedToCapacityRatio"), Shape("shape"), Shape("utilization score")


def read_config(data: bytes, file: str) -> tuple[list[Profile], list[Diagnostic]]:
    reading, found = Reading(), []
    for each in parse(data, file)[0]:
        if isinstance(each, Diagnostic):
            reading.report(each)
        elif isinstance(each.value, dict) and each.value.get("kind") == _KIND:
            found.append(each)
    if len(found) != 1:
        if not reading.errors:
            reading.report(Diagnostic("error", f"must hold one {_KIND}, but holds {len(found)}", file))
        return [Profile()], reading.findings
    return _profiles(found[0], reading), reading.findings


def _profiles(document: Document, reading: Reading) -> list[Profile]:
    root = Field(document.value, document, reading).expect(_ROOT)
    root.choice("apiVersion", ("kubescheduler.config.k8s.io/v1",), None)
    _check_sampling(root)
    if root.value.get("extenders"):
        root.warn("is not honoured: kubenear calls no extender, so their filters and scores are left out", "extenders")
    if objects := [name for name in _PROCESS_SETTINGS if root.has(name)]:
        reading.report(document.finding("note", f"not honoured, and no part of placement: {', '.join(objects)}"))
    profiles: dict[str, Profile] = {}
    for field in root.sections("profiles", _PROFILE):
        _check_sampling(field)
        profile = _with_plugins(
            Profile(field.text("schedulerName", DEFAULT_SCHEDULER)), field.section("plugins", _PLUGINS)
        )
        for each in field.sections("pluginConfig", _PLUGIN_CONFIG):
            profile = replace(profile, **_arguments(each))
        if profiles.setdefault(profile.scheduler_name, profile) is not profile:
            field.error("an earlier profile has this name", "schedulerName")
    return list(profiles.values()) or [Profile()]


def _check_sampling(field: Field) -> None:
    if field.integer("percentageOfNodesToScore", 100, high=100) not in (0, 100):
        field.warn("is not honoured: kubenear scores every node", "percentageOfNodesToScore")


def _plugin_name(field: Field, wildcard: bool = False) -> str:
    name = field.text("name", required=True)
    if name and name not in _DEFAULT_ORDER and not (wildcard and name == "*"):
        if meant := closest(name, _DEFAULT_ORDER, 0.9):
            field.error(f"there is no plugin {quoted(name)}; did you mean {meant}?", "name")
        else:
            field.warn(f"is not honoured: kubenear has no plugin {quoted(name)}", "name")
    return name


def _plugin_set(plugins: Field, point: str) -> tuple[dict[str, int], set[str]]:
    """The plugins enabled, with their weights, and those disabled."""
    field, enabled = plugins.section(point, _PLUGIN_SET), {}
    for each in field.sections("enabled", _PLUGIN):
        name = _plugin_name(each)
        if name in _DEFAULT_ORDER and name not in _POINTS.get(point, _DEFAULT_ORDER) and name not in _INERT:
            each.warn(f"is not honoured: {name} does nothing at {point} in kubenear", "name")
        enabled[name] = each.integer("weight", 0) or 1
    return enabled, {_plugin_name(each, wildcard=True) for each in field.sections("disabled", _PLUGIN)}


def _with_plugins(profile: Profile, plugins: Field) -> Profile:
    enabled, disabled = _plugin_set(plugins, "multiPoint")
    kept = [] if "*" in disabled else [name for name in _DEFAULT_ORDER if name not in disabled]
    everywhere = {name: WEIGHTS.get(name, 1) for name in kept} | enabled
    active, named = {}, set(disabled)
    for point, able in _POINTS.items():
        own, off = _plugin_set(plugins, point)
        inherited = {} if "*" in off else {name: weight for name, weight in everywhere.items() if name not in off}
        # kube-scheduler's order: those named here that are also inherited, the inherited, then the new.
        order = [*(name for name in own if name in inherited), *(name for name in inherited if name not in own), *own]
        active[point] = {name: (inherited | own)[name] for name in order if name in able}
        named |= off if point == "filter" else set()
    for point in _OTHER_POINTS:
        own, off = _plugin_set(plugins, point)
        if off and not (own and point in ("queueSort", "bind")):
            plugins.warn("is not honoured: kubenear has no such phase to switch off", point, "disabled")
    for early, late in (("preFilter", "filter"), ("preScore", "score")):
        if halved := [name for name in active[late] if name not in active[early] and name in _NEED_BOTH_PHASES[late]]:
            plugins.warn(f"is not honoured: kubenear runs {some(halved)} whole, this phase included", early)
    # A configuration written for kube-scheduler cannot mean this rule by "*", and it always runs last.
    filters = [name for name in active["filter"] if name != NETWORK_TOPOLOGY]
    if NETWORK_TOPOLOGY in active["filter"] or NETWORK_TOPOLOGY not in named:
        filters.append(NETWORK_TOPOLOGY)
    return replace(
        profile,
        prefilters=tuple(name for name in active["preFilter"] if name in PREFILTERS),
        filters=tuple(filters),
        weights=tuple(active["score"].items()),
        honor_gates=bool(active["preEnqueue"]),
        preempts=bool(active["postFilter"]),
    )


def _weighted_resources(field: Field) -> Amounts:
    listed = field.sections("resources", _PLUGIN)
    weighted = tuple((label_key(each, "name"), each.integer("weight", 0, high=100) or 1) for each in listed)
    return weighted or CPU_AND_MEMORY


def _shape(strategy: Field) -> tuple[tuple[int, int], ...]:
    ratio = strategy.section("requestedToCapacityRatio", _RATIO)
    points = [
        (each.integer("utilization", 0, high=100), each.integer("score", 0, high=10))
        for each in ratio.sections("shape", _POINT)
    ]
    if not points or [x for x, _ in points] != sorted({x for x, _ in points}):
        ratio.error("needs at least one point, in rising order of utilization", "shape")
    return tuple(points)


def _arguments(config: Field) -> dict[str, Any]:
    """The fields of a Profile that one pluginConfig item sets."""
    name = _plugin_name(config)
    args = config.section("args", _ARGS.get(name))
    if name == "NodeResourcesFit":
        field = args.section("scoringStrategy", _STRATEGY)
        strategy = field.choice("type", tuple(Strategy), Strategy.LEAST_ALLOCATED)
        return {
            "strategy": strategy,
            "scored_resources": _weighted_resources(field),
            "shape": _shape(field) if strategy is Strategy.RATIO else (),
            "ignored_resources": frozenset(args.texts("ignoredResources")),
            "ignored_resource_groups": frozenset(args.texts("ignoredResourceGroups")),
        }
    if name == "NodeResourcesBalancedAllocation":
        return {"balanced_resources": tuple(resource for resource, _ in _weighted_resources(args))}
    if name == "NodeAffinity":
        return {"added_affinity": read_node_affinity(args, "addedAffinity")}
    if name == "PodTopologySpread":
        constraints = read_spread(args, "defaultConstraints")
        listed = args.choice("defaultingType", ("System", "List"), "System") == "List"
        if constraints and not listed:
            args.error("must be List when there are defaultConstraints", "defaultingType")
        if any(each.selector for each in constraints):
            args.error(
                "must have no labelSelector; it comes from each pod's Services and controller", "defaultConstraints"
            )
        return {"default_spread": constraints if listed else None}
    if name == "InterPodAffinity":
        return {
            "hard_pod_affinity_weight": args.integer("hardPodAffinityWeight", 1, high=100),
            "ignore_existing_preferences": args.flag("ignorePreferredTermsOfExistingPods"),
        }
    if name == _PREEMPTION:
        if args.value and args.integer("minCandidateNodesPercentage", 10, high=100) != 100:
            config.warn("is not honoured: kubenear tries preemption on every node", "args")
    elif name in _DEFAULT_ORDER and args.value.keys() - {"apiVersion", "kind"}:
        config.warn(f"is not honoured: kubenear takes no arguments for {name}", "args")
    return {}
