"""VolumeZone: the zone and region labels of bound volumes."""

from kubenear.engine.arrays import Values
from kubenear.engine.framework.plugin import Check, Filter, Key, PreFilterRejection, Stage
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.labels import REGION, ZONE, Operator, Requirement
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_FALLBACKS = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    ZONE: ZONE,
    REGION: REGION,
}


class VolumeZoneFilter(Filter):
    name = "VolumeZone"
    static = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        needs = []
        for mount in pod.spec.volumes.mounts if pod.spec.volumes else ():
            claim = None if mount.template else cluster.storage.claims.get((pod.namespace, mount.name))
            if claim is None or not claim.volume:
                continue
            if (volume := cluster.storage.volumes.get(claim.volume)) is None:
                return (), claim.volume
            for key in _FALLBACKS:
                if all(values := tuple(volume.labels.get(key, "").split("__"))):
                    needs.append(Requirement(key, Operator.IN, values))
        return (tuple(needs), None) if needs else None

    def __init__(self, cluster: Cluster, needs: tuple[Requirement, ...], missing: str | None) -> None:
        super().__init__(cluster)
        if missing:
            self.rejection = PreFilterRejection(
                self.name, f'persistentvolume "{missing}" not found', "a claim is bound to it"
            )
        nodes, self._needs = self.nodes, needs
        inside, unzoned = nodes.constant(True), nodes.constant(True)
        for key in _FALLBACKS:
            unzoned &= nodes.label(key).codes == ABSENT
        for need in needs:
            fallback = nodes.meeting(Requirement(_FALLBACKS[need.key], Operator.IN, need.values))
            inside &= nodes.meeting(need) | (fallback & (nodes.label(need.key).codes == ABSENT))
        self._allowed = inside | unzoned

    def tests(self, view: View) -> list[Values]:
        return [view.pick(self._allowed)]

    def checks(self) -> list[Check]:
        detail = f"its volumes need {' and '.join(map(str, dict.fromkeys(self._needs)))}"
        return [Check(Stage.VOLUME_ZONES, "node(s) had no available volume zone", lambda _: detail)]
