"""The pods of other workloads that wait for the same room or quota, and may take what a fix frees."""

from collections.abc import Container

from kubenear.advice.causes.pending import unserved
from kubenear.advice.context import AdviceContext
from kubenear.engine.state.peers import group_key_of
from kubenear.manifests.controllers.base import Workload
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod

_MOST_RIVALS = 200


def rivals_of(context: AdviceContext, workload: Workload, own_keys: Container[str]) -> list[Pod]:
    """The Pending pods, and those that a quota of the workload's namespace refuses, the highest priority first.

    A workload that is only in a file has none: it is judged alone, as its pods are. Groups take too long to place.
    """
    sources, placed = context.sources, context.cluster.pods.by_key
    entry = sources.entries.get(workload.identity)
    if not (sources.has_cluster or (entry and entry.was_served)):
        return []
    found = []
    for pod in context.pods:
        if not pod.pending or pod.key in own_keys or pod.key in placed or group_key_of(pod):
            continue
        if refusal := pod.spec.refusal:
            competes = refusal.is_shortage and pod.namespace == workload.namespace
        else:
            competes = Identity(POD, pod.namespace, pod.name) in sources.entries and not unserved(context, pod)
        if competes:
            found.append(pod)
    return sorted(found, key=lambda pod: -pod.priority)[:_MOST_RIVALS]
