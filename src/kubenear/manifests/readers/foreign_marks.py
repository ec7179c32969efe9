"""What the labels and annotations of Kueue, Volcano, KAI, scheduler-plugins and upstream ask of one pod."""

import re

import msgspec
from msgspec import Struct

from kubenear.model import groups as kinds
from kubenear.model.diagnostic import quoted
from kubenear.model.groups import GroupReference
from kubenear.model.labels import HOSTNAME, is_label_key
from kubenear.model.network import FaultCode, Slice, TopologyFault
from kubenear.model.pod import Pod

SCHEDULING_GROUP = "spec.schedulingGroup"
WORKLOAD_REF = "spec.workloadRef"
"""These two fields of a pod's spec are kept among its marks. The second is `NAME/POD_GROUP/REPLICA_KEY`."""

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_POD_SET_GROUP = "kueue.x-k8s.io/podset-group-name"
KAI_SEGMENT_SIZE = "kai.scheduler/segment-size"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
_KUEUE = "kueue.x-k8s.io/"
_KUEUE_SLICE_LAYERS = f"{_KUEUE}podset-slice-required-topology-constraints"
_REQUIRED = f"{_KUEUE}podset-required-topology", "kai.scheduler/topology-required-placement"
_PREFERRED = f"{_KUEUE}podset-preferred-topology", "kai.scheduler/topology-preferred-placement"
_SLICES = (
    (f"{_KUEUE}podset-slice-required-topology", f"{_KUEUE}podset-slice-size"),
    ("kai.scheduler/segment-topology-required-placement", KAI_SEGMENT_SIZE),
)
_COUNT = re.compile(r"\+?[0-9]{1,9}")


class MarkError(Exception):
    """A hard mark that cannot be read, or that kubenear does not implement."""

    def __init__(self, mark: str, problem: str, fix: str) -> None:
        self.fault = TopologyFault(FaultCode.FOREIGN_MARK, "", f"{mark}: {problem}; {fix}", fix)


class Gang(Struct, frozen=True):
    """The all-or-nothing group that a mark puts the pod in."""

    name: str
    scope: str
    """It tells the group from any other of its name."""
    declared_by: GroupReference | None = None
    size: int | None = None


class Topology(Struct, frozen=True):
    mark: str
    """The first annotation that asks for it."""
    within: str | None
    preferred: str | None
    slices: tuple[Slice, ...]

    @property
    def is_hard(self) -> bool:
        return bool(self.within or self.slices)

    @property
    def is_kueue(self) -> bool:
        return self.mark.startswith(_KUEUE)


class _Layer(Struct):
    topology: str
    size: int


def gang_of(pod: Pod) -> Gang | None:
    """Kueue's pod group comes last: Kueue only admits it, and a PodGroup beside it is meant for the scheduler."""
    marks = pod.network.marks
    if reference := marks.get(WORKLOAD_REF):
        name, part, replica = reference.split("/", 2)
        declared_by = GroupReference(kinds.UPSTREAM_WORKLOAD, name, WORKLOAD_REF, part)
        return Gang("-".join(filter(None, (name, part, replica))), f"{WORKLOAD_REF}={reference}", declared_by)
    for kind, mark, source in (
        (kinds.UPSTREAM_POD_GROUP, SCHEDULING_GROUP, marks),
        (kinds.COSCHEDULING_POD_GROUP, COSCHEDULING_LABEL, pod.labels),
        (kinds.VOLCANO_POD_GROUP, VOLCANO_GROUP, marks),
        (kinds.VOLCANO_POD_GROUP, "scheduling.volcano.sh/group-name", marks),
        (kinds.KAI_POD_GROUP, "pod-group-name", marks),
    ):
        if name := source.get(mark, ""):
            return Gang(name, kind.group, GroupReference(kind, name, mark))
    if name := marks.get(KUEUE_GROUP, "") or pod.labels.get(KUEUE_GROUP, ""):
        # With fast admission the pods may come one after another, each once the last is ready.
        comes_in_turn = marks.get(f"{_KUEUE}pod-group-fast-admission") == "true"
        return Gang(name, KUEUE_GROUP, size=None if comes_in_turn else count(pod, f"{_KUEUE}pod-group-total-count"))
    return None


def topology_of(pod: Pod) -> Topology | None:
    """None if no mark asks for one, or if Kueue has already chosen the pod's node. Raises MarkError."""
    marks = pod.network.marks
    asking = (*_REQUIRED, _KUEUE_SLICE_LAYERS, *(key for key, _ in _SLICES), *_PREFERRED)
    mark = next((key for key in asking if key in marks), None)
    if mark is None:
        return None
    topology = Topology(mark, _first_key(pod, _REQUIRED), _first_key(pod, _PREFERRED), _slices(pod))
    return None if _is_assigned_by_kueue(pod, topology) else topology


def rank_keys(pod: Pod) -> tuple[str, ...]:
    """The label that a Kueue pod group names for its pods' indexes."""
    key = pod.network.marks.get(f"{_KUEUE}pod-group-pod-index-label")
    return (key,) if key else ()


def count(pod: Pod, mark: str) -> int:
    """Raises MarkError unless the pod has this annotation, with a number of 1 or more."""
    if mark not in pod.network.marks:
        raise MarkError(mark, "the annotation is missing", "set it")
    text = pod.network.marks[mark].strip()
    if not (_COUNT.fullmatch(text) and int(text) >= 1):
        raise MarkError(mark, f"{quoted(text)} is not a whole number of 1 or more", 'write one such as "8"')
    return int(text)


def _is_assigned_by_kueue(pod: Pod, topology: Topology) -> bool:
    """Kueue's own topology feature gives each pod a nodeSelector that keeps its marks, by an order of its own."""
    if f"{_KUEUE}workload" not in pod.network.marks:
        return False
    selector = pod.spec.node_selector
    keys = [key for key in (topology.within, topology.preferred, *(each.key for each in topology.slices)) if key]
    return HOSTNAME in selector or all(key in selector for key in keys)


def _first_key(pod: Pod, marks: tuple[str, ...]) -> str | None:
    return next((_node_label(mark, pod.network.marks[mark]) for mark in marks if mark in pod.network.marks), None)


def _node_label(mark: str, text: str) -> str:
    if not is_label_key(text.strip()):
        raise MarkError(mark, f"{quoted(text)} is not a label key", "write the key of a node label")
    return text.strip()


def _slices(pod: Pod) -> tuple[Slice, ...]:
    marks = pod.network.marks
    if _KUEUE_SLICE_LAYERS in marks:
        return _layered_slices(marks[_KUEUE_SLICE_LAYERS])
    for key_mark, size_mark in _SLICES:
        if key_mark in marks:
            return (Slice(count(pod, size_mark), _node_label(key_mark, marks[key_mark])),)
    return ()


def _layered_slices(text: str) -> tuple[Slice, ...]:
    """Kueue lists the widest first."""
    fix = 'write up to three, widest first, as in [{"topology": "node.topology/rack", "size": 8}]'
    try:
        layers = msgspec.json.decode(text, type=list[_Layer])[::-1]
    except msgspec.DecodeError as error:
        raise MarkError(_KUEUE_SLICE_LAYERS, f"it cannot be read ({error})", fix) from None
    sizes = [layer.size for layer in layers]
    if not 1 <= len(layers) <= 3 or sizes != sorted(sizes) or sizes[0] < 1:
        raise MarkError(_KUEUE_SLICE_LAYERS, f"the sizes are {sizes[::-1]}", fix)
    return tuple(Slice(layer.size, _node_label(_KUEUE_SLICE_LAYERS, layer.topology)) for layer in layers)
