"""The Kubernetes releases whose scheduler is copied, and the one table of what differs between them.

Code asks a `Release` for a feature and never compares version numbers, so a new release is one more row.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.model.diagnostic import Diagnostic


class Version(NamedTuple):
    """A Kubernetes version without its patch number. It need not be one that kubenear knows."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Release(Struct, frozen=True, kw_only=True, cache_hash=True):
    """What kube-scheduler and the API server of one release do with their feature gates at the defaults.

    The defaults of the fields are those of the oldest release. A field named after a feature gate is that gate.
    """

    version: Version

    # Pods and nodes.
    pod_level_resources: bool = False
    pod_level_resize: bool = False
    """A placed pod's own status counts beside its pod-level requests."""
    resize_by_pod_totals: bool = False
    """A resizing pod counts as the largest of three totals, and not as the sum of each container's largest amount."""
    pod_level_defaults_after_admission: bool = False
    """Missing pod-level requests are filled in after a LimitRange has given the containers their defaults."""
    sidecar_host_ports: bool = False
    pod_topology_labels: bool = False
    """Binding copies the node's zone and region labels onto the pod."""
    node_declared_features: bool = False
    bind_mount_options: bool = False
    """They exist, behind a gate that is off."""
    comparing_tolerations: bool = False
    """The operators Gt and Lt exist, behind a gate that is off."""

    # Filters and their messages.
    negated_namespace_selector_matches_all: bool = False
    """The incoming pod's namespaceSelector is also tried on an empty label set, which NotIn and DoesNotExist match."""
    names_untolerated_taint: bool = True
    single_pod_claim_message_is_old: bool = True
    """The reason for a ReadWriteOncePod claim in use speaks of the node, though the claim may be used anywhere."""
    oversized_request_is_unresolvable: bool = False
    """Preemption does not look at a node whose whole allocatable is less than the request."""
    volume_limit_scaling: bool = False
    """A CSIDriver can keep pods off the nodes on which it is not installed."""

    # Scores.
    balance_scores_change: bool = False
    """BalancedAllocation scores what the pod does to a node's balance, and not the balance that results."""
    scores_image_volumes: bool = False
    image_volumes_raise_clamp: bool = False
    storage_capacity_scoring: bool = False

    # Nominations.
    nominates_before_binding: bool = False
    """A pod whose binding is slow is nominated first, so a nomination does not imply a preemption."""
    gated_nominees_hold_room: bool = False
    requeues_unbound_victims: bool = False
    """A victim that is still waiting to be bound goes back to the queue, and is not deleted."""

    # Devices.
    dynamic_resource_allocation: bool = False
    """With admin access and prioritized lists."""
    scores_prioritized_lists: bool = False
    skips_incomplete_and_invalid_pools: bool = False
    device_taints: bool = False
    partitionable_devices: bool = False
    consumable_capacity: bool = False
    device_extended_resources: bool = False
    device_binding_conditions: bool = False
    device_taint_rules: bool = False
    advises_on_missing_cel_key: bool = False

    @property
    def name(self) -> str:
        """Such as "1.34"."""
        return str(self.version)


_1_33 = Release(version=Version(1, 33))
_1_34 = replace(
    _1_33,
    version=Version(1, 34),
    pod_level_resources=True,
    sidecar_host_ports=True,
    negated_namespace_selector_matches_all=True,
    names_untolerated_taint=False,
    single_pod_claim_message_is_old=False,
    oversized_request_is_unresolvable=True,
    dynamic_resource_allocation=True,
)
_1_35 = replace(
    _1_34,
    version=Version(1, 35),
    pod_topology_labels=True,
    comparing_tolerations=True,
    nominates_before_binding=True,
    scores_prioritized_lists=True,
    skips_incomplete_and_invalid_pools=True,
)
_1_36 = replace(
    _1_35,
    version=Version(1, 36),
    pod_level_resize=True,
    requeues_unbound_victims=True,
    node_declared_features=True,
    balance_scores_change=True,
    scores_image_volumes=True,
    device_taints=True,
    partitionable_devices=True,
    consumable_capacity=True,
    device_extended_resources=True,
    device_binding_conditions=True,
)
_1_37 = replace(
    _1_36,
    version=Version(1, 37),
    resize_by_pod_totals=True,
    pod_level_defaults_after_admission=True,
    bind_mount_options=True,
    volume_limit_scaling=True,
    image_volumes_raise_clamp=True,
    storage_capacity_scoring=True,
    gated_nominees_hold_room=True,
    device_taint_rules=True,
    advises_on_missing_cel_key=True,
)

RELEASES = {release.name: release for release in (_1_33, _1_34, _1_35, _1_36, _1_37)}
"""By name, oldest first."""
DEFAULT_RELEASE = _1_34
"""The one that is copied when nothing tells which the cluster runs."""

_VERSION = re.compile(r"[vV]?([0-9]{1,4})\.([0-9]{1,4})(?:[.+-]\S*)?")


@lru_cache(maxsize=64)
def parse_version(text: str) -> Version | None:
    """Read "1.34", or a server's or a kubelet's version such as "v1.34.3-eks-4f2d". Returns None for other text."""
    match = _VERSION.fullmatch(text.strip())
    return Version(int(match[1]), int(match[2])) if match else None


def nearest_release(version: Version) -> Release:
    """That release, or the oldest or the newest if it lies outside the table."""
    releases = list(RELEASES.values())
    if version < releases[0].version:
        return releases[0]
    return RELEASES.get(str(version), releases[-1])


def out_of_range_warning(version: Version, source: str) -> Diagnostic | None:
    """A warning if the version lies outside the table. `source` says whose it is, as in "the API server"."""
    nearest = nearest_release(version)
    if nearest.version == version:
        return None
    oldest, *_, newest = RELEASES
    message = f"{source} is Kubernetes {version}, and kubenear knows {oldest} to {newest}; it follows {nearest.name}"
    return Diagnostic("warning", message)
