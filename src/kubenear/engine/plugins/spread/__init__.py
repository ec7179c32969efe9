"""PodTopologySpread: hard constraints filter, soft and default ones score."""

from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.plugins.spread.constraints import ARGUMENTS
from kubenear.engine.plugins.spread.filtering import SPREAD, PodTopologySpreadFilter
from kubenear.engine.plugins.spread.scoring import PodTopologySpreadScore
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import (
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    SERVICE,
    STATEFUL_SET,
    GroupKind,
)
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


def _kinds_read(pod: Pod, cluster: Cluster, profile: Profile) -> tuple[GroupKind, ...]:
    """A hard default constraint takes its selector from the pod's Services and its controller."""
    if pod.spec.spread or not any(each.hard for each in profile.arguments(ARGUMENTS).defaults):
        return ()
    controllers = REPLICATION_CONTROLLER, REPLICA_SET, STATEFUL_SET
    return SERVICE, *(kind for kind in controllers if pod.owner and pod.owner.kind == kind.kind)


PLUGIN = Plugin(
    name="PodTopologySpread",
    filter=PodTopologySpreadFilter,
    scoring=Scoring(
        scorer=PodTopologySpreadScore,
        weight=2,
        title="spread",
        heading="SPREAD",
        preference="soft spread",
        needs_pre_score=True,
    ),
    stages=(SPREAD,),
    requeue_on=ClusterEvent.POD_DEPARTURE | ClusterEvent.POD_ARRIVAL | ClusterEvent.SELECTOR,
    reads=_kinds_read,
    arguments=ARGUMENTS,
    needs_pre_filter=True,
)
