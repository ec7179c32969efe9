"""A fix for a claim that a Released volume would suit."""

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.starting.checks import why_not_start
from kubenear.engine.plugins.volume_binding.matching import suits
from kubenear.engine.queries.binder import add_claim
from kubenear.model.identity import PERSISTENT_VOLUME, Identity
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim, Volume
from kubenear.results.placement import Fix

_MOST_TRIED = 8


def freeing_fix(context: AdviceContext, pod: Pod) -> Fix | None:
    """To remove the claimRef of a Released volume, if the pod then gets a node.

    A volume that an earlier claim of the same name had is tried first, since its data is most likely the pod's own.
    """
    storage = context.cluster.storage
    for name in pod.claims:
        claim = storage.claims.get((pod.namespace, name))
        if claim is None or claim.bound:
            continue
        released = [each for each in storage.volumes.values() if each.released and _would_suit(each, claim)]
        released.sort(key=lambda each: (_former_claim(each) != f"{claim.namespace}/{name}", each.size_bytes, each.name))
        for volume in released[:_MOST_TRIED]:
            if node := _node_once_freed(context, pod, claim, volume):
                return _fix(volume, node)
    return None


def _freed(volume: Volume) -> Volume:
    return replace(volume, claim=None, available=True, released=False)


def _would_suit(volume: Volume, claim: Claim) -> bool:
    is_of_class = volume.storage_class == (claim.storage_class or "")
    return volume.claim is not None and is_of_class and suits(_freed(volume), claim)


def _former_claim(volume: Volume) -> str:
    return f"{volume.claim.namespace}/{volume.claim.name}" if volume.claim else ""


def _node_once_freed(context: AdviceContext, pod: Pod, claim: Claim, volume: Volume) -> str | None:
    cluster = context.cluster
    with cluster.trial():
        cluster.change(_freed(volume))
        add_claim(cluster, claim)
        node = context.decide(pod).node
        return node if node and not (why_not_start(cluster, pod, node) or hazard_of(context, pod, node, None)) else None


def _fix(volume: Volume, node: str) -> Fix:
    return Fix(
        summary=f"remove the claimRef of volume {volume.name}",
        object=str(Identity(PERSISTENT_VOLUME, "", volume.name)),
        patch=({"op": "remove", "path": "/spec/claimRef"},),
        node=node,
        gives_up=f"the pod gets whatever data {_former_claim(volume)} left on it",
        last_resort=False,
        rank=1,
    )
