"""Whether running pods still keep their topology rules. They are never moved, so labels and matrices can undo that."""

from collections.abc import Hashable, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Values
from kubenear.engine.framework.view import Measure, NodeSubset
from kubenear.engine.plugins.network import TOPOLOGY_ONLY
from kubenear.engine.queries.group_findings import group_findings
from kubenear.engine.scheduling.cycle import Cycle
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import counted, some
from kubenear.model.network import NO_ANNOTATIONS, Matrix
from kubenear.model.pod import Pod, PodSpec
from kubenear.results.topology import DistanceChange, Finding, TopologyCheck
from kubenear.topology.audit import audit
from kubenear.topology.faults import fault_in
from kubenear.topology.reach import level_of, metric_of
from kubenear.topology.routing import near_level, near_metric


class Compliance(Struct, frozen=True, gc=False):
    distance: float | None
    breach: str | None


class _Without(NodeSubset):
    """A pod's own node, without it."""

    def __init__(self, row: int, pod: Pod) -> None:
        super().__init__(np.array([row]), ())
        self._pod = pod

    def change(self, measure: Measure, *arguments: Hashable) -> Values:
        return -measure(self._pod, *arguments)


def compliance(cluster: Cluster, with_distances: bool = True) -> dict[str, Compliance]:
    """For each running pod with topology annotations, by its key. Without distances, the cluster is only read."""
    engine, found = Engine(cluster, [TOPOLOGY_ONLY]), {}
    alike: dict[Hashable, list[Pod]] = {}
    for pod in cluster.pods.by_key.values():
        if pod.network != NO_ANNOTATIONS and pod.node in cluster.nodes.rows and not pod.terminating:
            alike.setdefault(pod.signature_with_labels(()), []).append(pod)
    for pods in alike.values():
        cycle = engine.cycle(replace(pods[0], spec=PodSpec()))
        cycle.sync()
        for pod in pods:
            found[pod.key] = Compliance(None, _breach_of(pod, cycle))
        if with_distances and not cycle.rejection:
            for pod in pods:
                found[pod.key] = replace(found[pod.key], distance=_distance_of(pod, cycle, engine))
    return dict(sorted(found.items()))


def _distance_of(pod: Pod, cycle: Cycle, engine: Engine) -> float | None:
    cluster = engine.cluster
    row = cluster.nodes.rows[pod.node]
    if pod.network.near is None:
        return cycle.near.distance(row) if cycle.near else None
    # A mean, unlike a farthest peer, would be changed by counting the pod itself.
    with cluster.trial():
        cluster.set_pod(pod.key, None, keeps_claims=True)
        own = engine.cycle(replace(pod, spec=PodSpec()))
        own.sync()
        return own.near.distance(row) if own.near else None


def _breach_of(pod: Pod, cycle: Cycle) -> str | None:
    if cycle.rejection:
        return cycle.rejection.message
    row = cycle.cluster.nodes.rows[pod.node]
    for each in cycle.filters:
        for check, passed in zip(each.checks(), each.tests(_Without(row, pod)), strict=True):
            if not passed[0]:
                return check.detail(row)
    return None


def check(cluster: Cluster, pods: list[Pod], old: Matrix | None, engine: Engine | None = None) -> TopologyCheck:
    """`pods` are all of the input's. `engine` judges half-placed groups, with the default profile if there is none."""
    network, now, matrix = cluster.network, compliance(cluster), cluster.matrix
    valid = [each for each in {pod.network for pod in pods} if not fault_in(each, network, has_peers=True)]
    measured = {
        (level_of(term, network), metric_of(each.nearness, network)) for each in valid for term in each.nearness.terms
    }
    measured |= {(near_level(each.near, network), near_metric(each.near, network)) for each in valid if each.near}
    findings = [Finding("broken-matrix", "error", matrix.fault, ())] if matrix and matrix.fault else []
    findings += [*audit(network, cluster.nodes.names, measured), *_breaches(cluster, now)]
    findings += group_findings(engine or Engine(cluster), pods)
    result = TopologyCheck(
        matrix_version=network.matrix.version, node_count=len(cluster.nodes), findings=tuple(findings)
    )
    if old is None:
        return result
    with cluster.trial():
        cluster.set_matrix(old)
        before = compliance(cluster)
    changes = []
    for key, new in now.items():
        was = before[key]
        if (new.distance, new.breach is None) != (was.distance, was.breach is None):
            node = cluster.pods.by_key[key].node
            changes.append(DistanceChange(key, node, was.distance, new.distance, was.breach, new.breach))
    changes.sort(key=lambda each: (each.new_breach is None, each.old_breach is not None))
    return replace(result, old_version=old.version, changes=tuple(changes))


def _breaches(cluster: Cluster, now: dict[str, Compliance]) -> Iterator[Finding]:
    by_breach: dict[str, list[str]] = {}
    for key, each in now.items():
        if each.breach is not None:
            by_breach.setdefault(each.breach, []).append(key)
    for breach, keys in by_breach.items():
        who = (
            f"{keys[0]} on {cluster.pods.by_key[keys[0]].node}"
            if len(keys) == 1
            else f"{counted(len(keys), 'pod')} ({some(keys, 2)})"
        )
        yield Finding("broken-rule", "error", f"{who}: {breach}", tuple(keys))
