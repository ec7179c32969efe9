"""Making a change to a template in a pod that a controller or a webhook has altered since."""

from typing import Any

from msgspec.structs import replace

from kubenear.model.labels import Labels
from kubenear.model.network import TopologyAnnotations
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.resources import Resources
from kubenear.model.storage import Volumes


def carried_over(pod: Pod, before: Pod, after: Pod) -> Pod | None:
    """Make the change from `before` to `after` in `pod`, which a controller or a webhook may have altered.

    Return None if they have altered a field that the change touches too, and the two cannot be merged.
    """
    spec = _merged_spec(pod.spec, before.spec, after.spec)
    network = _merged_network(pod.network, before.network, after.network)
    if spec is None or network is None:
        return None
    changed_labels = {key: value for key, value in after.labels.items() if before.labels.get(key) != value}
    labels = Labels({**pod.labels, **changed_labels})
    return replace(pod, spec=spec, labels=labels, network=network, node="", nominated_node="")


def _merged_spec(spec: PodSpec, before: PodSpec, after: PodSpec) -> PodSpec | None:
    changes: dict[str, Any] = {}
    for field in PodSpec.__struct_fields__:
        own, old, new = getattr(spec, field), getattr(before, field), getattr(after, field)
        if old == new:
            continue
        if own == old:
            changes[field] = new
        elif field == "tolerations":
            changes[field] = (*own, *(each for each in new if each not in old))
        elif field == "volumes" and own:
            changes[field] = _merged_volumes(own, old or Volumes(), new or Volumes())
        elif field == "pod_terms":
            changes[field] = (*new, *(each for each in own if each not in old))
        elif field == "node_selector" and old.items() <= own.items():
            changes[field] = Labels({**new, **{key: value for key, value in own.items() if key not in old}})
        elif field == "resources" and (resources := _merged_resources(own, old, new)):
            changes[field] = resources
        else:
            return None
    return replace(spec, **changes)


def _merged_network(
    own: TopologyAnnotations, before: TopologyAnnotations, after: TopologyAnnotations
) -> TopologyAnnotations | None:
    if before == after:
        return own
    if own == before:
        return after
    changes = {}
    for field in TopologyAnnotations.__struct_fields__:
        old, new = getattr(before, field), getattr(after, field)
        if old == new:
            continue
        if getattr(own, field) != old and field != "without_marks":
            return None
        changes[field] = new
    return replace(own, **changes)


def _merged_resources(own: Resources, before: Resources, after: Resources) -> Resources | None:
    """The edited containers among those that were injected. None if a written one has been altered."""
    if replace(own, containers=before.containers) != before or len(before.containers) != len(after.containers):
        return None
    merged, taken = list(own.containers), set[int]()
    for old, new in zip(before.containers, after.containers, strict=True):
        place = next((at for at, each in enumerate(own.containers) if each == old and at not in taken), None)
        if place is None:
            return None
        merged[place] = new
        taken.add(place)
    return replace(after, containers=tuple(merged))


def _merged_volumes(own: Volumes, before: Volumes, after: Volumes) -> Volumes:
    injected = [each for each in own.mounts if each not in before.mounts]
    return replace(after, mounts=(*injected, *after.mounts))
