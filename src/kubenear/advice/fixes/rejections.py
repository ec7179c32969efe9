"""Fixes for what stops a pod on every node alike: a PreFilter rejection, a scoring error or an unknown scheduler."""

from kubenear.advice.context import OWN_SCHEDULER
from kubenear.advice.fixes import network
from kubenear.advice.fixes.context import EditOptions
from kubenear.advice.fixes.devices import corrected_references
from kubenear.advice.fixes.edits import Cost, Edit, removing, setting
from kubenear.advice.fixes.node_selection import NODE_AFFINITY_PATH, WITHOUT_REQUIRED_AFFINITY
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.volumes import respelt_claims, without_volumes
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.manifests.readers.known_fields import PREFERRED
from kubenear.model.diagnostic import closest
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.pod import DEFAULT_SCHEDULER

_ABOUT_CLAIMS = RejectionCode.CLAIM_MISSING, RejectionCode.CLAIM_UNBOUND, RejectionCode.CLAIM_UNUSABLE


def rejected(target: PatchTarget, rejection: PreFilterRejection) -> EditOptions:
    """Propose edits that may lift a PreFilter rejection."""
    if rejection.code is RejectionCode.GATED:
        gives_up = "whatever set the gate, such as a quota, is bypassed"
        yield [Edit("remove the scheduling gates", gives_up, Cost.SOFTEN, removing(("spec", "schedulingGates")))]
    elif rejection.code is RejectionCode.BAD_ANNOTATION:
        yield from network.invalid_annotations(target)
    elif rejection.code is RejectionCode.CONFLICTING_NODE_NAMES:
        yield [WITHOUT_REQUIRED_AFFINITY]
    elif rejection.code in _ABOUT_CLAIMS:
        yield respelt_claims(target)
        yield without_volumes(target)
    elif rejection.code is RejectionCode.DEVICE_CLAIM_MISSING:
        yield corrected_references(target)


def unscorable(target: PatchTarget) -> EditOptions:
    """Propose to drop the preferred node affinity terms that cannot be parsed, and so make scoring fail."""
    items, edits = target.items(*NODE_AFFINITY_PATH, PREFERRED), []
    for item, (_, term) in zip(items, target.before.spec.node_affinity.preferred, strict=True):
        if term.fault:
            summary = f"drop the preferred term in which {term.fault}"
            edits.append(Edit(summary, "that preference", Cost.DROP, removing(item.path)))
    yield edits


def scheduler(target: PatchTarget) -> EditOptions:
    """Propose a schedulerName that is served: one close to the pod's own, or else the default scheduler."""
    name, served = target.pod.spec.scheduler_name, set(target.advice.schedulers)
    if not target.pod.uid:
        # The pod has not been created yet, so kubenear may still be installed before it is.
        served.add(OWN_SCHEDULER)
    meant = closest(name, sorted(served))
    if meant:
        gives_up = ""
    elif target.pod.network != NO_ANNOTATIONS:
        gives_up = "its topology annotations then need the extender"
    else:
        gives_up = f"whatever {name} would have done for it"
    new = meant or DEFAULT_SCHEDULER
    yield [Edit(f"set schedulerName: {new}", gives_up, Cost.CORRECT, setting(("spec", "schedulerName"), new))]
