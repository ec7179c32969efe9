"""What a filter and a score have in common, and what each must provide.

A rule is built from the cluster and a key alone. The key holds all that the rule needs to know of a pod,
so pods with equal keys share one rule, with its arrays, however else they differ.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import StrEnum
from typing import ClassVar

from msgspec import Struct

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.group_constraints import Capacity, GroupConstraint, Shared
from kubenear.engine.framework.view import EVERY_NODE, View, one_node
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

Key = tuple[Hashable, ...] | None


class Stage(StrEnum):
    """The kinds of test, under their names in the funnel.

    They are listed as a cause is told: what ties a pod to some nodes, what keeps it off them, and what is in its way.
    """

    NODE_NAMES = "node names"
    ADDED_AFFINITY = "the profile's added affinity"
    NODE_SELECTOR = "the node selector"
    NODE_AFFINITY = "required node affinity"
    VOLUMES = "volumes"
    VOLUME_ZONES = "volume zones"
    POD_AFFINITY = "pod affinity"
    MAX_DISTANCE = "max-distance"
    CORDONS = "cordons"
    TAINTS = "taints"
    SINGLE_POD_CLAIMS = "single-pod claims"
    ANTI_AFFINITY = "pod anti-affinity"
    OTHERS_ANTI_AFFINITY = "other pods' anti-affinity"
    TOPOLOGY_ANTI_AFFINITY = "topology anti-affinity"
    HOST_PORTS = "host ports"
    INLINE_DISKS = "inline disks"
    ATTACH_LIMITS = "attach limits"
    RESOURCES = "resources"
    SPREAD = "spread"


class Check(Struct, frozen=True):
    """What it means for a node to fail one of a filter's tests."""

    stage: Stage
    message: str
    detail: Callable[[int], str]
    """The facts behind the failure, given the node's row."""
    resolvable: bool | Mask = False
    """Whether evicting the node's own pods could help."""
    subject: str = ""
    """The resource, or the topology key of the spread constraint."""

    @property
    def title(self) -> str:
        return f"spread over {self.subject}" if self.stage is Stage.SPREAD else self.stage.value


class PreFilterRejection(Struct, frozen=True):
    """A reason why no node will do."""

    plugin: str
    message: str
    detail: str = ""


class Extension(IncrementalState):
    name: ClassVar[str]
    static: ClassVar[bool] = False
    """True if placed pods make no difference to it."""
    rejection: PreFilterRejection | None = None

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.pods.journal)
        self.cluster, self.nodes = cluster, cluster.nodes

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        """The constructor's arguments after the cluster, or None if the rule has nothing to say."""
        raise NotImplementedError

    def rebuild(self) -> None:
        pass


class Filter(Extension):
    reports_all: ClassVar[bool] = False
    """Whether a node reports each check that it fails, or only the first."""
    local: ClassVar[bool] = False
    """True if a pod's arrival bears on its own node alone."""
    helped_by_arrivals = False
    """True if a pod's arrival can make a node pass."""
    passed: Mask | None = None
    """The nodes that pass every test. None means all."""

    def tests(self, view: View) -> list[Values]:
        """For each test, whether each node of the view passes it."""
        raise NotImplementedError

    def checks(self) -> list[Check]:
        """One for each of `tests`, in the same order."""
        raise NotImplementedError

    def monotone_tests(self, view: View) -> list[Values]:
        """What a node has to pass now if it is to pass once more pods have come."""
        return self.tests(view)

    def capacities(self, shared: Shared, view: View) -> Iterable[Capacity]:
        """What the pod uses up that other members of its group may need."""
        return ()

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterable[GroupConstraint]:
        """How the pod's place depends on those of other members, given one of each role."""
        return ()

    def rebuild(self) -> None:
        self.retest()

    def retest(self) -> None:
        passed = None
        for test in () if self.rejection else self.tests(EVERY_NODE):
            passed = test if passed is None else passed & test
        self.passed = passed


class Scorer(Extension):
    def score(self, rows: Rows) -> Ints | int:
        """From 0 to 100, for each of the competing nodes or for all alike. The caller may not write to it."""
        raise NotImplementedError


class NodeScorer(Scorer):
    """A score that depends on nothing but the node's own totals, and so is not normalised."""

    used_before = False

    def formula(self, view: View) -> Values:
        raise NotImplementedError

    def rebuild(self) -> None:
        self.scores: Ints = self.formula(EVERY_NODE)

    def follow(self, changes: list[PodChange]) -> None:
        for _, row, _ in changes:
            if row is not None:
                self.scores[row] = self.formula(one_node(row))

    def score(self, rows: Rows) -> Ints:
        return self.scores.take(rows)
