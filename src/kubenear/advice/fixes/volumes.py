"""Fixes for volumes and claims that keep a pod from a node."""

from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, setting
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.model.diagnostic import closest

_SOURCES = (
    "persistentVolumeClaim",
    "ephemeral",
    "awsElasticBlockStore",
    "gcePersistentDisk",
    "azureDisk",
    "cinder",
    "iscsi",
    "rbd",
)
"""The volume sources that can keep a pod from a node."""


def volumes(context: FixContext) -> EditOptions:
    """Propose to replace the pod's volumes with emptyDirs."""
    yield without_volumes(context.target)


def without_volumes(target: PatchTarget) -> list[Edit]:
    """Return an edit to an emptyDir for each volume that can affect scheduling. The search keeps those it needs."""
    return [
        Edit(
            f"replace volume {raw['name']} with an emptyDir",
            "it starts without its data, and keeps none",
            Cost.DROP + 50,
            setting(path, {"name": raw["name"], "emptyDir": {}}),
        )
        for path, raw in target.items("spec", "volumes")
        if "name" in raw and any(raw.get(each) is not None for each in _SOURCES)
    ]


def respelt_claims(target: PatchTarget) -> list[Edit]:
    """Return an edit for each missing claim whose name is close to that of a claim in the pod's namespace."""
    claims = target.advice.cluster.storage.claims
    known = sorted(name for namespace, name in claims if namespace == target.pod.namespace)
    edits = []
    for volume in target.items("spec", "volumes"):
        path = *volume.path, "persistentVolumeClaim", "claimName"
        name = target.at(*path)
        if not name or name in known:
            continue
        if meant := closest(name, known):
            summary, gives_up = f"mount claim {meant} instead of {name}", "only if that is the data that was meant"
            edits.append(Edit(summary, gives_up, Cost.CORRECT, setting(path, meant)))
    return edits
