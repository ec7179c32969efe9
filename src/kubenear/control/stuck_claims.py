"""Claims that were allocated for pods that then got no node, and that now tie those pods to the wrong nodes."""

from collections.abc import Sequence

from kubenear.engine.plugins.dynamic_resources.filtering import DynamicResourcesFilter
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.devices import is_pod
from kubenear.model.devices import ResourceClaim
from kubenear.model.pod import Pod


def stuck_claims(engine: Engine, pods: Sequence[Pod]) -> list[ResourceClaim]:
    """The claims to deallocate, for pods that one decision has left with no node and no nomination.

    As in kube-scheduler, these are claims that no other pod uses and that rule out a node which the earlier filters
    have passed. A pod gives up one claim in an attempt.
    """
    stuck: dict[str, ResourceClaim] = {}
    for pod in pods:
        if not any(claim.allocation for claim in _possible_claims(engine, pod)):
            continue
        cycle = engine.cycle(pod)
        if cycle.rejection:
            continue
        cycle.sync()
        reached = engine.cluster.nodes.constant(True)
        for each in cycle.filters:
            if isinstance(each, DynamicResourcesFilter):
                in_the_way = [claim for claim, elsewhere in each.unreachable if (reached & elsewhere).any()]
                unused = [claim for claim in in_the_way if _serves_only(claim, pods)]
                stuck.update({claim.key: claim for claim in unused[:1]})
            elif each.passed is not None:
                reached &= each.passed
    return list(stuck.values())


def _possible_claims(engine: Engine, pod: Pod) -> list[ResourceClaim]:
    devices = engine.cluster.devices
    named = (devices.claims.get((pod.namespace, each.claim)) for each in pod.spec.device_claims)
    return [*devices.claims_of(pod), *filter(None, named)]


def _serves_only(claim: ResourceClaim, pods: Sequence[Pod]) -> bool:
    is_served = claim.allocation is not None and claim.allocation.decided_with is None
    return is_served and all(any(is_pod(user, pod) for pod in pods) for user in claim.users)
