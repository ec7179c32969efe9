"""Nodes."""

from functools import lru_cache
from itertools import chain
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.constraints import EFFECTS
from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field, Origin, shared
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import check_value, label_key, read_labels
from kubenear.model.labels import HOSTNAME, Labels
from kubenear.model.node import Effect, Node, Taint
from kubenear.model.quantity import LARGEST, Amounts, is_extended, scheduler_units
from kubenear.model.release import Version, parse_version

_MOST_BYTES = (1 << 63) - 1


def read_taints(spec: Field, key: str) -> tuple[Taint, ...]:
    taints = []
    for field in spec.sections(key, known_fields.TAINT):
        value = field.text("value")
        check_value(field, value, "value")
        effect = field.choice("effect", EFFECTS, Effect.NO_SCHEDULE, required=True)
        taints.append(Taint(label_key(field, "key"), value, effect))
    return tuple(taints)


def _offered(status: Field, key: str) -> dict[str, int]:
    amounts = read_amounts(status.section(key))
    return {name: min(LARGEST, scheduler_units(name, millis)) for name, millis in amounts.items()}


class _Image(Struct, rename="camel", gc=False):
    names: tuple[str, ...] = ()
    size_bytes: Annotated[int, Meta(ge=0, le=_MOST_BYTES)] = 0


def _images(status: Field) -> list[_Image]:
    """A node lists dozens, so msgspec checks them. Only a list that it refuses is gone through field by field."""
    try:
        return msgspec.convert(status.value["images"], list[_Image])
    except msgspec.ValidationError:
        images = []
        for image in status.sections("images"):
            size = image.integer("sizeBytes", 0, low=-(1 << 63), high=_MOST_BYTES)
            images.append(_Image(image.texts("names"), max(0, size)))
        return images


@lru_cache(maxsize=1 << 14)
def _sizes_by_name(text: bytes) -> tuple[tuple[str, int], ...]:
    """For an image that is still JSON. Most are on many nodes, and are decoded once."""
    image = msgspec.json.decode(text, type=_Image)
    return tuple([(name, image.size_bytes) for name in image.names])


def _image_bytes(status: Field) -> dict[str, int]:
    """Few nodes have the same list of images, so only the names are shared. A name listed twice has its first size."""
    listed = status.value.get("images")
    if listed is None:
        return {}
    if isinstance(listed, list) and listed and isinstance(listed[0], Raw):
        try:
            return dict(chain.from_iterable(map(_sizes_by_name, map(bytes, reversed(listed)))))
        except msgspec.ValidationError:
            status.value["images"] = [msgspec.json.decode(each) for each in listed]
    return {shared(name): image.size_bytes for image in reversed(_images(status)) for name in image.names}


def _features(status: Field, key: str) -> frozenset[str]:
    return frozenset(status.texts(key))


def _kubelet(node_info: object) -> Version | None:
    """The version is only a hint, so one that cannot be read is no error."""
    text = node_info.get("kubeletVersion") if isinstance(node_info, dict) else None
    return parse_version(text) if isinstance(text, str) else None


def _unhealthy_devices(capacity: dict[str, int], allocatable: dict[str, int]) -> Amounts:
    lacking = ((name, count - allocatable.get(name, 0)) for name, count in capacity.items() if is_extended(name))
    return tuple((name, count) for name, count in lacking if count > 0)


def read_node(header: Header) -> Node:
    spec, status = (
        header.root.section("spec", known_fields.NODE_SPEC),
        header.root.section("status", known_fields.NODE_STATUS),
    )
    labels = read_labels(header.metadata, "labels")
    allocatable = None
    unhealthy: Amounts = ()
    if status.value or header.root.reading.origin is Origin.SERVER:
        capacity = status.once("capacity", _offered)
        allocatable = status.once("allocatable", _offered) if status.has("allocatable") else capacity
        unhealthy = _unhealthy_devices(capacity, allocatable)
    else:
        labels = Labels({HOSTNAME: header.name, **labels})
    taints, images = spec.once("taints", read_taints), _image_bytes(status)
    features = status.once("declaredFeatures", _features) if "declaredFeatures" in status.value else frozenset()
    kubelet = _kubelet(status.value["nodeInfo"]) if "nodeInfo" in status.value else None
    return Node(
        header.name, labels, taints, spec.flag("unschedulable"), allocatable, images, features, kubelet, unhealthy
    )
