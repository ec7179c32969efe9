"""Mends for what stops a pod before any node is looked at."""

from kubenear.advice.fixes import network
from kubenear.advice.fixes.draft import Draft
from kubenear.advice.fixes.edits import Cost, Edit, removing, setting
from kubenear.advice.fixes.mending import Options
from kubenear.advice.fixes.sizes import without_volumes
from kubenear.advice.situation import OWN_SCHEDULER
from kubenear.engine.rule import Refusal
from kubenear.manifests.shapes import PREFERRED, REQUIRED
from kubenear.model.diagnostic import closest
from kubenear.model.network import NETWORK_TOPOLOGY, NO_RULES
from kubenear.model.pod import DEFAULT_SCHEDULER

_AFFINITY = "spec", "affinity", "nodeAffinity"


def refused(draft: Draft, refusal: Refusal) -> Options:
    if refusal.plugin == "SchedulingGates":
        gives_up = "whatever set the gate, such as a quota, is bypassed"
        yield [Edit("remove the scheduling gates", gives_up, Cost.SOFTEN, removing(("spec", "schedulingGates")))]
    elif refusal.plugin == NETWORK_TOPOLOGY:
        yield from network.faults(draft)
    elif refusal.plugin == "NodeAffinity":
        yield [
            Edit(
                "remove the required block of the node affinity",
                "it may then run on any node",
                Cost.DROP,
                removing((*_AFFINITY, REQUIRED)),
            )
        ]
    elif refusal.plugin.startswith("Volume"):
        yield _respelt_claims(draft)
        yield without_volumes(draft)


def unscorable(draft: Draft) -> Options:
    preferences = zip(draft.items(*_AFFINITY, PREFERRED), draft.before.spec.node_affinity.preferred, strict=True)
    yield [
        Edit(f"drop the preferred term in which {term.fault}", "that preference", Cost.DROP, removing(path))
        for (path, _), (_, term) in preferences
        if term.fault
    ]


def scheduler(draft: Draft) -> Options:
    name = draft.pod.spec.scheduler_name
    served = {*draft.situation.schedulers, *([] if draft.pod.uid else [OWN_SCHEDULER])}
    meant = closest(name, sorted(served))
    gives_up = "" if meant else f"whatever {name} would have done for it"
    if not meant and draft.pod.network != NO_RULES:
        gives_up = "its topology annotations then need the extender"
    meant = meant or DEFAULT_SCHEDULER
    yield [Edit(f"set schedulerName: {meant}", gives_up, Cost.SLIP, setting(("spec", "schedulerName"), meant))]


def _respelt_claims(draft: Draft) -> list[Edit]:
    known = sorted(
        name for namespace, name in draft.situation.cluster.storage.claims if namespace == draft.pod.namespace
    )
    edits = []
    for path, _ in draft.items("spec", "volumes"):
        name = draft.at(*(path := (*path, "persistentVolumeClaim", "claimName")))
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
