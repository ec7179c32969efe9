"""What advice has for each stage of the filters."""

from collections.abc import Callable

from msgspec import Struct

from kubenear.advice.causes import clauses, features
from kubenear.advice.causes import devices as device_causes
from kubenear.advice.causes import inter_pod as inter_pod_causes
from kubenear.advice.causes import node_selection as node_selection_causes
from kubenear.advice.causes import resources as resource_causes
from kubenear.advice.causes import spread as spread_causes
from kubenear.advice.causes import taints as taint_causes
from kubenear.advice.causes import volumes as volume_causes
from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.fixes import host_ports, inter_pod, network, node_selection, resources, spread, volumes
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.engine.framework.checks import Stage
from kubenear.engine.plugins.declared_features import DECLARED_FEATURES
from kubenear.engine.plugins.dynamic_resources.filtering import ALLOCATED_CLAIMS, DEVICES
from kubenear.engine.plugins.network import MAX_DISTANCE, TOPOLOGY_ANTI_AFFINITY, WITHIN
from kubenear.engine.plugins.node_affinity import ADDED_AFFINITY, NODE_AFFINITY, NODE_NAMES, NODE_SELECTOR
from kubenear.engine.plugins.pod_affinity.filtering import ANTI_AFFINITY, OTHERS_ANTI_AFFINITY, POD_AFFINITY
from kubenear.engine.plugins.ports import HOST_PORTS
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread.filtering import SPREAD
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.plugins.unschedulable import CORDONS
from kubenear.engine.plugins.volume_binding.filtering import VOLUMES
from kubenear.engine.plugins.volume_limits import ATTACH_LIMITS, CSI_DRIVERS
from kubenear.engine.plugins.volume_restrictions import INLINE_DISKS, SINGLE_POD_CLAIMS
from kubenear.engine.plugins.volume_zone import VOLUME_ZONES


class StageAdvice(Struct, frozen=True):
    """How advice words one stage, and how it tries to get a pod past it."""

    clause: Callable[[CauseContext], Clause]
    fix: Callable[[FixContext], EditOptions] | None = None
    """Edits to the pod that may clear the stage on one node. None if only another object can be changed."""


STAGE_ADVICE = {
    NODE_NAMES: StageAdvice(node_selection_causes.node_names, node_selection.affinity),
    ADDED_AFFINITY: StageAdvice(node_selection_causes.added_affinity),
    NODE_SELECTOR: StageAdvice(node_selection_causes.node_selector, node_selection.selector),
    NODE_AFFINITY: StageAdvice(node_selection_causes.node_affinity, node_selection.affinity),
    VOLUMES: StageAdvice(volume_causes.binding, volumes.volumes),
    VOLUME_ZONES: StageAdvice(volume_causes.zones, volumes.volumes),
    ALLOCATED_CLAIMS: StageAdvice(device_causes.allocated_claims),
    POD_AFFINITY: StageAdvice(inter_pod_causes.affinity, inter_pod.affinity),
    MAX_DISTANCE: StageAdvice(clauses.max_distance, network.distance),
    WITHIN: StageAdvice(clauses.within, network.within),
    CORDONS: StageAdvice(taint_causes.cordons),
    TAINTS: StageAdvice(taint_causes.taints, node_selection.taints),
    DECLARED_FEATURES: StageAdvice(features.declared_features),
    CSI_DRIVERS: StageAdvice(features.csi_drivers, volumes.volumes),
    SINGLE_POD_CLAIMS: StageAdvice(volume_causes.single_pod_claims, volumes.volumes),
    ANTI_AFFINITY: StageAdvice(inter_pod_causes.anti_affinity, inter_pod.anti_affinity),
    OTHERS_ANTI_AFFINITY: StageAdvice(inter_pod_causes.others_anti_affinity, inter_pod.others_anti_affinity),
    TOPOLOGY_ANTI_AFFINITY: StageAdvice(clauses.saying("topology anti-affinity forbids it"), network.anti_affinity),
    HOST_PORTS: StageAdvice(clauses.host_ports, host_ports.host_ports),
    INLINE_DISKS: StageAdvice(clauses.saying("a disk that it mounts is in use"), volumes.volumes),
    ATTACH_LIMITS: StageAdvice(clauses.saying("no more volumes can be attached"), volumes.volumes),
    DEVICES: StageAdvice(device_causes.devices),
    RESOURCES: StageAdvice(resource_causes.resources, resources.resources),
    SPREAD: StageAdvice(spread_causes.spread, spread.spread),
}
_PLAIN = StageAdvice(clauses.from_check)


def advice_for(stage: Stage) -> StageAdvice:
    """The advice for any stage. One that is not listed is worded from its check, and has no fix."""
    return STAGE_ADVICE.get(stage, _PLAIN)
