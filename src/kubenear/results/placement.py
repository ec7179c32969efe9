"""What `plan` and `explain` return. Field names are the keys of the JSON output."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic
from kubenear.model.release import DEFAULT_RELEASE

Progress = Callable[[str, int, int], None]
"""Called now and then during long work with a description, the amount done and the total (0 if unknown)."""

GIVES_UP_NOTHING = "nothing"
"""The `gives_up` of a fix or an alternative that has no cost."""


class Preemption(Struct, frozen=True, omit_defaults=True):
    """The pod fits on `node` once the victims, each `NAMESPACE/NAME`, are gone."""

    node: str
    victims: tuple[str, ...]
    broken_groups: tuple[str, ...] = ()
    """The groups that lose a member, each `NAMESPACE/NAME`. The JSON has the key only if there are any."""


class DeviceUse(Struct, frozen=True):
    """One device that a pod gets."""

    claim: str
    """The pod's own name for the claim, or the extended resource that it asks for."""
    request: str
    driver: str
    pool: str
    device: str


class Placement(Struct, frozen=True, gc=False):
    """Where one pending pod goes, or why it goes nowhere."""

    pod: str
    node: str | None
    distance: float | None
    message: str | None
    preemption: Preemption | None = None
    devices: tuple[DeviceUse, ...] = ()


class GroupPlacement(Struct, frozen=True):
    """What became of one group that has pending members."""

    group: str
    placed: bool
    diameter: float | None
    domains: tuple[str, ...]
    optimal: bool
    """Whether the diameter and the number of domains are proven to be the least."""
    size: int | None
    level: str | None
    diameter_at_least: float | None
    domains_at_least: int | None
    """Proven lower bounds. The second is for this diameter."""
    message: str | None
    pods: tuple[str, ...]
    """The members that were pending."""
    ring_crossings: dict[str, int] = {}
    """By level key, how many hops of the ring of ranks leave a domain. The hop from the last to the first counts."""


class LeftOut(Struct, frozen=True):
    """An object that may make pods, none of which is in the plan."""

    object: str
    reason: str


class StartProblem(Struct, frozen=True):
    """A pod that has or gets a node, and would not start there."""

    pod: str
    node: str
    kind: str
    summary: str
    fix: str
    certain: bool
    """False if it depends on something that the input does not show."""


class AwaitedNode(Struct, frozen=True):
    """A pod that fits no present node, but would fit one that an autoscaler can add."""

    pod: str
    source: str
    summary: str
    facts: tuple[str, ...] = ()


class Plan(Struct, frozen=True, kw_only=True):
    matrix_version: str | None
    pods: tuple[Placement, ...]
    """The pods that were pending, in the order in which they were placed."""
    groups: tuple[GroupPlacement, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    not_created: tuple[str, ...] = ()
    """Those of `pods` that the API server would refuse."""
    unknown: tuple[str, ...] = ()
    """Those of `pods` that have no node because the input lacks something. They may well fit."""
    will_not_start: tuple[StartProblem, ...] = ()
    awaiting_nodes: tuple[AwaitedNode, ...] = ()
    node_count: int
    alike_failures: tuple[tuple[str, ...], ...] = ()
    """The pods that fit nowhere, in sets that fail the same checks, on however many nodes. It is not in the JSON."""
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every pending pod has a node, and none is known not to start there."""
        placed = all(placement.node is not None for placement in self.pods)
        return placed and not any(each.certain for each in self.will_not_start)


class Reason(Struct, frozen=True, gc=False):
    plugin: str
    message: str
    """kube-scheduler's words."""
    detail: str
    """The numbers or labels behind them."""


class NodeVerdict(Struct, frozen=True):
    name: str
    feasible: bool
    distance: float | None
    scores: dict[str, int]
    """Weighted, by plugin. Empty unless the node is feasible and among the nearest."""
    reasons: tuple[Reason, ...]


class FunnelStep(Struct, frozen=True):
    after: str
    nodes: int
    """How many nodes are left."""


class ScoreLabel(Struct, frozen=True):
    """What people are shown in place of the name of a plugin that scores."""

    plugin: str
    title: str
    """What the score is about, such as "free resources"."""
    heading: str
    """Its column in a table, such as "FIT"."""


class PluginLegend(Struct, frozen=True):
    """All that the text and the HTML know about plugins. One that is not listed is shown under its own name."""

    filters: tuple[str, ...] = ()
    """In the order in which they run by default."""
    scores: tuple[ScoreLabel, ...] = ()
    """Every plugin that can score, whether or not it did, so that each has the same colour on every page."""


class Cause(Struct, frozen=True):
    """Why a pod is Pending."""

    kind: str
    summary: str
    facts: tuple[str, ...] = ()


class Fix(Struct, frozen=True):
    """A change to one object, tried on the engine."""

    summary: str
    object: str
    """`Kind/NAMESPACE/NAME` or `Kind/NAME`."""
    patch: tuple[dict[str, Any], ...]
    """RFC 6902."""
    node: str
    """Where the pod then goes. It is empty if the fix is to do without the pod."""
    gives_up: str
    last_resort: bool
    """It drops a rule or a need altogether."""
    rank: int = 0
    """Its place among the fixes and the alternatives together. The lowest is the one to try first."""
    replicas: int | None = None
    """How many pods the workload then wants. This and the next two are None if only the one pod was tried."""
    running_before: int | None = None
    """How many of them get a node without the fix."""
    running: int | None = None
    """How many have a node once `then` is done, and the rollout has gone as far as it can."""
    breaks_budgets: tuple[str, ...] = ()
    """The disruption budgets that it breaks, for a while or for good, each `NAMESPACE/NAME`."""
    delete_pods: tuple[str, ...] = ()
    """The pods that have to be deleted after the patch, since their controller would not replace them."""
    then: tuple[str, ...] = ()
    """What else has to be done, in words. It includes that."""


class Alternative(Struct, frozen=True):
    """Something else that was tried and works, but is no patch to one object. Its fields are as in `Fix`."""

    summary: str
    node: str
    gives_up: str
    rank: int = 0
    replicas: int | None = None
    running_before: int | None = None
    running: int | None = None
    breaks_budgets: tuple[str, ...] = ()
    delete_pods: tuple[str, ...] = ()
    then: tuple[str, ...] = ()


class Explanation(Struct, frozen=True, kw_only=True):
    pod: str
    node: str | None
    best: tuple[str, ...]
    """All the nodes that tie for first place. `node` is the first of them by name."""
    distance: float | None
    message: str | None
    preemption: Preemption | None = None
    matrix_version: str | None
    current_node: str | None
    """Where the pod is now, if it already has a node."""
    devices: tuple[DeviceUse, ...] = ()
    group: GroupPlacement | None = None
    cause: Cause | None = None
    asked_node: str | None = None
    why: str | None = None
    """What decided for the node, or against the one that was asked about."""
    closest: tuple[str, ...] = ()
    """The nodes with the least in the way."""
    other_pools: tuple[str, ...] = ()
    """The nodes that are not meant for this pod at all."""
    fixes: tuple[Fix, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    will_not_help: tuple[str, ...] = ()
    not_offered: tuple[str, ...] = ()
    """Changes that would get this one pod a node but are not safe, each with the reason."""
    funnel: tuple[FunnelStep, ...]
    notes: tuple[str, ...]
    nodes: tuple[NodeVerdict, ...]
    legend: PluginLegend = PluginLegend()
    """It is not in the JSON."""
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the pod fits."""
        return self.node is not None


class Illustrated(Struct, frozen=True):
    """An explanation, and what it takes to draw it."""

    explanation: Explanation
    levels: tuple[str, ...]
    places: tuple[tuple[str, ...], ...]
    """For each of its nodes, the domain at each level. Empty text stands for none."""

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.explanation.warnings

    @property
    def ok(self) -> bool:
        return self.explanation.ok


class PodsWithCause(Struct, frozen=True):
    """The pending pods that have one cause."""

    cause: Cause
    pods: tuple[str, ...]


class Backlog(Struct, frozen=True, kw_only=True):
    causes: tuple[PodsWithCause, ...]
    fitting: tuple[str, ...]
    """The pending pods that nothing holds back."""
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.causes


class DomainRoom(Struct, frozen=True):
    level: str
    domain: str
    pods: int | None
    """None for no limit, as on a node with no status."""


class GroupRoom(Struct, frozen=True):
    """The largest group that fits within a diameter."""

    diameter: float | None
    pods: int | None
    domains: tuple[str, ...]
    proven: bool
    """False if a larger one may fit, which the search gave up on."""


class Room(Struct, frozen=True, kw_only=True):
    """How many pods like one fit."""

    pod: str
    level: str
    max_distance: float | None
    matrix_version: str | None
    pods: int | None
    """In the whole cluster."""
    message: str | None
    """Why there is no room at all."""
    domains: tuple[DomainRoom, ...]
    groups: tuple[GroupRoom, ...]
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return self.pods != 0
