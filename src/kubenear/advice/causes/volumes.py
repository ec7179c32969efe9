"""Clauses about a pod's claims and their volumes."""

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.causes.inter_pod import rollout_facts
from kubenear.advice.words import either, names, where
from kubenear.engine.plugins.volume_binding.filtering import VolumeBindingFilter
from kubenear.engine.plugins.volume_restrictions import VolumeRestrictionsFilter
from kubenear.engine.plugins.volume_zone import VolumeZoneFilter
from kubenear.model.storage import Claim


def binding(context: CauseContext) -> Clause:
    """Name the volume whose node affinity rules out the failed nodes, or say where the pod's claims can be bound."""
    volume_binding = context.failures.filter(VolumeBindingFilter)
    row = context.failures.row(context.failed[0])
    return _pinned_by(context, volume_binding.unreachable_claim(context.failure.check, row))


def zones(context: CauseContext) -> Clause:
    """Name the volume whose zone or region label rules out the failed nodes, and where it can be reached from."""
    row = context.failures.row(context.failed[0])
    return _pinned_by(context, context.failures.filter(VolumeZoneFilter).unreachable_claim(context.pod, row))


def single_pod_claims(context: CauseContext) -> Clause:
    """Name the pod's ReadWriteOncePod claims that are in use, and the pods that use them."""
    restrictions = context.failures.filter(VolumeRestrictionsFilter)
    users = [each for each in context.advice.cluster.pods.by_key.values() if restrictions.is_user(each)]
    claims = either(list(restrictions.in_use))
    return Clause(f"claim {claims} is ReadWriteOncePod, and is used by {names(users)}", rollout_facts(context, users))


def _pinned_by(context: CauseContext, claim: Claim | None) -> Clause:
    """`claim` is the bound one whose volume the failed nodes cannot reach, if that is why they fail."""
    cluster, detail = context.advice.cluster, context.detail()
    if claim is None:
        leaves = where(cluster, context.left, context.failed) if context.left else "no node"
        return Clause(f"its claims leave {leaves}", [detail])
    volume = f"volume {claim.volume} (claim {claim.name})"
    if context.left:
        return Clause(f"{volume} pins it to {where(cluster, context.left, context.failed)}")
    if reaching := context.failures.passing(context.failure):
        return Clause(f"{volume} can be reached only from {where(cluster, reaching, context.failed)}", [detail])
    return Clause(f"{volume} can be reached from no node", [detail])
