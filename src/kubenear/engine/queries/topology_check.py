"""Whether running pods still keep their topology rules. They are never moved, so labels and matrices can undo that."""

from collections.abc import Hashable, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Values
from kubenear.engine.framework.view import Measure, NodeSubset
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import counted, some
from kubenear.model.network import NETWORK_TOPOLOGY, NO_ANNOTATIONS, Matrix
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.profile import Profile
from kubenear.results.topology import DistanceChange, Finding, TopologyCheck
from kubenear.topology.audit import audit
from kubenear.topology.reach import fault_in, level_of

TOPOLOGY_ONLY = Profile(prefilters=(), filters=(NETWORK_TOPOLOGY,), weights=())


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


def standings(cluster: Cluster) -> dict[str, Compliance]:
    """For each running pod with topology annotations, by its key."""
    engine, rows, found = Engine(cluster, [TOPOLOGY_ONLY]), cluster.nodes.rows, dict[str, Compliance]()
    alike: dict[object, list[Pod]] = {}
    for pod in cluster.pods.by_key.values():
        if pod.network != NO_ANNOTATIONS and pod.node in rows and not pod.terminating:
            alike.setdefault((pod.namespace, pod.network, pod.owner), []).append(pod)
    for pods in alike.values():
        cycle = engine.cycle(replace(pods[0], spec=PodSpec()))
        if cycle.rejection or (rule := cycle.network) is None:
            found |= dict.fromkeys(
                (pod.key for pod in pods), Compliance(None, cycle.rejection.message if cycle.rejection else None)
            )
            continue
        rule.sync()
        for pod in pods:
            tests = zip(rule.checks(), rule.tests(_Without(row := rows[pod.node], pod)), strict=True)
            breach = next((check.detail(row) for check, passed in tests if not passed[0]), None)
            found[pod.key] = Compliance(rule.distance(row), breach)
    return dict(sorted(found.items()))


def check(cluster: Cluster, pods: list[Pod], old: Matrix | None) -> TopologyCheck:
    """`pods` are all of the input's, for the levels that they measure at."""
    network, now, matrix = cluster.network, standings(cluster), cluster.matrix
    sound = [rules for rules in {pod.network for pod in pods} if not fault_in(rules, network, has_peers=True)]
    measured = {
        (level, rules.metric or network.default_metric) for rules in sound if (level := level_of(rules, network))
    }
    findings = [Finding("broken-matrix", "error", matrix.fault, ())] if matrix and matrix.fault else []
    findings += [*audit(network, cluster.nodes.names, measured), *_breaches(cluster, now)]
    result = TopologyCheck(
        matrix_version=network.matrix.version, node_count=len(cluster.nodes), findings=tuple(findings)
    )
    if old is None:
        return result
    with cluster.trial():
        cluster.set_matrix(old)
        before = standings(cluster)
    shifts = (
        DistanceChange(
            key, cluster.pods.by_key[key].node, before[key].distance, each.distance, before[key].breach, each.breach
        )
        for key, each in now.items()
        if (each.distance, each.breach is None) != (before[key].distance, before[key].breach is None)
    )
    changes = sorted(shifts, key=lambda each: (each.new_breach is None, each.old_breach is not None))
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
