"""Nodes that stop answering. They stay in the cluster, tainted, and their pods never finish terminating."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.domains import Domain
from kubenear.advice.whatif.readiness import Readiness
from kubenear.advice.whatif.replacing import Replacer
from kubenear.manifests.controllers.registry import controller_of
from kubenear.manifests.sources import recreated
from kubenear.model.node import UNREACHABLE, Effect
from kubenear.model.pod import Pod
from kubenear.results.whatif import Disruption, PodOutcome

_TAINTS = replace(UNREACHABLE, effect=Effect.NO_SCHEDULE), UNREACHABLE
_MOST_CAUSES = 200
"""How many causes are worked out for all the outages together. Further pods get kube-scheduler's message."""
_OLD = " (terminating)"
"""Added to the name of an evicted pod, so that its replacement can go by the plain one."""


class Outages:
    """Outages of several domains, one at a time. Each starts from the cluster as it is, and leaves it so."""

    def __init__(self, context: AdviceContext, domains: Sequence[Domain]) -> None:
        self._context, self._domains, self._before = context, domains, dict(context.cluster.pods.by_key)
        self._readiness = Readiness(context)

    def simulate(self, index: int) -> Disruption:
        """Say what becomes of each pod in the domain at `index` if all its nodes stop answering."""
        domain, cluster = self._domains[index], self._context.cluster
        names = sorted(node.name for node in domain.nodes)
        pods = [pod for name in names for pod in cluster.pods.by_node.get(name, {}).values() if not pod.terminating]
        pods.sort(key=lambda pod: pod.key)
        replacer = Replacer(self._context, set(names), self._before, max(1, _MOST_CAUSES // len(self._domains)))
        down = tuple(sorted(self._readiness.down_without(pods)))
        with cluster.trial(), self._context.sources.quotas.trial():
            for node in domain.nodes:
                cluster.set_node(node.name, replace(node, taints=tuple(dict.fromkeys((*node.taints, *_TAINTS)))))
            _evict(self._context, replacer, pods)
            groups = replacer.groups()
        return Disruption(domain.name, tuple(names), replacer.ordered(), down, groups)


def _waits_for_termination(context: AdviceContext, pod: Pod) -> bool:
    """Whether its controller makes a replacement only when the pod is gone."""
    workload = context.workload_of(pod)
    controller = controller_of(pod.owner)
    if pod.owner is None and workload:
        controller = workload.controller
    if controller and controller.has_stable_names:
        return True
    return workload is not None and workload.awaits_termination


def _evict(context: AdviceContext, replacer: Replacer, pods: list[Pod]) -> None:
    """Do as the taint eviction controller does to the pods of unreachable nodes, and record each one's outcome."""
    replaced, awaited = list[Pod](), list[Pod]()
    for pod in pods:
        toleration = next((each for each in pod.spec.tolerations if each.tolerates(UNREACHABLE)), None)
        if pod.belongs_to_node:
            replacer.record(pod, PodOutcome.STAYS, detail="it belongs to the node")
        elif toleration and toleration.seconds is None:
            detail = "it tolerates an unreachable node for ever, so it is never evicted"
            replacer.record(pod, PodOutcome.STUCK, detail=detail)
        else:
            # It keeps its devices until it is really deleted.
            for claim in context.cluster.devices.passed_on(pod, pod.name + _OLD):
                context.cluster.change(claim)
            context.cluster.set_pod(pod.key, None)
            context.cluster.set_pod(pod.key + _OLD, replace(pod, name=pod.name + _OLD, terminating=True))
            if _waits_for_termination(context, pod):
                awaited.append(pod)
            else:
                replaced.append(pod)
    replacer.replace(replaced)
    for pod in awaited:
        context.cluster.set_pod(pod.key + _OLD, None)
    for pod in awaited:
        _replace_after_forced_deletion(context, replacer, pod)


def _replace_after_forced_deletion(context: AdviceContext, replacer: Replacer, pod: Pod) -> None:
    """Record that the pod's controller waits for someone to delete it, and what would follow if someone did."""
    new = recreated(pod, pod.name)
    decision = context.engine.decide(new)
    context.engine.simulate(new, decision)
    waits = "its controller waits until it is force-deleted, or its Node is"
    if decision.node or decision.eviction:
        replacer.record(pod, PodOutcome.STUCK, context.cluster.pods.by_key[new.key].node, waits)
        return
    unplaced = replacer.why_unplaced(new, decision)
    if unplaced.outcome is PodOutcome.STRANDED:
        replacer.record(pod, PodOutcome.STRANDED, detail=unplaced.detail)
    else:
        replacer.record(pod, PodOutcome.STUCK, detail=f"{waits}; and then {unplaced.detail}")
