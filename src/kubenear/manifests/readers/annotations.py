"""The scheduler.topology/ annotations. A fault in them stops that one pod, not the command."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from kubenear.manifests.readers.field import Field, Origin
from kubenear.model.diagnostic import closest, did_you_mean, quoted
from kubenear.model.labels import is_label_key, is_label_value
from kubenear.model.network import NO_ANNOTATIONS, PLACED_DISTANCE, PLACED_MATRIX_VERSION, PREFIX, TopologyAnnotations

NAMES = ("affinity", "anti-affinity", "max-distance", "metric", "group", "group-size")
_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_COUNT = re.compile(r"\+?[0-9]{1,9}")


class _FaultError(Exception):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{PREFIX}{name}: {cause}")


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
    """The annotation that a key with a slip in its prefix was meant to be."""
    return None if key.startswith(PREFIX) else closest(key, [PREFIX + name for name in NAMES], 0.85)


@lru_cache(maxsize=4096)
def _rules(annotations: tuple[tuple[str, str], ...]) -> TopologyAnnotations:
    values = {name: value.strip() for name, value in annotations}
    try:
        return _parsed(values)
    except _FaultError as fault:
        # The pod stays a member of its group, so that a slip in it changes nothing for its peers.
        return TopologyAnnotations(group=values.get("group") or None, fault=str(fault))


def _parsed(values: dict[str, str]) -> TopologyAnnotations:
    for name, value in values.items():
        if name not in NAMES:
            fix = did_you_mean(name, NAMES) or f"; use one of {', '.join(NAMES)}"
            raise _FaultError(name, f"no such annotation{fix}")
        if not value:
            raise _FaultError(name, "the value is empty; give one, or drop the annotation")
    anchors, levels = _items("affinity", values)
    if anchors and levels:
        raise _FaultError("affinity", "bare keys and KEY=VALUE items are mixed; use one kind")
    if len(levels) > 1:
        raise _FaultError("affinity", "there is more than one bare key; keep the level to measure at")
    avoid, apart = _items("anti-affinity", values)
    limit, size = values.get("max-distance"), values.get("group-size")
    if limit is not None and not (_NUMBER.fullmatch(limit) and math.isfinite(float(limit))):
        raise _FaultError("max-distance", f'{quoted(limit)} is not a number of 0 or more; write one such as "1"')
    if size is not None and not (_COUNT.fullmatch(size) and int(size) >= 1):
        raise _FaultError("group-size", f'{quoted(size)} is not a whole number of 1 or more; write one such as "8"')
    return TopologyAnnotations(
        anchors=anchors,
        peer_level=levels[0] if levels else None,
        max_distance=None if limit is None else float(limit),
        avoid=avoid,
        apart=apart,
        metric=values.get("metric"),
        group=values.get("group"),
        group_size=None if size is None else int(size),
    )


def _items(name: str, values: dict[str, str]) -> tuple[tuple[tuple[str, str], ...], tuple[str, ...]]:
    """The KEY=VALUE items, and the bare keys."""
    valued, bare = [], []
    for item in values[name].split(",") if name in values else ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not is_label_key(key) or (equals and not (value and is_label_value(value))):
            what = quoted(item.strip()) if item.strip() else "an empty item"
            raise _FaultError(name, f"{what} is neither KEY nor KEY=VALUE; write node labels, with commas between")
        if equals:
            valued.append((key, value))
        else:
            bare.append(key)
    return tuple(dict.fromkeys(valued)), tuple(dict.fromkeys(bare))
