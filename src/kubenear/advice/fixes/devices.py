"""Fixes for a pod that names a ResourceClaim or a template wrongly."""

from kubenear.advice.fixes.edits import Cost, Edit, moving, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.model.diagnostic import closest

_CLAIM, _TEMPLATE = "resourceClaimName", "resourceClaimTemplateName"


def corrected_references(target: PatchTarget) -> list[Edit]:
    """Return an edit for each missing claim or template that exists as the other kind, or under a like name."""
    devices, namespace = target.advice.cluster.devices, target.pod.namespace
    known = {
        _CLAIM: sorted(each.name for each in devices.claims.values() if each.namespace == namespace and not each.owner),
        _TEMPLATE: sorted(name for home, name in devices.templates if home == namespace),
    }
    edits = []
    for item in target.items("spec", "resourceClaims"):
        for field, other in ((_CLAIM, _TEMPLATE), (_TEMPLATE, _CLAIM)):
            path = *item.path, field
            name = target.at(*path)
            if not name or name in known[field]:
                continue
            if name in known[other]:
                edits.append(Edit(f"name {name} with {other}", "", Cost.CORRECT, moving(path, (*item.path, other))))
            elif meant := closest(name, known[field]):
                gives_up = "only if those are the devices that were meant"
                edits.append(Edit(f"set {field}: {meant}", gives_up, Cost.CORRECT, setting(path, meant)))
    return edits
