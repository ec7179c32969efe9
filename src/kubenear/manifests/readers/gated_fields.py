"""Placement fields that only some releases accept.

Which release applies is known only once all input has been read. So a reader notes where a file uses such a field, and
the warnings are made afterwards. Objects from a server are never noted: it has the feature, or it would have dropped
the field.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.readers.field import Field, Origin, Reading
from kubenear.model.node import Node
from kubenear.model.release import RELEASES, Release

_DROPPED = "so its API server drops or refuses the field, and kubenear leaves it out"


class GatedField(Struct, frozen=True, eq=False):
    """A field, with the feature that it belongs to."""

    gate: str
    exists_in: Callable[[Release], bool]
    """Whether kubenear honours the field in that release."""
    consequence: str = _DROPPED
    """What happens in the others."""
    is_off_by_default: bool = False
    """Even a release that has the feature accepts the field only if the cluster has switched the gate on."""


POD_LEVEL_RESOURCES = GatedField("PodLevelResources", lambda release: release.pod_level_resources)
RESOURCE_CLAIMS = GatedField("DynamicResourceAllocation", lambda release: release.dynamic_resource_allocation)
POD_LEVEL_RESIZE = GatedField("InPlacePodLevelResourcesVerticalScaling", lambda release: release.pod_level_resize)
RESTART_ALL_CONTAINERS = GatedField(
    "RestartAllContainersOnContainerExits", lambda release: release.node_declared_features
)
USER_NAMESPACE_ON_HOST_NETWORK = GatedField(
    "UserNamespacesHostNetworkSupport", lambda release: release.node_declared_features, is_off_by_default=True
)
BIND_MOUNT_OPTIONS = GatedField(
    "VolumeBindMountOptions", lambda release: release.bind_mount_options, is_off_by_default=True
)
COMPARING_TOLERATIONS = GatedField(
    "TaintTolerationComparisonOperators",
    lambda release: release.comparing_tolerations,
    consequence="so its API server refuses the pod, and kubenear does not place it",
    is_off_by_default=True,
)
DRIVER_MUST_BE_INSTALLED = GatedField("VolumeLimitScaling", lambda release: release.volume_limit_scaling)


def note_gated(field: Field, key: str, gated: GatedField) -> None:
    """Record that a file has this field, unless it is in a pod that a server has already accepted."""
    if not field.is_in_admitted_pod:
        note_gated_even_if_admitted(field, key, gated)


def note_gated_even_if_admitted(field: Field, key: str, gated: GatedField) -> None:
    """Record that a file has this field. Only its first use in each file is kept."""
    reading = field.reading
    if reading.origin is Origin.FILE and (gated, field.document.file) not in reading.gated_fields:
        reading.gated_fields[gated, field.document.file] = field.document.finding("warning", "", (*field.path, key))


def settle_release(reading: Reading, nodes: Iterable[Node]) -> tuple[Release, frozenset[GatedField]]:
    """Choose the release once all input is read. Returns it with the fields that the files use and that it lacks.

    Each of those is reported as a warning, and each field that needs a gate switched on as a note.
    """
    release, warning = reading.versions.choose(nodes)
    if warning:
        reading.report(warning)
    lacking = set()
    for (gated, _), place in reading.gated_fields.items():
        if not gated.exists_in(release):
            lacking.add(gated)
            first = next(name for name, each in RELEASES.items() if gated.exists_in(each))
            message = f"Kubernetes {release.name} runs without {gated.gate}, {gated.consequence}"
            reading.report(replace(place, message=message).with_fix(f"for {first} or later, give --kube-version"))
        elif gated.is_off_by_default:
            message = f"needs the feature gate {gated.gate}, which is off by default; kubenear takes it to be on"
            reading.report(replace(place, severity="note", message=message))
    return release, frozenset(lacking)
