"""VolumeZone: the zone and region labels of bound volumes."""

from collections.abc import Iterable

from kubenear.engine.arrays import Mask, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.identity import (
    PERSISTENT_VOLUME,
    PERSISTENT_VOLUME_CLAIM,
)
from kubenear.model.labels import REGION, ZONE, Operator, Requirement
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.storage import Claim, Volume

_FALLBACKS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    ZONE: ZONE,
    REGION: REGION,
}


VOLUME_ZONES = Stage("volume-zones", "volume zones", StageRole.PINS, rank=2, field=("spec", "volumes"))


def _requirements(volume: Volume) -> list[Requirement]:
    """What the volume's own labels ask of a node."""
    requirements = []
    for key in _FALLBACKS:
        values = tuple(volume.labels.get(key, "").split("__"))
        if all(values):
            requirements.append(Requirement(key, Operator.IN, values))
    return requirements


def _claims_with_volumes(pod: Pod, cluster: Cluster) -> list[Claim]:
    """As in kube-scheduler, ephemeral ones are left out."""
    mounts = pod.spec.volumes.mounts if pod.spec.volumes else ()
    claims = (cluster.storage.claims.get((pod.namespace, mount.name)) for mount in mounts if not mount.template)
    return [claim for claim in claims if claim and claim.volume]


class VolumeZoneFilter(Filter):
    static = needs_volumes = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if pod.spec.volumes is None:
            return None
        needs = []
        for claim in _claims_with_volumes(pod, cluster):
            volume = cluster.storage.volumes.get(claim.volume)
            if volume is None:
                return (), claim.volume
            needs += _requirements(volume)
        return (tuple(needs), None) if needs else None

    def __init__(self, cluster: Cluster, needs: tuple[Requirement, ...], missing: str | None) -> None:
        super().__init__(cluster)
        if missing:
            self.rejection = PreFilterRejection(
                RejectionCode.CLAIM_UNUSABLE, f'persistentvolume "{missing}" not found', "a claim is bound to it"
            )
        self._needs = needs
        self._allowed = self._meeting(needs)

    def unreachable_claim(self, pod: Pod, row: int) -> Claim | None:
        """The first of the pod's claims whose volume's labels rule this node out."""
        volumes, claims = self.cluster.storage.volumes, _claims_with_volumes(pod, self.cluster)
        return next((each for each in claims if not self._meeting(_requirements(volumes[each.volume]))[row]), None)

    def _meeting(self, needs: Iterable[Requirement]) -> Mask:
        """A node with no zone or region label at all meets any."""
        nodes = self.nodes
        inside, unzoned = nodes.constant(True), nodes.constant(True)
        for key in _FALLBACKS:
            unzoned &= nodes.label(key).codes == ABSENT
        for need in needs:
            fallback = nodes.meeting(Requirement(_FALLBACKS[need.key], Operator.IN, need.values))
            inside &= nodes.meeting(need) | (fallback & (nodes.label(need.key).codes == ABSENT))
        return inside | unzoned

    def tests(self, view: View) -> list[Values]:
        return [view.pick(self._allowed)]

    def checks(self) -> list[Check]:
        detail = f"its volumes need {' and '.join(map(str, dict.fromkeys(self._needs)))}"
        return [Check(VOLUME_ZONES, "node(s) had no available volume zone", lambda _: detail)]


PLUGIN = Plugin(
    name="VolumeZone",
    pre_filter=VolumeZoneFilter,
    filter=VolumeZoneFilter,
    stages=(VOLUME_ZONES,),
    requeue_on=ClusterEvent.STORAGE,
    reads=lambda pod, cluster, profile: (PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME) if pod.claims else (),
)
