"""How many more replicas the API server would create, whether or not they would fit."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from kubenear.advice.context import AdviceContext
from kubenear.model.pod import Pod
from kubenear.results.placement import Cause


class QuotaRoom(NamedTuple):
    replicas: int
    cause: Cause
    """Why one more is refused."""


def quota_room(context: AdviceContext, new_pods: Iterable[Pod], own: list[Pod], most: int) -> QuotaRoom | None:
    """Count the `new_pods` that are created before one is refused. None if more than `most` are. Nothing is changed.

    They take the place of those of `own`, the workload's pods, that have no node.
    """
    cluster, creation = context.cluster, context.sources.creation
    admission = context.sources.admission
    if not (admission.quotas or admission.ranges):
        return None
    with cluster.trial(), creation.quotas.trial():
        for pod in own:
            if pod.key not in cluster.pods.by_key:
                creation.quotas.delete(pod)
        for count, pod in enumerate(islice(new_pods, most + 1)):
            if not admission.has_bounds(pod.namespace):
                break
            claims = [cluster.storage.claims.get((pod.namespace, name)) for name in pod.claims]
            if refusal := creation.create(pod, [each for each in claims if each and not each.uid]).spec.refusal:
                return QuotaRoom(count, Cause(refusal.kind, refusal.summary, (f"to have more, {refusal.fix}",)))
    return None
