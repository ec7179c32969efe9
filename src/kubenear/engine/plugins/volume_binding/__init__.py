"""VolumeBinding: where bound volumes can be reached, and how waiting claims get one."""

from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.plugins.volume_binding.filtering import VOLUMES, VolumeBindingFilter
from kubenear.engine.plugins.volume_binding.scoring import ARGUMENTS, VolumeBindingScore
from kubenear.model.identity import (
    CSI_DRIVER,
    CSI_STORAGE_CAPACITY,
    PERSISTENT_VOLUME,
    PERSISTENT_VOLUME_CLAIM,
    STORAGE_CLASS,
)

_KINDS = PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS, CSI_DRIVER, CSI_STORAGE_CAPACITY

PLUGIN = Plugin(
    name="VolumeBinding",
    pre_filter=VolumeBindingFilter,
    filter=VolumeBindingFilter,
    scoring=Scoring(
        scorer=VolumeBindingScore, weight=1, title="free storage", heading="STORAGE", shown_when_zero=False
    ),
    arguments=ARGUMENTS,
    reserve=VolumeBindingFilter.reserve,
    stages=(VOLUMES,),
    requeue_on=ClusterEvent.STORAGE,
    reads=lambda pod, cluster, profile: _KINDS if pod.claims else (),
    needs_pre_filter=True,
)
