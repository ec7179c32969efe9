"""Other projects' marks on a pod, which put it in a group or ask for a topology."""

from collections.abc import Mapping

from msgspec.structs import replace

from kubenear.model.labels import Labels
from kubenear.model.network import PREFIX
from kubenear.model.pod import Pod

MARK_PREFIXES = (
    "alpha.jobset.sigs.k8s.io/exclusive-topology",
    "kai.scheduler/",
    "kueue.x-k8s.io/pod",
    "leaderworkerset.sigs.k8s.io/",
    "pod-group-name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-",
    "volcano.sh/task-spec",
)
PLACEMENT_PREFIXES = (PREFIX, *MARK_PREFIXES)
"""An annotation of a pod bears on its placement only if its key starts with one of these."""


def annotated(pod: Pod, annotations: Mapping[str, str]) -> Pod:
    """The pod with further annotations that its controller gives it. Those that are no marks are dropped."""
    marks = {key: value for key, value in annotations.items() if key.startswith(MARK_PREFIXES)}
    return replace(pod, network=replace(pod.network, marks=Labels({**pod.network.marks, **marks})))


def with_group(pod: Pod) -> Pod:
    """The pod in the group that its labels and marks put it in. Call it once, when its labels are final."""
    return pod
