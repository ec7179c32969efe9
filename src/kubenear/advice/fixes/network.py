"""Mends for the topology annotations."""

import re

from kubenear.advice.fixes.draft import Draft
from kubenear.advice.fixes.edits import Change, Cost, Edit, removing, setting
from kubenear.advice.fixes.mending import Mending, Options
from kubenear.advice.words import domain_noun
from kubenear.manifests.annotations import NAMES, rule_names
from kubenear.manifests.document import Path
from kubenear.model.diagnostic import closest
from kubenear.model.network import PREFIX

_GIVEN_UP = {
    "max-distance": "nearness is then only a preference",
    "anti-affinity": "it may then run beside what it avoided",
    "group-size": "members then start one by one, and may hold room while others wait",
}


def _path(name: str) -> Path:
    return "metadata", "annotations", PREFIX + name


def _value(draft: Draft, name: str) -> str | None:
    value = draft.at(*_path(name))
    return None if value is None else str(value)


def _dropped(draft: Draft, name: str) -> Options:
    if _value(draft, name) is not None:
        yield [
            Edit(
                f"drop the annotation {PREFIX}{name}",
                _GIVEN_UP.get(name, "that rule no longer applies"),
                Cost.DROP,
                removing(_path(name)),
            )
        ]


def _raised(draft: Draft, distance: str) -> Options:
    if (limit := _value(draft, "max-distance")) is not None:
        yield [
            Edit(
                f"raise max-distance from {limit} to {distance}",
                "it may then always be that far",
                Cost.ADJUST,
                setting(_path("max-distance"), distance),
            )
        ]


def distance(m: Mending) -> Options:
    if (far := m.obstacles.distance(m.node)) is not None:
        yield from _raised(m.draft, str(far))
    yield from _dropped(m.draft, "max-distance")


def apart(m: Mending) -> Options:
    yield from _fewer_apart(m.draft)


def _fewer_apart(draft: Draft) -> Options:
    items = [each.strip() for each in (_value(draft, "anti-affinity") or "").split(",")]
    carried = draft.situation.cluster.network.domains.carried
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
    yield from _dropped(draft, "anti-affinity")


def faults(draft: Draft) -> Options:
    """For annotations that cannot be used as they are."""
    network = draft.situation.cluster.network
    names = rule_names(draft.at("metadata", "annotations") or ())
    for name in names:
        value = _value(draft, name) or ""
        if name not in NAMES and (meant := closest(name, NAMES)):
            yield [
                Edit(
                    f"spell the annotation {PREFIX}{meant}", "", Cost.SLIP, (Change("move", _path(name), _path(meant)),)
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
        yield from _dropped(draft, name)
    if len(names) > 1:
        yield [edit for name in names for edits in _dropped(draft, name) for edit in edits]


def group(draft: Draft, message: str) -> Options:
    """The numbers come from the group's own account of why it does not fit."""
    if found := re.search(r"; distance ([0-9.e+-]+) would do", message):
        yield from _raised(draft, found[1])
    sizes = re.findall(r"(?:holds|room for|waits for its members:) (?:at least )?([0-9,]+)", message)
    if sizes and (size := sizes[0].replace(",", "")) != "0":
        yield [
            Edit(
                f"lower group-size to {size}",
                f"it starts with only {size} members",
                Cost.SOFTEN,
                setting(_path("group-size"), size),
            )
        ]
    yield from _fewer_apart(draft)
    yield from _dropped(draft, "max-distance")
    yield from _dropped(draft, "group-size")
