"""The scheduler.topology/ annotations. A fault in them stops that one pod, not the command."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from kubenear.manifests.readers.field import Field, Origin
from kubenear.manifests.readers.marks import MARK_PREFIXES
from kubenear.manifests.readers.near import NUMBER, BadItemError, read_near_items
from kubenear.model.calls import NearCalls
from kubenear.model.diagnostic import closest, quoted
from kubenear.model.durations import parse_duration
from kubenear.model.labels import Labels, is_label_key, is_label_value
from kubenear.model.network import (
    NO_ANNOTATIONS,
    PLACED_DISTANCE,
    PLACED_MATRIX_VERSION,
    PREFIX,
    RACK,
    FaultCode,
    Lifetime,
    NearAnchors,
    Nearness,
    NearPeers,
    NearTerm,
    Shape,
    Slice,
    TopologyAnnotations,
    TopologyAntiAffinity,
    TopologyFault,
)

NAMES = (
    *("affinity", "anti-affinity", "max-distance", "metric", "group", "group-size", "group-by"),
    *("within", "slice-size", "slice-within", "rank-by", "patience", "expected-runtime", "disruption"),
    *("near", "near-level"),
)
MOST_SLICE_LEVELS = 3
_COUNT = re.compile(r"\+?[0-9]{1,9}")

_Labels = tuple[tuple[str, str], ...]


class _FaultError(Exception):
    def __init__(self, name: str, problem: str, fix: str) -> None:
        self.fault = TopologyFault(FaultCode.MALFORMED, name, problem, fix)


def rule_names(keys: Iterable[str]) -> list[str]:
    """Of these annotations, those that are meant as rules, without their prefix."""
    recorded = PLACED_DISTANCE, PLACED_MATRIX_VERSION
    return [key.removeprefix(PREFIX) for key in keys if key.startswith(PREFIX) and key not in recorded]


def read_topology_annotations(metadata: Field) -> TopologyAnnotations:
    if "annotations" not in metadata.value:
        return NO_ANNOTATIONS
    field = metadata.section("annotations")
    if field.reading.origin is Origin.FILE:
        for key in field.value:
            if meant := _misspelt(key):
                field.warn("does nothing", key, code="misspelt-annotation", fix=f"did you mean {meant}?")
    ours = [
        (name, field.text(PREFIX + name)) for name in rule_names(field.value) if field.value[PREFIX + name] is not None
    ]
    rules = _rules(tuple(sorted(ours))) if ours else NO_ANNOTATIONS
    marks = {key: field.text(key) for key in field.value if key.startswith(MARK_PREFIXES)}
    return replace(rules, marks=Labels(marks)) if marks else rules


def rules_from(values: Mapping[str, str]) -> TopologyAnnotations:
    """What annotations say, given by their names without the prefix."""
    return _rules(tuple(sorted(values.items())))


@lru_cache(maxsize=4096)
def _misspelt(key: str) -> str | None:
    """The annotation that a key with a typo in its prefix was meant to be."""
    return None if key.startswith(PREFIX) else closest(key, [PREFIX + name for name in NAMES], 0.85)


@lru_cache(maxsize=4096)
def _rules(annotations: tuple[tuple[str, str], ...]) -> TopologyAnnotations:
    values = {name: value.strip() for name, value in annotations}
    try:
        _check_names(values)
        is_outside = values.get("affinity") == "none"
        size_is_auto = values.get("group-size") == "auto"
        near = _near(values)
        return TopologyAnnotations(
            nearness=Nearness() if is_outside or near else Nearness(_near_terms(values), values.get("metric")),
            anti_affinity=TopologyAntiAffinity(*_items("anti-affinity", values)),
            group=values.get("group"),
            group_size=None if size_is_auto else _group_size(values),
            group_by=_group_by(values),
            size_is_auto=size_is_auto,
            is_outside=is_outside,
            shape=Shape(_within(values), _slices(values), _label_keys("rank-by", values)),
            lifetime=Lifetime(_duration("patience", values), _disrupts_together(values)),
            expected_runtime_seconds=_duration("expected-runtime", values),
            near=near,
        )
    except _FaultError as error:
        # The pod stays a member of its group, so that a mistake in it changes nothing for its peers.
        return TopologyAnnotations(group=values.get("group") or None, fault=error.fault)


def _check_names(values: dict[str, str]) -> None:
    for name, value in values.items():
        if name not in NAMES:
            meant = closest(name, NAMES)
            fix = f"did you mean {meant}?" if meant else f"use one of {', '.join(NAMES)}"
            raise _FaultError(name, "no such annotation", fix)
        if not value:
            raise _FaultError(name, "the value is empty", "give one, or drop the annotation")


def _near_terms(values: dict[str, str]) -> tuple[NearTerm, ...]:
    """Several bare keys keep the order in which they were written, and each carries the limit.

    Only the levels can tell which of them is the widest.
    """
    anchors, levels = _items("affinity", values)
    if anchors and levels:
        raise _FaultError("affinity", "bare keys and KEY=VALUE items are mixed", "use one kind")
    max_distance = _max_distance(values)
    if anchors:
        return (NearAnchors(anchors, max_distance),)
    if levels:
        return tuple(NearPeers(level, max_distance) for level in levels)
    if max_distance is not None:
        return (NearPeers(RACK, max_distance, level_is_default=True),)
    return ()


def _near(values: dict[str, str]) -> NearCalls | None:
    if "near" not in values:
        if "near-level" in values:
            raise _FaultError("near-level", "there is no near", f"set {PREFIX}near, or drop the annotation")
        return None
    for other in ("affinity", "group-size"):
        if other in values:
            raise _FaultError("near", f"{PREFIX}{other} is set too", "keep one of the two")
    try:
        calls, follows_callers = read_near_items(values["near"])
    except BadItemError as error:
        raise _FaultError("near", error.problem, error.fix) from error
    levels = _label_keys("near-level", values)
    if len(levels) > 1:
        raise _FaultError("near-level", "there is more than one key", "keep the narrowest")
    level = levels[0] if levels else None
    return NearCalls(calls, follows_callers, level, values.get("metric"), _max_distance(values))


def _max_distance(values: dict[str, str]) -> float | None:
    text = values.get("max-distance")
    if text is None:
        return None
    if not (NUMBER.fullmatch(text) and math.isfinite(float(text))):
        raise _FaultError("max-distance", f"{quoted(text)} is not a number of 0 or more", 'write one such as "1"')
    return float(text)


def _group_size(values: dict[str, str]) -> int | None:
    text = values.get("group-size")
    return None if text is None else _count("group-size", text)


def _count(name: str, text: str) -> int:
    if not (_COUNT.fullmatch(text) and int(text) >= 1):
        raise _FaultError(name, f"{quoted(text)} is not a whole number of 1 or more", 'write one such as "8"')
    return int(text)


def _label_keys(name: str, values: dict[str, str]) -> tuple[str, ...]:
    if name not in values:
        return ()
    keys = tuple(item.strip() for item in values[name].split(","))
    for key in keys:
        if not is_label_key(key):
            what = quoted(key) if key else "an empty item"
            raise _FaultError(name, f"{what} is not a label key", "write keys without values, with commas between")
    return keys


def _group_by(values: dict[str, str]) -> tuple[str, ...]:
    if "group" in values and "group-by" in values:
        raise _FaultError("group-by", f"{PREFIX}group is set too", "keep one of the two")
    return tuple(sorted(set(_label_keys("group-by", values))))


def _within(values: dict[str, str]) -> str | None:
    keys = _label_keys("within", values)
    if len(keys) > 1:
        raise _FaultError("within", "there is more than one key", "keep the narrowest")
    return keys[0] if keys else None


def _slices(values: dict[str, str]) -> tuple[Slice, ...]:
    if "slice-size" not in values and "slice-within" not in values:
        return ()
    if "slice-size" not in values:
        raise _FaultError("slice-within", "there is no slice-size", f"set {PREFIX}slice-size")
    if "slice-within" not in values:
        raise _FaultError("slice-size", "there is no slice-within", f"set {PREFIX}slice-within to a node label key")
    sizes = [_count("slice-size", item.strip()) for item in values["slice-size"].split(",")]
    keys = _label_keys("slice-within", values)
    if len(sizes) != len(keys):
        problem = f"it lists {len(sizes)}, and slice-within lists {len(keys)}"
        raise _FaultError("slice-size", problem, "give one size for each key")
    if len(sizes) > MOST_SLICE_LEVELS:
        raise _FaultError("slice-size", f"it lists {len(sizes)} sizes", f"give at most {MOST_SLICE_LEVELS}")
    if sizes != sorted(sizes):
        raise _FaultError("slice-size", "a size is smaller than the one before it", "list the narrowest first")
    return tuple(map(Slice, sizes, keys))


def _duration(name: str, values: dict[str, str]) -> float | None:
    if name not in values:
        return None
    seconds = parse_duration(values[name])
    if seconds is None:
        raise _FaultError(name, f"{quoted(values[name])} is not a duration", 'write one such as "5m" or "1h30m"')
    return seconds


def _disrupts_together(values: dict[str, str]) -> bool:
    text = values.get("disruption", "pod")
    if text not in ("pod", "group"):
        raise _FaultError("disruption", f"{quoted(text)} is neither pod nor group", "write one of the two")
    return text == "group"


def _items(name: str, values: dict[str, str]) -> tuple[_Labels, tuple[str, ...]]:
    """The KEY=VALUE items, and the bare keys."""
    if name not in values:
        return (), ()
    valued, bare = [], []
    for item in values[name].split(","):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not is_label_key(key) or (equals and not (value and is_label_value(value))):
            what = quoted(item.strip()) if item.strip() else "an empty item"
            raise _FaultError(name, f"{what} is neither KEY nor KEY=VALUE", "write node labels, with commas between")
        if equals:
            valued.append((key, value))
        else:
            bare.append(key)
    return tuple(dict.fromkeys(valued)), tuple(dict.fromkeys(bare))
