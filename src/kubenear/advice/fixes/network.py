"""Mends for the topology annotations."""

import re

from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, FieldChange, removing, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.words import domain_noun
from kubenear.engine.groups.failures import MembersMissing, Shortfall
from kubenear.engine.scheduling.failures import Failure
from kubenear.manifests.readers.annotations import NAMES, rule_names
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.diagnostic import closest
from kubenear.model.network import PREFIX, plain_number
from kubenear.topology.graph import UNKNOWN

_GIVEN_UP = {
    "max-distance": "nearness is then only a preference",
    "anti-affinity": "it may then run beside what it avoided",
    "group-size": "members then start one by one, and may hold room while others wait",
}


def _path(name: str) -> FieldPath:
    return "metadata", "annotations", PREFIX + name


def _value(target: PatchTarget, name: str) -> str | None:
    value = target.at(*_path(name))
    return None if value is None else str(value)


def _dropped(target: PatchTarget, name: str) -> EditOptions:
    if _value(target, name) is not None:
        yield [
            Edit(
                f"drop the annotation {PREFIX}{name}",
                _GIVEN_UP.get(name, "that rule no longer applies"),
                Cost.DROP,
                removing(_path(name)),
            )
        ]


def _raised(target: PatchTarget, distance: str) -> EditOptions:
    if (limit := _value(target, "max-distance")) is not None:
        yield [
            Edit(
                f"raise max-distance from {limit} to {distance}",
                "it may then always be that far",
                Cost.ADJUST,
                setting(_path("max-distance"), distance),
            )
        ]


def distance(context: FixContext) -> EditOptions:
    if (far := context.failures.distance(context.node)) is not None:
        yield from _raised(context.target, str(far))
    yield from _dropped(context.target, "max-distance")


def anti_affinity(context: FixContext) -> EditOptions:
    yield from _fewer_apart(context.target)


def _fewer_apart(target: PatchTarget) -> EditOptions:
    items = [each.strip() for each in (_value(target, "anti-affinity") or "").split(",")]
    carried = target.advice.cluster.network.domains.carried
    for item in items:
        for level in carried[carried.index(item) + 1 :] if item in carried else ():
            narrowed = ",".join(dict.fromkeys(level if each == item else each for each in items))
            yield [
                Edit(
                    f"keep peers apart by {level}, not {item}",
                    f"two may then share a {domain_noun(item)}",
                    Cost.ADJUST + 5 + carried.index(level) / 10,
                    setting(_path("anti-affinity"), narrowed),
                )
            ]
        if rest := ",".join(each for each in items if each != item):
            yield [
                Edit(
                    f"take {item} out of the topology anti-affinity",
                    _GIVEN_UP["anti-affinity"],
                    Cost.SOFTEN,
                    setting(_path("anti-affinity"), rest),
                )
            ]
    yield from _dropped(target, "anti-affinity")


def faults(target: PatchTarget) -> EditOptions:
    """For annotations that cannot be used as they are."""
    network = target.advice.cluster.network
    names = rule_names(target.at("metadata", "annotations") or ())
    for name in names:
        value = _value(target, name) or ""
        if name not in NAMES and (meant := closest(name, NAMES)):
            yield [
                Edit(
                    f"spell the annotation {PREFIX}{meant}",
                    "",
                    Cost.SLIP,
                    (FieldChange("move", _path(name), _path(meant)),),
                )
            ]
        if name == "max-distance" and (number := re.fullmatch(r"([0-9.]+) *[a-z]+", value.strip())):
            gives_up = "only if that is the matrix's unit"
            yield [Edit(f"write max-distance as {number[1]}", gives_up, Cost.SLIP, setting(_path(name), number[1]))]
        key, equals, rest = value.partition("=")
        known = network.metrics if name == "metric" else network.domains.keys if name == "affinity" else ()
        if key.strip() not in known and (
            meant := closest(key.strip(), known)
            or next((each for each in known if each.endswith(f"/{key.strip()}")), None)
        ):
            yield [
                Edit(
                    f"set {PREFIX}{name} to {meant}{equals}{rest}",
                    "",
                    Cost.SLIP,
                    setting(_path(name), meant + equals + rest),
                )
            ]
        yield from _dropped(target, name)
    if len(names) > 1:
        yield [edit for name in names for edits in _dropped(target, name) for edit in edits]


def group(target: PatchTarget, failure: Failure | None) -> EditOptions:
    size = None
    if isinstance(failure, MembersMissing):
        size = failure.existing
    elif isinstance(failure, Shortfall):
        size = failure.holds
        if failure.distance_needed is not None and failure.distance_needed != UNKNOWN:
            yield from _raised(target, str(plain_number(failure.distance_needed)))
    if size:
        yield [
            Edit(
                f"lower group-size to {size}",
                f"it starts with only {size} members",
                Cost.SOFTEN,
                setting(_path("group-size"), str(size)),
            )
        ]
    yield from _fewer_apart(target)
    yield from _dropped(target, "max-distance")
    yield from _dropped(target, "group-size")
