"""InterPodAffinity: the incoming pod's terms against placed pods, and theirs against it."""

from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.plugins.pod_affinity.filtering import (
    ANTI_AFFINITY,
    OTHERS_ANTI_AFFINITY,
    POD_AFFINITY,
    InterPodAffinityFilter,
)
from kubenear.engine.plugins.pod_affinity.scoring import ARGUMENTS, InterPodAffinityScore
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import (
    NAMESPACE,
    GroupKind,
)
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


def _kinds_read(pod: Pod, cluster: Cluster, profile: Profile) -> tuple[GroupKind, ...]:
    own = any(term.is_required and term.reads_namespace_labels for term in pod.spec.pod_terms)
    others = any(selector.matches(pod.labels) for selector in cluster.pods.anti_affinity_across_namespaces)
    return (NAMESPACE,) if own or others else ()


PLUGIN = Plugin(
    name="InterPodAffinity",
    filter=InterPodAffinityFilter,
    scoring=Scoring(
        scorer=InterPodAffinityScore,
        weight=2,
        title="preferred pod affinity",
        heading="POD-AFF",
        preference="preferred pod affinity",
        shown_when_zero=False,
        needs_pre_score=True,
    ),
    stages=(POD_AFFINITY, ANTI_AFFINITY, OTHERS_ANTI_AFFINITY),
    requeue_on=ClusterEvent.POD_DEPARTURE | ClusterEvent.POD_ARRIVAL | ClusterEvent.SELECTOR,
    reads=_kinds_read,
    arguments=ARGUMENTS,
    needs_pre_filter=True,
)
