"""A pod's spread constraints, or the default ones, and the pods that each counts in its domains."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Ints, Mask
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.affinity import NodeTerm, Spread
from kubenear.model.labels import HOSTNAME, NO_LABELS, ZONE, Labels, Operator, Selector
from kubenear.model.node import Toleration
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile
from kubenear.topology.arrays import read_only

FEW_DOMAINS = 8
"""For up to this many domains, plain Python is quicker than NumPy."""


class SpreadArguments(Struct, frozen=True):
    """The constraints of a pod that has none of its own."""

    defaults: tuple[Spread, ...]
    are_system_defaults: bool


_SYSTEM_DEFAULTS = SpreadArguments((Spread(HOSTNAME, 3, hard=False), Spread(ZONE, 5, hard=False)), True)


def _read_arguments(args: ArgumentReader) -> SpreadArguments:
    constraints = args.spread_constraints("defaultConstraints")
    listed = args.choice("defaultingType", ("System", "List"), "System") == "List"
    if constraints and not listed:
        args.error("must be List when there are defaultConstraints", "defaultingType")
    if any(each.selector for each in constraints):
        args.error("must have no labelSelector; it comes from each pod's Services and controller", "defaultConstraints")
    return SpreadArguments(constraints, False) if listed else _SYSTEM_DEFAULTS


ARGUMENTS = Arguments("defaultConstraints defaultingType", _read_arguments, _SYSTEM_DEFAULTS)


class Scope(Struct, frozen=True):
    """What decides the pods and the nodes that count."""

    namespace: str
    node_selector: Labels
    node_terms: tuple[NodeTerm, ...] | None
    tolerations: tuple[Toleration, ...]


def constraints_of(pod: Pod, cluster: Cluster, profile: Profile, hard: bool) -> tuple[Spread, ...]:
    if pod.spec.spread:
        own = [each for each in pod.spec.spread if each.hard == hard]
        return tuple([_narrowed(each, pod.labels) if each.match_label_keys else each for each in own])
    if not (pod.owner or cluster.spread_selectors):
        return ()
    wanted = [each for each in profile.arguments(ARGUMENTS).defaults if each.hard == hard]
    selector = cluster.default_spread_selector(pod) if wanted else None
    return tuple([replace(each, selector=selector) for each in wanted]) if selector else ()


def _narrowed(constraint: Spread, labels: Labels) -> Spread:
    selector = constraint.selector and constraint.selector.narrowed(constraint.match_label_keys, labels, Operator.IN)
    return replace(constraint, selector=selector)


def scope_of(pod: Pod, constraints: tuple[Spread, ...]) -> Scope:
    affinity = any(each.honor_node_affinity for each in constraints)
    return Scope(
        pod.namespace,
        pod.spec.node_selector if affinity else NO_LABELS,
        pod.spec.node_affinity.required if affinity else None,
        pod.spec.tolerations if any(each.honor_taints for each in constraints) else (),
    )


def is_selected(pod: Pod, namespace: str, selector: Selector | None) -> bool:
    return pod.namespace == namespace and selector is not None and selector.matches(pod.labels)


class DomainCounts:
    """The matching pods in each domain of one constraint, counted on the nodes that are eligible."""

    def __init__(self, cluster: Cluster, scope: Scope, constraint: Spread, eligible: Mask) -> None:
        self._cluster, self._namespace, self.constraint = cluster, scope.namespace, constraint
        # An empty selector counts nothing here, though it matches everything elsewhere.
        self._selector = constraint.selector if constraint.selector and constraint.selector.requirements else None
        if constraint.honor_node_affinity and (scope.node_selector or scope.node_terms is not None):
            eligible = eligible & cluster.nodes.admitting(scope.node_selector, scope.node_terms)
        if constraint.honor_taints:
            eligible = eligible & (cluster.nodes.untolerated(scope.tolerations, hard=True) == 0)
        self.eligible = eligible
        self.column = cluster.nodes.label(constraint.topology_key)
        self.codes, self.size = self.column.codes, len(self.column.values)
        self._masks: dict[bytes, Mask] = {}
        self._last_labels: Labels | None = None
        self._selects_last = False

    def rebuild(self) -> int:
        """Count from nothing. Returns the work that it took."""
        self.counts: Ints = np.zeros(self.size + 1, dtype=np.int64)
        """int64, (domains + 1,)."""
        rows, work = self._cluster.nodes.rows, 0
        label_sets = self._cluster.pods.by_labels.selected(self._selector) if self._selector else ()
        self._cells = self.counts.data
        """Indexing an array's buffer is several times quicker than indexing the array."""
        counts, codes, eligible = self._cells, self.codes.data, self.eligible.data
        for (namespace, _, terminating), by_node in label_sets:
            if namespace == self._namespace and not terminating:
                work += len(by_node)
                for name, count in by_node.items():
                    row = rows.get(name)
                    if row is not None and eligible[row]:
                        counts[codes[row]] += count
        return work

    def selects(self, pod: Pod) -> bool:
        return is_selected(pod, self._namespace, self._selector)

    def holding_at_most(self, limit: int) -> Mask:
        """The nodes whose domain's count is within a limit. Among a few domains the same answers keep coming back."""
        if self.size > FEW_DOMAINS:
            return (self.counts <= limit)[self.codes]
        within = bytes([count <= limit for count in self._cells.tolist()])
        if within not in self._masks:
            if len(self._masks) > 2 * FEW_DOMAINS:
                self._masks.clear()
            self._masks[within] = read_only(np.frombuffer(within, dtype=np.bool_).take(self.codes))
        return self._masks[within]

    def follow(self, changes: list[PodChange]) -> bool:
        """True if any count has changed."""
        changed = False
        for pod, row, sign in changes:
            if row is None or pod.terminating or pod.namespace != self._namespace or not self.eligible.item(row):
                continue
            if pod.labels is not self._last_labels:  # Replicas arrive in runs, and share their labels.
                self._last_labels, self._selects_last = pod.labels, self.selects(pod)
            if self._selects_last:
                self._cells[self.codes.item(row)] += sign
                changed = True
        return changed


def having_all_keys(cluster: Cluster, constraints: tuple[Spread, ...]) -> Mask:
    mask = cluster.nodes.constant(True)
    for constraint in constraints:
        mask &= cluster.nodes.label(constraint.topology_key).codes != ABSENT
    return mask
