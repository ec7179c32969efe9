"""What the status of a placed pod says that it holds, which differs from its spec while it is being resized."""

from functools import lru_cache

from msgspec.structs import replace

from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field, Origin
from kubenear.manifests.readers.gated_fields import POD_LEVEL_RESIZE, note_gated_even_if_admitted
from kubenear.model.quantity import Amounts
from kubenear.model.release import DEFAULT_RELEASE, RELEASES
from kubenear.model.resources import Held, Resize, Resources, demand_of

_STATUS_FIELDS = ("name", "resources", "allocatedResources")

_ByContainer = tuple[tuple[str, Held], ...]


def resized(pod: Field, status: Field, resources: Resources, is_infeasible: bool) -> Resources | None:
    """The resources together with the pod's status, or None if no release would count the pod differently for it.

    For advice, a resize that has not been granted is kept all the same.
    """
    by_container: _ByContainer = ()
    for key in ("initContainerStatuses", "containerStatuses"):
        if key in status.value:
            by_container += status.once(key, _by_container, _STATUS_FIELDS)
    whole = _held(status) if "resources" in status.value else None
    if not (by_container or whole or is_infeasible):
        return None
    spec = pod.section("spec")
    names = _names(spec, "initContainers") + _names(spec, "containers")
    is_served = pod.reading.origin is Origin.SERVER
    found = _with_status(resources, names, by_container, whole, is_infeasible, is_served, pod.reading.for_advice)
    if found and found.resize and found.resize.pod_requests(resources.pod_requests) != resources.pod_requests:
        note_gated_even_if_admitted(status, "resources", POD_LEVEL_RESIZE)
    return found


def _amounts(parent: Field, key: str) -> Amounts:
    return tuple(read_amounts(parent.section(key)).items())


def _held(status: Field) -> Held:
    actual = status.section("resources").once("requests", _amounts) if status.has("resources") else None
    return Held(status.once("allocatedResources", _amounts), actual)


def _by_container(status: Field, key: str) -> _ByContainer:
    statuses = [each for each in status.sections(key) if each.has("resources") or each.has("allocatedResources")]
    return tuple([(each.text("name"), _held(each)) for each in statuses])


def _names(spec: Field, key: str) -> tuple[str, ...]:
    return tuple([each.text("name") for each in spec.sections(key)])


@lru_cache(maxsize=1024)
def _with_status(
    resources: Resources,
    names: tuple[str, ...],
    by_container: _ByContainer,
    whole: Held | None,
    is_infeasible: bool,
    is_served: bool,
    keeps_pending: bool,
) -> Resources | None:
    by_name = dict(by_container)
    containers = tuple([by_name.get(name, Held()) for name in names])
    if not is_infeasible and _shows_the_spec(resources, containers, whole):
        return None
    found = replace(resources, resize=Resize(containers, whole or Held(), is_infeasible, is_served))
    if keeps_pending and not _shows_the_spec(resources, containers, None):
        return found.under(DEFAULT_RELEASE)
    if all(demand_of(found.under(release)) == demand_of(resources) for release in RELEASES.values()):
        return None
    return found.under(DEFAULT_RELEASE)


def _shows_the_spec(resources: Resources, containers: tuple[Held, ...], whole: Held | None) -> bool:
    """A quick test for the commonest case, in which every container has just what it asks for."""
    if whole:
        return False
    for container, held in zip(resources.containers, containers, strict=False):
        for amounts in (held.allocated, held.actual):
            if amounts and dict(amounts) != dict(container.requests):
                return False
    return True
