"""The features that a pod needs its node to list in `status.declaredFeatures`. Each is named after its gate."""

from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.gated_fields import (
    BIND_MOUNT_OPTIONS,
    RESTART_ALL_CONTAINERS,
    USER_NAMESPACE_ON_HOST_NETWORK,
    note_gated,
)


def features_of_container(container: Field) -> list[str]:
    features = []
    for rule in container.sections("restartPolicyRules"):
        if rule.text("action") == "RestartAllContainers":
            note_gated(container, "restartPolicyRules", RESTART_ALL_CONTAINERS)
            features.append(RESTART_ALL_CONTAINERS.gate)
    if has_bind_mount_options(container.value.get("volumeMounts")):
        note_gated(container, "volumeMounts", BIND_MOUNT_OPTIONS)
        features.append(BIND_MOUNT_OPTIONS.gate)
    return features


def features_on_host_network(spec: Field) -> list[str]:
    """For the spec of a pod with `hostNetwork`."""
    if spec.has("hostUsers") and not spec.flag("hostUsers"):
        note_gated(spec, "hostUsers", USER_NAMESPACE_ON_HOST_NETWORK)
        return [USER_NAMESPACE_ON_HOST_NETWORK.gate]
    return []


def has_bind_mount_options(volume_mounts: object) -> bool:
    if isinstance(volume_mounts, list):
        for mount in volume_mounts:
            if mount and isinstance(mount, dict) and mount.get("bindMountOptions"):
                return True
    return False
