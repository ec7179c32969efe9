"""Nodes that stop answering. They stay in the cluster, tainted, and their pods never finish terminating."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.replacing import Replacer
from kubenear.manifests.controllers.registry import controller_of, scaling_owner
from kubenear.manifests.sources import recreated
from kubenear.model.diagnostic import InputError, did_you_mean, level_noun, quoted, some
from kubenear.model.node import UNREACHABLE, Effect, Node
from kubenear.model.pod import Pod
from kubenear.results.whatif import Disruption, PodOutcome

Domain = tuple[str, list[Node]]

_TAINTS = replace(UNREACHABLE, effect=Effect.NO_SCHEDULE), UNREACHABLE
_MOST_CAUSES = 200
"""Of all the outages together. Further kinds of pods that do not fit get kube-scheduler's message, which is quicker."""
_OLD = " (terminating)"
"""Added to the name of an evicted pod, so that its replacement can go by the plain one."""


def _known_key(context: AdviceContext, key: str) -> str:
    """`rack` will do for `node.topology/rack`, if it can mean nothing else."""
    keys = sorted({each for node in context.cluster.nodes.nodes for each in node.labels})
    meant = [key] if key in keys else [each for each in keys if key in (level_noun(each), each.rpartition("/")[2])]
    if len(meant) != 1:
        fix = f"; did you mean {some(meant)}?" if meant else did_you_mean(key, keys)
        raise InputError(f"no node has the label {quoted(key)}{fix}")
    return meant[0]


def each_domain(context: AdviceContext, key: str) -> list[Domain]:
    key = _known_key(context, key)
    level, found = context.cluster.network.domains.level(key), dict[int, list[Node]]()
    for node, domain in zip(context.cluster.nodes.nodes, level.of_node.tolist(), strict=True):
        found.setdefault(domain, []).append(node)
    return [(f"{key}={level.name(domain)}", found[domain]) for domain in range(len(level)) if domain in found]


def named_domain(context: AdviceContext, items: Sequence[str]) -> Domain:
    """The nodes with any of these labels. A value may be qualified, as in `zone-a/rack-07`."""
    nodes: dict[str, Node] = {}
    told = []
    for item in items:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"{quoted(item)} is not KEY=VALUE; for every value of a key in turn, use --each")
        key, every = _known_key(context, key), context.cluster.nodes.nodes
        level = context.cluster.network.domains.level(key)
        meant = set(level.named(value))
        inside = [
            node
            for node, domain in zip(every, level.of_node.tolist(), strict=True)
            if domain in meant or node.labels.get(key) == value
        ]
        if not inside:
            known = sorted(level.by_value)
            raise InputError(
                f"no node has {key}={value}{did_you_mean(value, known) or f'; the values are {some(known, 6)}'}"
            )
        nodes |= {node.name: node for node in inside}
        told.append(f"{key}={value}")
    return ", ".join(told), list(nodes.values())


class Outages:
    """Each starts from the cluster as it is, and leaves it so."""

    def __init__(self, context: AdviceContext, domains: Sequence[Domain]) -> None:
        self._context, self._domains, self._before = context, domains, dict(context.cluster.pods.by_key)
        owned = [pod for pod in self._before.values() if pod.owner and not (pod.terminating or pod.belongs_to_node)]
        examples = {(pod.namespace, pod.owner): pod for pod in owned}
        self._titles = {key: _title(context, pod) for key, pod in examples.items()}
        self._sizes = Counter(self._titles[pod.namespace, pod.owner] for pod in owned)

    def play(self, number: int) -> Disruption:
        (name, nodes), cluster = self._domains[number], self._context.cluster
        names = sorted(node.name for node in nodes)
        there = sorted(item for each in names for item in cluster.pods.by_node.get(each, {}).items())
        pods = [pod for _, pod in there if not pod.terminating]
        replacer = Replacer(self._context, set(names), self._before, max(1, _MOST_CAUSES // len(self._domains)))
        with cluster.trial():
            for node in nodes:
                cluster.set_node(node.name, replace(node, taints=tuple(dict.fromkeys((*node.taints, *_TAINTS)))))
            _fail(self._context, replacer, pods)
        hit = Counter(self._titles.get((pod.namespace, pod.owner)) for pod in pods)
        down = sorted(title for title, count in hit.items() if title and count == self._sizes[title])
        return Disruption(name, tuple(names), replacer.ordered(), tuple(down))


def _title(context: AdviceContext, pod: Pod) -> str:
    assert pod.owner is not None
    if workload_of := context.workload_of(pod):
        return str(workload_of.identity)
    return str(scaling_owner(pod.owner, pod.namespace))


def _waits_for_termination(context: AdviceContext, pod: Pod) -> bool:
    """Whether its controller makes a replacement only when the pod is gone."""
    workload = context.workload_of(pod)
    controller = controller_of(pod.owner)
    if pod.owner is None and workload:
        controller = workload.controller
    return bool((controller and controller.has_stable_names) or (workload and workload.awaits_termination))


def _fail(context: AdviceContext, replacer: Replacer, pods: list[Pod]) -> None:
    replaced, unique = list[Pod](), list[Pod]()
    for pod in pods:
        toleration = next((each for each in pod.spec.tolerations if each.tolerates(UNREACHABLE)), None)
        if pod.belongs_to_node:
            replacer.note(pod, PodOutcome.STAYS, detail="it belongs to the node")
        elif toleration and toleration.seconds is None:
            replacer.note(
                pod, PodOutcome.STUCK, detail="it tolerates an unreachable node for ever, so it is never evicted"
            )
        else:
            context.cluster.set_pod(pod.key, None)
            context.cluster.set_pod(pod.key + _OLD, replace(pod, name=pod.name + _OLD, terminating=True))
            if _waits_for_termination(context, pod):
                unique.append(pod)
            else:
                replaced.append(pod)
    replacer.replace(replaced)
    for pod in unique:
        context.cluster.set_pod(pod.key + _OLD, None)
    for pod in unique:
        _if_forced(context, replacer, pod)


def _if_forced(context: AdviceContext, replacer: Replacer, pod: Pod) -> None:
    """Its controller waits for the old pod to go, which takes a person. This is what would follow."""
    new = recreated(pod, pod.name)
    decision = context.engine.decide(new)
    context.engine.simulate(new, decision)
    waits = "its controller waits until it is force-deleted, or its Node is"
    if decision.node or decision.eviction:
        replacer.note(pod, PodOutcome.STUCK, context.cluster.pods.by_key[new.key].node, waits)
        return
    fate, _, why = replacer.failure(new, decision)
    replacer.note(
        pod,
        fate if fate is PodOutcome.STRANDED else PodOutcome.STUCK,
        None,
        why if fate is PodOutcome.STRANDED else f"{waits}; and then {why}",
    )
