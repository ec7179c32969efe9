"""Nodes."""

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.constraints import EFFECTS
from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field, Origin, shared
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import check_value, label_key, read_labels
from kubenear.model.labels import HOSTNAME, Labels
from kubenear.model.node import Effect, Node, Taint
from kubenear.model.quantity import LARGEST, scheduler_units


def _taints(spec: Field, key: str) -> tuple[Taint, ...]:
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


def _images(status: Field, key: str) -> dict[str, int]:
    """Few nodes have the same list of images, so only the names are shared."""
    sizes: dict[str, int] = {}
    for image in status.sections(key):
        size = max(0, image.integer("sizeBytes", 0, low=-(1 << 63), high=(1 << 63) - 1))
        for name in image.texts("names"):
            sizes.setdefault(shared(name), size)
    return sizes


def read_node(header: Header) -> Node:
    spec, status = (
        header.root.section("spec", known_fields.NODE_SPEC),
        header.root.section("status", known_fields.NODE_STATUS),
    )
    labels = read_labels(header.metadata, "labels")
    allocatable = None
    if status.value or header.root.reading.origin is Origin.SERVER:
        capacity = status.once("capacity", _offered)
        allocatable = status.once("allocatable", _offered) if status.has("allocatable") else capacity
    else:
        labels = Labels({HOSTNAME: header.name, **labels})
    taints, images = spec.once("taints", _taints), _images(status, "images")
    return Node(header.name, labels, taints, spec.flag("unschedulable"), allocatable, images)
