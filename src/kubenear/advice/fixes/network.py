"""Fixes for the topology annotations."""

import re
from collections.abc import Collection

from kubenear.advice.call_targets import written_in
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, moving, removing, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.words import domain_noun
from kubenear.engine.groups.failures import MembersMissing, Shortfall
from kubenear.engine.plugins.calls import CallFilter
from kubenear.engine.scheduling.failures import Failure
from kubenear.manifests.readers.annotations import NAMES, rule_names
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.calls import SHORT_KINDS, ObjectName
from kubenear.model.diagnostic import closest
from kubenear.model.identity import SERVICE
from kubenear.model.labels import Selector
from kubenear.model.network import PREFIX, plain_number
from kubenear.topology.graph import UNKNOWN

_GIVEN_UP = {
    "max-distance": "nearness is then only a preference",
    "anti-affinity": "it may then run beside what it avoided",
    "group-size": "members then start one by one, and may hold room while others wait",
}
_PREFERRED_MARKS = {
    "kueue.x-k8s.io/podset-required-topology": "kueue.x-k8s.io/podset-preferred-topology",
    "kai.scheduler/topology-required-placement": "kai.scheduler/topology-preferred-placement",
}
"""Other projects' annotations that stand for `within`, each with its form that is only a preference."""


def _path(name: str) -> FieldPath:
    return "metadata", "annotations", PREFIX + name


def _value(target: PatchTarget, name: str) -> str | None:
    value = target.at(*_path(name))
    return None if value is None else str(value)


def _dropped(target: PatchTarget, name: str) -> EditOptions:
    """Propose to remove the annotation, if the object has it."""
    if _value(target, name) is not None:
        gives_up = _GIVEN_UP.get(name, "that rule no longer applies")
        yield [Edit(f"drop the annotation {PREFIX}{name}", gives_up, Cost.DROP, removing(_path(name)))]


def _raised(target: PatchTarget, distance: str) -> EditOptions:
    """Propose `distance` as the max-distance, if the object has one."""
    limit = _value(target, "max-distance")
    if limit is not None:
        summary = f"raise max-distance from {limit} to {distance}"
        yield [Edit(summary, "it may then always be that far", Cost.ADJUST, setting(_path("max-distance"), distance))]


def distance(context: FixContext) -> EditOptions:
    """Propose to raise max-distance to the node's distance, or to drop it."""
    failures = context.failures
    needed = failures.distance(context.node)
    if _value(context.target, "near") is not None:
        # Its distance is a mean, and the limit is on the farthest pod.
        needed = failures.filter(CallFilter).farthest(failures.row(context.node))
    if needed is not None:
        yield from _raised(context.target, str(needed))
    yield from _dropped(context.target, "max-distance")


def within(context: FixContext) -> EditOptions:
    """Propose to widen or drop the `within`, or the slices, that keep the pod off the node."""
    if context.failure.subject == "within":
        yield from _weaker_within(context.target)
    else:
        yield from _weaker_slices(context.target)


def _weaker_within(target: PatchTarget) -> EditOptions:
    yield from _widened(target, "within")
    yield from _dropped(target, "within")
    for required, preferred in _PREFERRED_MARKS.items():
        if target.at("metadata", "annotations", required) is not None:
            changes = moving(("metadata", "annotations", required), ("metadata", "annotations", preferred))
            yield [
                Edit(f"turn {required} into {preferred}", "they may then span several domains", Cost.SOFTEN, changes)
            ]


def _weaker_slices(target: PatchTarget) -> EditOptions:
    yield from _widened(target, "slice-within")
    if _value(target, "slice-size") is not None:
        changes = (*removing(_path("slice-size")), *removing(_path("slice-within")))
        yield [Edit("drop slice-size and slice-within", "a slice may then be split", Cost.DROP, changes)]


def _widened(target: PatchTarget, name: str) -> EditOptions:
    """For a value that is one key, propose each wider level or, if no node carries the key, one that is close."""
    key, cluster = (_value(target, name) or "").strip(), target.advice.cluster
    domains = cluster.network.domains
    if not key or "," in key:
        return
    if not len(domains.level(key)):
        yield from _respelt_value(target, name, {label for node in cluster.nodes.nodes for label in node.labels})
        return
    for steps, level in enumerate(reversed(domains.wider(key))):
        summary, gives_up = f"widen {name} from {key} to {level}", f"they may then not share a {domain_noun(key)}"
        yield [Edit(summary, gives_up, Cost.ADJUST + 5 + steps / 10, setting(_path(name), level))]


def anti_affinity(context: FixContext) -> EditOptions:
    """Propose to narrow or remove an item of the anti-affinity annotation, or to drop the annotation."""
    yield from _weaker_anti_affinity(context.target)


def _weaker_anti_affinity(target: PatchTarget) -> EditOptions:
    items = [each.strip() for each in (_value(target, "anti-affinity") or "").split(",")]
    for item in items:
        yield from _narrowed(target, items, item)
        if rest := ",".join(each for each in items if each != item):
            summary = f"take {item} out of the topology anti-affinity"
            yield [Edit(summary, _GIVEN_UP["anti-affinity"], Cost.SOFTEN, setting(_path("anti-affinity"), rest))]
    yield from _dropped(target, "anti-affinity")


def _narrowed(target: PatchTarget, items: list[str], item: str) -> EditOptions:
    """If an item of the anti-affinity is a level, propose each narrower level in its place."""
    carried = target.advice.cluster.network.domains.carried
    if item not in carried:
        return
    for level in carried[carried.index(item) + 1 :]:
        narrowed = ",".join(dict.fromkeys(level if each == item else each for each in items))
        summary, gives_up = f"keep peers apart by {level}, not {item}", f"two may then share a {domain_noun(item)}"
        cost = Cost.ADJUST + 5 + carried.index(level) / 10
        yield [Edit(summary, gives_up, cost, setting(_path("anti-affinity"), narrowed))]


def invalid_annotations(target: PatchTarget) -> EditOptions:
    """For a pod whose annotations were rejected, propose to correct or drop each one, and then to drop them all."""
    names = rule_names(target.at("metadata", "annotations") or ())
    network = target.advice.cluster.network
    for name in names:
        if name not in NAMES:
            yield from _respelt_name(name)
        elif name == "max-distance":
            yield from _distance_without_unit(target)
        elif name == "metric":
            yield from _respelt_value(target, name, network.metrics)
        elif name in ("affinity", "near-level"):
            yield from _respelt_value(target, name, network.domains.keys)
        if name == "affinity":
            yield from _near_instead(target)
        yield from _dropped(target, name)
    if len(names) > 1:
        yield [edit for name in names for edits in _dropped(target, name) for edit in edits]


def _near_instead(target: PatchTarget) -> EditOptions:
    """For an affinity to a pod label, propose `near` with each Service or workload whose selector has that label."""
    anchors, cluster = target.pod.network.nearness.to_anchors, target.advice.cluster
    if anchors is None or not set(anchors.keys).isdisjoint(cluster.network.domains.keys):
        return
    wanted = set(Selector.of(dict(anchors.labels)).requirements)
    for key, found in sorted(cluster.spread_selectors.items()):
        if found.kind in SHORT_KINDS and wanted <= set(found.selector.requirements):
            item = written_in(ObjectName(*key), target.pod.namespace)
            changes = (*removing(_path("affinity")), *setting(_path("near"), item))
            cost = Cost.CORRECT + (found.namespace != target.pod.namespace) + (found.kind != SERVICE.kind) / 2
            yield [Edit(f"replace affinity with {PREFIX}near: {item}", "", cost, changes)]


def _respelt_name(name: str) -> EditOptions:
    if meant := closest(name, NAMES):
        yield [Edit(f"spell the annotation {PREFIX}{meant}", "", Cost.CORRECT, moving(_path(name), _path(meant)))]


def _distance_without_unit(target: PatchTarget) -> EditOptions:
    value = _value(target, "max-distance") or ""
    if with_unit := re.fullmatch(r"([0-9.]+) *[a-z]+", value.strip()):
        number, gives_up = with_unit[1], "only if that is the matrix's unit"
        yield [Edit(f"write max-distance as {number}", gives_up, Cost.CORRECT, setting(_path("max-distance"), number))]


def _respelt_value(target: PatchTarget, name: str, known: Collection[str]) -> EditOptions:
    """For a value `KEY` or `KEY=...` whose key is not known, propose a known key that is close or adds a prefix."""
    key, equals, rest = (_value(target, name) or "").partition("=")
    key = key.strip()
    if key in known:
        return
    meant = closest(key, known) or next((each for each in known if each.endswith(f"/{key}")), None)
    if meant:
        value = meant + equals + rest
        yield [Edit(f"set {PREFIX}{name} to {value}", "", Cost.CORRECT, setting(_path(name), value))]


def group(target: PatchTarget, failure: Failure | None) -> EditOptions:
    """For a group that cannot be placed whole, propose a greater distance, a smaller size or fewer annotations."""
    size = None
    if isinstance(failure, MembersMissing):
        size = failure.existing
    elif isinstance(failure, Shortfall):
        size = failure.holds
        if failure.distance_needed is not None and failure.distance_needed != UNKNOWN:
            yield from _raised(target, str(plain_number(failure.distance_needed)))
    if size and _value(target, "group-size") is not None:
        summary, gives_up = f"lower group-size to {size}", f"it starts with only {size} members"
        yield [Edit(summary, gives_up, Cost.SOFTEN, setting(_path("group-size"), str(size)))]
    yield from _weaker_slices(target)
    yield from _weaker_within(target)
    yield from _weaker_anti_affinity(target)
    yield from _dropped(target, "max-distance")
    yield from _dropped(target, "group-size")
