"""What a filter says when it rejects a node, or rejects the pod outright."""

from collections.abc import Callable
from enum import Enum, IntEnum, auto

from msgspec import Struct

from kubenear.engine.arrays import Mask


class StageRole(IntEnum):
    """How a stage narrows a pod's choice. A cause goes through the stages in this order."""

    SELECTS = auto()
    """The pod or its profile names the nodes that it is meant for."""
    PINS = auto()
    """The pod has to be where something else is, such as its volume."""
    EXCLUDES = auto()
    """The node keeps the pod off, whatever its load."""
    OCCUPIED = auto()
    """What the pod needs is taken, or other pods are in its way."""


class Stage(Struct, frozen=True, eq=False):
    """One kind of test that a filter makes. Stages are constants, and are compared by identity."""

    kind: str
    """The `kind` of a cause that ends at this stage. Users' programs read it, so it is never changed."""
    title: str
    """A noun phrase, as in "3 nodes after host ports"."""
    role: StageRole
    rank: int = 0
    """Its place among the stages of its role."""
    field: tuple[str, ...] = ("spec",)
    """The path in a pod of what it tests, for `lint` to point at."""


class Check(Struct, frozen=True):
    """What it means for a node to fail one of a filter's tests."""

    stage: Stage
    message: str
    """For the counts of "0/N nodes are available", in kube-scheduler's words."""
    detail: Callable[[int], str]
    """Given a failing node's row, the labels or numbers behind its failure."""
    resolvable: bool | Mask = False
    """Whether evicting the node's own pods could help: Unschedulable, as against UnschedulableAndUnresolvable."""
    subject: str = ""
    """Tells apart several checks of one stage: a resource, or the topology key of a spread constraint."""
    even_when_empty: bool | Mask = False
    """For a stage whose role is OCCUPIED, the nodes that fail for what they are, and not for the pods on them."""
    own_title: str = ""
    node_message: Callable[[int], str] | None = None
    """Given a failing node's row, its message, if kube-scheduler's words differ from node to node."""

    def message_at(self, row: int) -> str:
        return self.node_message(row) if self.node_message else self.message

    @property
    def title(self) -> str:
        return self.own_title or self.stage.title


class RejectionCode(Enum):
    INVALID = auto()
    """The pod asks for something that cannot be met, and no other code applies."""
    NOT_CREATED = auto()
    """The API server would refuse the pod, so no scheduler would see it."""
    GATED = auto()
    UNSUPPORTED = auto()
    """It has a hard constraint that the engine cannot evaluate."""
    UNREADABLE_KIND = auto()
    """A plugin needs objects that the scheduler may not list."""
    BAD_ANNOTATION = auto()
    CONFLICTING_NODE_NAMES = auto()
    CLAIM_MISSING = auto()
    CLAIM_UNBOUND = auto()
    """A claim that does not wait for its pod has no volume yet."""
    CLAIM_UNUSABLE = auto()
    FILTER_ERROR = auto()
    """A filter could not judge a node, which ends the attempt."""
    DEVICE_CLAIM_MISSING = auto()
    DEVICE_CLAIM_UNUSABLE = auto()
    DEVICE_CLASS_MISSING = auto()


class PreFilterRejection(Struct, frozen=True):
    """A reason why no node will do, found without looking at any."""

    code: RejectionCode
    message: str
    detail: str = ""
    subject: str = ""
    """The name of the claim, for the codes that are about one."""
    plugin: str = ""
    """The registry fills this in."""
