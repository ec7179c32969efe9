"""Mends for what stops a pod before any node is looked at."""

from kubenear.advice.context import OWN_SCHEDULER
from kubenear.advice.fixes import network
from kubenear.advice.fixes.context import EditOptions
from kubenear.advice.fixes.edits import Cost, Edit, removing, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.fixes.resources import without_volumes
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.model.diagnostic import closest
from kubenear.model.network import NO_ANNOTATIONS
from kubenear.model.pod import DEFAULT_SCHEDULER

_AFFINITY = "spec", "affinity", "nodeAffinity"
_ABOUT_CLAIMS = RejectionCode.CLAIM_MISSING, RejectionCode.CLAIM_UNBOUND, RejectionCode.CLAIM_UNUSABLE


def refused(target: PatchTarget, rejection: PreFilterRejection) -> EditOptions:
    if rejection.code is RejectionCode.GATED:
        gives_up = "whatever set the gate, such as a quota, is bypassed"
        yield [Edit("remove the scheduling gates", gives_up, Cost.SOFTEN, removing(("spec", "schedulingGates")))]
    elif rejection.code is RejectionCode.BAD_ANNOTATION:
        yield from network.faults(target)
    elif rejection.code is RejectionCode.CONFLICTING_NODE_NAMES:
        yield [
            Edit(
                "remove the required block of the node affinity",
                "it may then run on any node",
                Cost.DROP,
                removing((*_AFFINITY, REQUIRED)),
            )
        ]
    elif rejection.code in _ABOUT_CLAIMS:
        yield _respelt_claims(target)
        yield without_volumes(target)


def unscorable(target: PatchTarget) -> EditOptions:
    preferences = zip(target.items(*_AFFINITY, PREFERRED), target.before.spec.node_affinity.preferred, strict=True)
    yield [
        Edit(f"drop the preferred term in which {term.fault}", "that preference", Cost.DROP, removing(path))
        for (path, _), (_, term) in preferences
        if term.fault
    ]


def scheduler(target: PatchTarget) -> EditOptions:
    name = target.pod.spec.scheduler_name
    served = {*target.advice.schedulers, *([] if target.pod.uid else [OWN_SCHEDULER])}
    meant = closest(name, sorted(served))
    gives_up = "" if meant else f"whatever {name} would have done for it"
    if not meant and target.pod.network != NO_ANNOTATIONS:
        gives_up = "its topology annotations then need the extender"
    meant = meant or DEFAULT_SCHEDULER
    yield [Edit(f"set schedulerName: {meant}", gives_up, Cost.SLIP, setting(("spec", "schedulerName"), meant))]


def _respelt_claims(target: PatchTarget) -> list[Edit]:
    known = sorted(
        name for namespace, name in target.advice.cluster.storage.claims if namespace == target.pod.namespace
    )
    edits = []
    for path, _ in target.items("spec", "volumes"):
        name = target.at(*(path := (*path, "persistentVolumeClaim", "claimName")))
        if name and name not in known and (meant := closest(name, known)):
            edits.append(
                Edit(
                    f"mount claim {meant} instead of {name}",
                    "only if that is the data that was meant",
                    Cost.SLIP,
                    setting(path, meant),
                )
            )
    return edits
