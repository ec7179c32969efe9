"""What a plugin runs at an extension point: a filter or a scorer, for one kind of pod.

An extension is built from the cluster and a key alone. The key holds all that it needs to know of a pod, so pods
with equal keys share one extension, with its arrays, however else they differ. It lasts until a node, a namespace
or the matrix changes. Anything else that it reads, other than the placed pods, has to be in its key. It has to read
nodes' labels through the NodeTable's columns and masks, since a change to a label that none has read ends no epoch.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from kubenear.engine.arrays import Floats, Ints, Mask, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.group_constraints import Capacity, GroupConstraint, Shared
from kubenear.engine.framework.view import EVERY_NODE, View, one_node
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import IncrementalState, PodChange
from kubenear.model.labels import Selector
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

Key = tuple[Hashable, ...] | None
RoomHint = Callable[[Mapping[str, int]], bool]
"""It is given how much of each resource the node has free."""

NODE_RULES = "node_selector", "node_affinity", "tolerations", "needed_features"
"""The fields of a PodSpec that pick nodes whatever runs on them. Many workloads have the same."""


class Extension(IncrementalState):
    static: ClassVar[bool] = False
    """True if placed pods make no difference to it."""
    by_node_rules: ClassVar[bool] = False
    """True if it is static, and its key reads nothing but the profile and the NODE_RULES."""
    needs_volumes: ClassVar[bool] = False
    """True if it has no key for a pod whose `volumes` are None."""
    rejection: PreFilterRejection | None = None
    """Set by the constructor if no node will do. It may not rest on the pod's labels, or on placed pods."""
    name: str
    """Its plugin's. The registry sets it, and `identity`, once the extension is built."""
    identity: tuple[object, ...]
    """Equal for extensions of one class and key, in whichever epoch they were built."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.pods.journal)
        self.cluster = cluster
        self.nodes = cluster.nodes

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        """The constructor's arguments after the cluster, or None if the plugin has nothing to say about this pod."""
        raise NotImplementedError

    def rebuild(self) -> None:
        pass


class Filter(Extension):
    """A filter must define `key`, `tests` and `checks`. Every other default is safe, and overriding it adds speed."""

    reports_all: ClassVar[bool] = False
    """Whether a node reports each check that it fails, or only the first."""
    local: ClassVar[bool] = False
    """True if a pod's arrival or departure bears on its own node alone."""
    helped_by_arrivals = False
    """True if a pod's arrival can make a node pass. Such a filter has to define `monotone_tests` too."""
    also_requeue_on: ClassVar[ClusterEvent] = ClusterEvent.NONE
    """The events, beyond its plugin's, that can help a pod that this filter rejected."""
    has_errors = False
    """True if `error_among` can find one."""
    passed: Mask | None = None
    """The nodes that pass every test, as of the last `sync`. None means all."""

    def tests(self, view: View) -> list[Values]:
        """For each test, whether each node of the view passes it."""
        raise NotImplementedError

    def checks(self) -> list[Check]:
        """One for each of `tests`, in the same order."""
        raise NotImplementedError

    def error_among(self, reached: Mask) -> PreFilterRejection | None:
        """The error, as against a failed test, that the filter meets on one of these nodes."""
        return None

    def monotone_tests(self, view: View) -> list[Values]:
        """The tests that no arrival can turn from failing to passing."""
        return self.tests(view)

    def could_pass(self) -> Mask | None:
        """The nodes that departures might make pass. None means all."""
        return None

    def concerns(self, pod: Pod) -> bool:
        """False only if this other pod, wherever it is, makes no difference to any node.

        A local filter may say False also for a pod that can only be in the way on its own node.
        It may be asked after the epoch has ended, so it may not read rows.
        """
        return True

    def room_hint(self) -> RoomHint | None:
        """A quick test of one node, which is False only if the node fails this filter. It outlasts the epoch."""
        return None

    def replica_limits(self) -> dict[str, Ints] | None:
        """For each thing that replicas of the pod use up, how many more of them each node can take.

        It is empty if one replica makes no difference to the next, and None if they have to be placed to be counted.
        """
        return {} if self.static else None

    def selectors(self) -> Iterable[Selector]:
        """Those by which it picks other pods. A group's members that differ in a label read here are told apart."""
        return ()

    def capacities(self, shared: Shared, view: View) -> Iterable[Capacity]:
        """What the pod uses up that other members of its group may need."""
        return ()

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterable[GroupConstraint]:
        """How the pod's place depends on those of other members of its group, given one member of each role."""
        return ()

    def rebuild(self) -> None:
        self.retest()

    def retest(self) -> None:
        """Bring `passed` up to date with the filter's own state."""
        passed = None
        if self.rejection is None:
            for test in self.tests(EVERY_NODE):
                passed = test if passed is None else passed & test
        self.passed = passed


class DistanceFilter(Filter):
    """A filter that also measures how far each node is from what the pod wants to be near."""

    measures: bool
    """Whether the pod wants to be near anything. Only then do the nearest feasible nodes alone compete on score."""

    def distance(self, row: int) -> float | None:
        """None if it is unknown."""
        raise NotImplementedError

    def distances(self) -> Floats:
        """Every node's, with infinity for unknown."""
        raise NotImplementedError

    def nearest(self, rows: Rows) -> Rows:
        raise NotImplementedError


class Scorer(Extension):
    uniform = False
    """True if, as of the last `sync`, it gives all nodes one score, whichever compete."""

    def shortfalls(self, competing: Mask, weight: int) -> tuple[Rows, Values] | None:
        """If it is quicker to say than `score`: the competing nodes that may score under 100, and the weighted loss."""
        return None

    def score(self, rows: Rows) -> Ints | int:
        """From 0 to 100, for each of the competing nodes or for all alike. Nobody alters either array afterwards."""
        raise NotImplementedError


class NodeScorer(Scorer):
    """A score that depends on nothing but the node's own totals, and so is not normalised."""

    used_before = False

    def formula(self, view: View) -> Values:
        raise NotImplementedError

    def rebuild(self) -> None:
        self.scores: Values = self.formula(EVERY_NODE).astype(np.int16)
        """int16, (nodes,), which is several times quicker to add up than int64."""

    def follow(self, changes: list[PodChange]) -> None:
        for _, row, _ in changes:
            if row is not None:
                self.scores[row] = self.formula(one_node(row))

    def score(self, rows: Rows) -> Ints:
        scores: Ints = self.scores.take(rows).astype(np.int64)
        return scores
