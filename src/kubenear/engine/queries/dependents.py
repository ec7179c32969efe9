"""The running pods whose own hard rules can be broken by moving another pod. No scheduler looks after those."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.calls import calls
from kubenear.model.labels import Selector
from kubenear.model.pod import Pod, PodSpec

Failed = frozenset[tuple[str, str, str]]
"""The checks that a pod fails on its own node, each as its plugin, its stage's kind and its subject."""


class _Rules(NamedTuple):
    """What one spec's required affinity and hard spread constraints select, and the node labels that they read."""

    selectors: tuple[Selector, ...]
    topology_keys: tuple[str, ...]


def failed_checks(engine: Engine, pod: Pod) -> Failed:
    """What would keep a placed pod off its own node, if it were scheduled again."""
    cluster = engine.cluster
    row = cluster.nodes.rows[pod.node]
    with cluster.trial():
        cluster.set_pod(pod.key, None, keeps_claims=True)
        cycle = engine.cycle(pod)
        if cycle.rejection:
            # A fault in its annotations or its volumes does not free it of its affinity and spread.
            rules = PodSpec(pod_terms=pod.spec.pod_terms, spread=pod.spec.spread, tolerations=pod.spec.tolerations)
            rules = replace(rules, node_selector=pod.spec.node_selector, node_affinity=pod.spec.node_affinity)
            cycle = engine.cycle(Pod(pod.namespace, pod.name, rules, pod.labels))
        if cycle.rejection:
            return frozenset()
        failed = [each for each in cycle.check_results(pod) if not each.passed[row]]
    return frozenset((each.filter.name, each.check.stage.kind, each.check.subject) for each in failed)


class Dependents:
    """It holds for as long as the same pods are placed, wherever they move."""

    def __init__(self, engine: Engine) -> None:
        self._cluster = engine.cluster
        self._by_rules: dict[_Rules, list[str]] = {}
        self._callers: dict[Hashable, list[str]] = {}
        """The keys of the pods that limit the distance of their calls, by what they call."""
        for key, pod in self._cluster.pods.by_key.items():
            if (pod.spec.pod_terms or pod.spec.spread) and (rules := _rules_of(pod)).selectors:
                self._by_rules.setdefault(rules, []).append(key)
            if pod.network.near and pod.network.near.max_distance is not None:
                self._callers.setdefault((pod.namespace, pod.network.near), []).append(key)

    def of(self, pod: Pod) -> list[Pod]:
        """Those that may depend on where this pod is. Of several that are alike and in one domain, one is given."""
        found: dict[Hashable, Pod] = {}
        for rules, keys in self._by_rules.items():
            if any(selector.matches(pod.labels) for selector in rules.selectors):
                for each in self._others(keys, pod):
                    labels = self._cluster.nodes.labels_of(each.node)
                    found[each.signature, tuple(map(labels.get, rules.topology_keys))] = each
        for keys in self._callers.values():
            callers = self._others(keys[:2], pod)
            if not callers or calls(callers[0], pod, self._cluster):
                found |= {(each.signature, each.node): each for each in self._others(keys, pod)}
        return list({each.key: each for each in found.values()}.values())

    def _others(self, keys: list[str], pod: Pod) -> list[Pod]:
        placed = (self._cluster.pods.by_key.get(key) for key in keys if key != pod.key)
        return [each for each in placed if each and not each.terminating and each.node in self._cluster.nodes.rows]


def _rules_of(pod: Pod) -> _Rules:
    rules = [(each.selector, each.topology_key) for each in pod.spec.pod_terms if each.is_required_affinity]
    rules += [(each.selector, each.topology_key) for each in pod.spec.spread if each.hard]
    return _Rules(tuple(selector for selector, _ in rules if selector), tuple(key for _, key in rules))
