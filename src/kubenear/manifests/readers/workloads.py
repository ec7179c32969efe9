"""The fields that several workload kinds share. Each kind's controller says which of them it has."""

import zlib
from collections.abc import Collection

import msgspec
from msgspec import Struct

from kubenear.manifests.readers.field import Field, Origin
from kubenear.manifests.readers.marks import annotated
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.syntax.document import dig, listed
from kubenear.model.network import PREFIX
from kubenear.model.pod import Pod
from kubenear.model.quantity import Share

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_REFERENCES = (
    *((key, "name") for key in ("configMap", "configMapRef", "configMapKeyRef", "secret", "secretRef", "secretKeyRef")),
    ("secret", "secretName"),
)
_WORKLOAD_MARKS = ("kai.scheduler/topology-", "scheduling.volcano.sh/group-min-member")


class Rolling(Struct, frozen=True):
    """How far a rolling update may go above the number of replicas, and below."""

    surge: Share
    unavailable: Share


class UpdateStrategy(Struct, frozen=True):
    """How a kind's spec describes its updates."""

    field: str
    """The key in the spec."""
    default: Rolling
    other_type: str
    """The one value that its `type` may have besides RollingUpdate."""
    parameters: str = "rollingUpdate"
    """The key under which it has maxSurge and maxUnavailable."""


DEFAULT_ROLLING = Rolling(Share(25, percent=True), Share(25, percent=True))


def read_rolling(spec: Field, strategy: UpdateStrategy) -> Rolling | None:
    """None if the type is not RollingUpdate. Placement does not depend on this, so only `lint` reports mistakes."""
    written = spec.value.get(strategy.field)
    if dig(written, ("type",)) not in (None, "", "RollingUpdate"):
        return None
    surge = Share.of(dig(written, ("rollingUpdate", "maxSurge")))
    unavailable = Share.of(dig(written, ("rollingUpdate", "maxUnavailable")))
    return Rolling(surge or strategy.default.surge, unavailable or strategy.default.unavailable)


def template_fingerprint(spec: Field, template_key: str = "template") -> int:
    """A checksum of what a rollout often changes and the model leaves out: commands, environment, annotations."""
    template = spec.section(template_key)
    annotations = template.section("metadata").section("annotations").value
    facts: list[object] = [sorted((key, str(value)) for key, value in annotations.items() if key != _RESTARTED_AT)]
    for key in ("initContainers", "containers"):
        for container in template.section("spec").sections(key):
            environment = [
                (each.value.get("name"), each.value.get("value") or "") for each in container.sections("env")
            ]
            facts.append([environment, *(container.value.get(name) or None for name in ("name", "command", "args"))])
    return zlib.crc32(msgspec.json.encode(facts))


def references_checksum(spec: Field) -> int:
    """A 16-bit checksum of the names of the ConfigMaps and Secrets that the template uses.

    Kustomize and many charts put a hash of the contents in those names, so that new contents start a rollout.
    """
    pod_spec = dig(spec.value, ("template", "spec"))
    holders = [each for _, each in listed(pod_spec, "volumes")]
    holders += [each for volume in holders for _, each in listed(volume, "projected", "sources")]
    for _, container in (*listed(pod_spec, "initContainers"), *listed(pod_spec, "containers")):
        holders += [each for _, each in listed(container, "envFrom")]
        holders += [dig(each, ("valueFrom",)) for _, each in listed(container, "env")]
    names = [name for holder in holders for path in _REFERENCES if isinstance(name := dig(holder, path), str)]
    return zlib.crc32(repr(sorted(names)).encode()) & 0xFFFF


def warn_of_misplaced_annotations(header: Header) -> None:
    """Topology annotations on a workload itself, and not on its template, have no effect."""
    if header.root.reading.origin is Origin.SERVER or header.metadata.has("uid"):
        return
    for key in header.metadata.section("annotations").value:
        if key.startswith(PREFIX):
            fix = "move it to the pod template's annotations"
            header.metadata.warn("does nothing here", "annotations", key, code="misplaced-annotation", fix=fix)


def with_workload_marks(template: Pod, header: Header) -> Pod:
    """The template with the marks that other schedulers read from the workload's own annotations."""
    annotations = header.metadata.section("annotations")
    keys = [key for key in annotations.value if key.startswith(_WORKLOAD_MARKS) and key not in template.network.marks]
    return annotated(template, {key: annotations.text(key) for key in keys})


def has_condition(root: Field, types: Collection[str]) -> bool:
    """Whether the object's status has a condition of one of these types that is True."""
    conditions = root.section("status").sections("conditions")
    return any(each.text("type") in types and each.text("status") == "True" for each in conditions)


def made_up_hash(kind: str, name: str) -> str:
    """Stands in for a hash or uid that a controller would choose. It can equal no real one."""
    return f"new{zlib.crc32(f'{kind}/{name}'.encode()):08x}"
