"""DynamicResources: which nodes have devices for a pod's ResourceClaims, and which devices it gets."""

from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.plugins.dynamic_resources.filtering import (
    ALLOCATED_CLAIMS,
    DEVICES,
    DynamicResourcesFilter,
    DynamicResourcesScore,
)
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import DEVICE_CLASS, DEVICE_TAINT_RULE, RESOURCE_CLAIM, RESOURCE_SLICE, GroupKind
from kubenear.model.pod import Pod
from kubenear.model.profile import Arguments, Profile

_KINDS = RESOURCE_CLAIM, RESOURCE_SLICE, DEVICE_CLASS


def _reads(pod: Pod, cluster: Cluster, profile: Profile) -> tuple[GroupKind, ...]:
    if cluster.devices.cycle_key(pod) is None:
        return ()
    return (*_KINDS, DEVICE_TAINT_RULE) if cluster.release.device_taint_rules else _KINDS


PLUGIN = Plugin(
    name="DynamicResources",
    pre_filter=DynamicResourcesFilter,
    filter=DynamicResourcesFilter,
    scoring=Scoring(
        scorer=DynamicResourcesScore,
        weight=2,
        title="preferred devices",
        heading="DEVICES",
        preference="the order of firstAvailable",
        shown_when_zero=False,
    ),
    reserve=DynamicResourcesFilter.reserve,
    stages=(DEVICES, ALLOCATED_CLAIMS),
    requeue_on=ClusterEvent.DEVICES | ClusterEvent.NODE,
    reads=_reads,
    # The search is bounded by steps and the wait by the executor, so the two timeouts are accepted and not used.
    arguments=Arguments("filterTimeout bindingTimeout", lambda args: None, None),
    needs_pre_filter=True,
)
