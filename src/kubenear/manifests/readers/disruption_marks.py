"""What in a pod says that it should not be evicted merely to improve its placement."""

from kubenear.manifests.readers.field import Field

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DISPOSABLE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
DO_NOT_DISRUPT = ("karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict")
DISRUPTION_MARKS = (SAFE_TO_EVICT, DISPOSABLE_VOLUMES, *DO_NOT_DISRUPT)

_LOCAL_SOURCES = ("emptyDir", "hostPath", "ephemeral")


def why_it_stays(root: Field) -> str:
    """A phrase that follows the pod's name, such as "has local data in emptyDir cache". Empty if it may be moved."""
    annotations, volumes = _inner(root, "metadata", "annotations"), _inner(root, "spec", "volumes")
    marks = annotations if isinstance(annotations, dict) else {}
    if str(marks.get(SAFE_TO_EVICT)).strip().lower() == "false":
        return 'is marked safe-to-evict: "false"'
    for key in DO_NOT_DISRUPT:
        # Karpenter also takes a duration.
        if key in marks and str(marks[key]).strip().lower() != "false":
            return f"is marked {key}"
    disposable = [name.strip() for name in str(marks.get(DISPOSABLE_VOLUMES, "")).split(",")]
    for volume in volumes if isinstance(volumes, list) else ():
        if not isinstance(volume, dict) or volume.get("name") in disposable:
            continue
        for source in _LOCAL_SOURCES:
            if source in volume:
                return f"has local data in {source} volume {volume.get('name')}"
    return ""


def _inner(root: Field, section: str, key: str) -> object:
    """Other readers report a value of the wrong type."""
    outer = root.value.get(section)
    return outer.get(key) if isinstance(outer, dict) else None
