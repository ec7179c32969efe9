"""The scheduler.topology/ annotations. A fault in them stops that one pod, not the command."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from kubenear.manifests.readers.field import Field, Origin
from kubenear.model.diagnostic import closest, quoted
from kubenear.model.labels import is_label_key, is_label_value
from kubenear.model.network import (
    NO_ANNOTATIONS,
    PLACED_DISTANCE,
    PLACED_MATRIX_VERSION,
    PREFIX,
    RACK,
    FaultCode,
    NearAnchors,
    Nearness,
    NearPeers,
    NearTerm,
    TopologyAnnotations,
    TopologyAntiAffinity,
    TopologyFault,
)

NAMES = ("affinity", "anti-affinity", "max-distance", "metric", "group", "group-size")
_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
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
    return _rules(tuple(sorted(ours))) if ours else NO_ANNOTATIONS


@lru_cache(maxsize=4096)
def _misspelt(key: str) -> str | None:
    """The annotation that a key with a typo in its prefix was meant to be."""
    return None if key.startswith(PREFIX) else closest(key, [PREFIX + name for name in NAMES], 0.85)


@lru_cache(maxsize=4096)
def _rules(annotations: tuple[tuple[str, str], ...]) -> TopologyAnnotations:
    values = {name: value.strip() for name, value in annotations}
    try:
        _check_names(values)
        anchors, level = _affinity(values)
        anti_affinity = TopologyAntiAffinity(*_items("anti-affinity", values))
        nearness = Nearness(_near_terms(anchors, level, _max_distance(values)), values.get("metric"))
        return TopologyAnnotations(nearness, anti_affinity, values.get("group"), _group_size(values))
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


def _affinity(values: dict[str, str]) -> tuple[_Labels, str | None]:
    """The anchors, and the level at which to be near peers. At most one of the two is given."""
    anchors, levels = _items("affinity", values)
    if anchors and levels:
        raise _FaultError("affinity", "bare keys and KEY=VALUE items are mixed", "use one kind")
    if len(levels) > 1:
        raise _FaultError("affinity", "there is more than one bare key", "keep the level to measure at")
    return anchors, levels[0] if levels else None


def _near_terms(anchors: _Labels, level: str | None, max_distance: float | None) -> tuple[NearTerm, ...]:
    if anchors:
        return (NearAnchors(anchors, max_distance),)
    if level is not None:
        return (NearPeers(level, max_distance),)
    if max_distance is not None:
        return (NearPeers(RACK, max_distance, level_is_default=True),)
    return ()


def _max_distance(values: dict[str, str]) -> float | None:
    text = values.get("max-distance")
    if text is None:
        return None
    if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
        raise _FaultError("max-distance", f"{quoted(text)} is not a number of 0 or more", 'write one such as "1"')
    return float(text)


def _group_size(values: dict[str, str]) -> int | None:
    text = values.get("group-size")
    if text is None:
        return None
    if not (_COUNT.fullmatch(text) and int(text) >= 1):
        raise _FaultError("group-size", f"{quoted(text)} is not a whole number of 1 or more", 'write one such as "8"')
    return int(text)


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
