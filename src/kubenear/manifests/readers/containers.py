"""What a pod's containers need of a node: resources, host ports and images."""

from functools import lru_cache

from msgspec.structs import replace

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.model.diagnostic import quoted, suggestion
from kubenear.model.labels import is_label_key
from kubenear.model.pod import ANY_ADDRESS, HostPort
from kubenear.model.quantity import CPU, MEMORY, STORAGE, Amounts, is_extended, is_hugepages
from kubenear.model.resources import Container, Resources, container_totals, is_pod_level

_STANDARD = (CPU, MEMORY, STORAGE)
_PROTOCOLS = ("TCP", "UDP", "SCTP")
_STATUS_FIELDS = ("name", "resources", "allocatedResources")

_Given = tuple[tuple[str, Amounts], ...]
"""Containers' names, each with the amounts that its status shows. A resource may be listed twice."""


def read_amounts(field: Field) -> dict[str, int]:
    """A resource list, in thousandths. A null amount is left out, as `kubectl apply` leaves it out."""
    return {name: field.millis(name) for name, value in field.value.items() if value is not None}


def _checked_amounts(parent: Field, key: str) -> dict[str, int]:
    if not parent.has(key):
        return {}
    field = parent.section(key)
    amounts = read_amounts(field)
    for name, millis in amounts.items():
        if name in _STANDARD or is_hugepages(name):
            continue
        if "/" not in name or not is_label_key(name):
            fix = suggestion(name, _STANDARD) or "an extended one has a domain, as in nvidia.com/gpu"
            field.error(f"{quoted(name)} is not a resource", name, fix=fix)
        elif is_extended(name) and millis % 1000:
            field.error(f"must be a whole number, not {field.value[name]}", name)
    return amounts


def _requests_and_limits(field: Field) -> tuple[dict[str, int], dict[str, int]]:
    errors = field.reading.errors
    requests, limits = _checked_amounts(field, "requests"), _checked_amounts(field, "limits")
    if field.reading.errors > errors:
        return requests, limits
    for name, millis in requests.items():
        exact = name not in _STANDARD and (is_extended(name) or is_hugepages(name))
        if name not in limits:
            if exact:
                field.warn(
                    "the API server rejects this request unless it has an equal limit",
                    "requests",
                    name,
                    code="invalid-field",
                )
        elif millis > limits[name] or (exact and millis != limits[name]):
            relation = "equal" if exact else "not exceed"
            field.error(f"must {relation} its limit of {field.value['limits'][name]}", "requests", name)
    return requests, limits


def _container(parent: Field, key: str) -> Container:
    requests, limits = _requests_and_limits(parent.section(key, known_fields.RESOURCES))
    if not limits:
        return Container(tuple(sorted(requests.items())))
    return Container(tuple(sorted((limits | requests).items())), tuple(sorted(limits.items())))


def _host_ports(container: Field, host_network: bool) -> list[HostPort]:
    ports = []
    for field in container.sections("ports", known_fields.PORT):
        inner, number = field.integer("containerPort", 0, high=65535), field.integer("hostPort", 0, high=65535)
        protocol = field.choice("protocol", _PROTOCOLS, "TCP")
        if number := number or (inner if host_network else 0):
            ports.append(HostPort(number, protocol, field.text("hostIP", ANY_ADDRESS)))
    return ports


@lru_cache(maxsize=4096)
def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def read_containers(spec: Field, host_network: bool) -> tuple[Resources, tuple[str, ...], tuple[HostPort, ...]]:
    containers, images, ports = [], [], []
    if spec.value.get("containers") in (None, []):
        spec.error("needs at least one container", "containers")
    for key in ("initContainers", "containers"):
        for field in spec.sections(key, known_fields.CONTAINER):
            container = field.once("resources", _container)
            if key == "initContainers":
                container = replace(container, init=True, sidecar=field.text("restartPolicy") == "Always")
            containers.append(container)
            images.append(_tagged(field.text("image")))
            if "ports" in field.value and (container.sidecar or not container.init):
                ports += _host_ports(field, host_network)
    resources = Resources(tuple(containers))
    if spec.has("overhead"):
        resources = replace(resources, overhead=tuple(sorted(_checked_amounts(spec, "overhead").items())))
    if spec.has("resources"):
        resources = _with_pod_level(spec.section("resources", known_fields.RESOURCES), resources)
    return resources, tuple(images), tuple(dict.fromkeys(ports))


def _with_pod_level(field: Field, resources: Resources) -> Resources:
    requests, limits = _requests_and_limits(field)
    totals = container_totals(resources.containers, {})
    for key, amounts in (("requests", requests), ("limits", limits)):
        for name in amounts:
            if not is_pod_level(name):
                field.error("only cpu, memory and hugepages can be set for the pod as a whole", key, name)
            elif key == "requests" and amounts[name] < totals.get(name, 0):
                field.error("is less than its containers request together", key, name)
    if limits:
        requests = limits | {name: totals[name] for name in (CPU, MEMORY) if name in totals} | requests
    return replace(resources, pod_requests=tuple(sorted(requests.items())))


def _held(parent: Field, key: str) -> Amounts:
    return tuple(read_amounts(parent.section(key)).items())


def _given(status: Field, key: str) -> _Given:
    given = []
    for each in status.sections(key):
        if each.has("resources"):
            actual = each.section("resources").once("requests", _held)
            given.append((each.text("name"), actual + each.once("allocatedResources", _held)))
    return tuple(given)


def _names(spec: Field, key: str) -> tuple[str, ...]:
    return tuple([each.text("name") for each in spec.sections(key)])


def resized(pod: Field, status: Field, resources: Resources, spec_counts: bool) -> Resources | None:
    """A running pod's resources, each container at the larger of what it asks for and what it has been given.

    The result is None if those are `resources`, as they are unless a resize is under way.
    """
    given: _Given = ()
    for key in ("containerStatuses", "initContainerStatuses"):
        if key in status.value:
            given += status.once(key, _given, _STATUS_FIELDS)
    if not given:
        return None
    spec = pod.section("spec")
    return _with_given(resources, _names(spec, "initContainers") + _names(spec, "containers"), given, spec_counts)


@lru_cache(maxsize=1024)
def _with_given(resources: Resources, names: tuple[str, ...], given: _Given, spec_counts: bool) -> Resources | None:
    by_name, containers = dict(given), []
    for name, container in zip(names, resources.containers, strict=False):
        if name in by_name and (container.sidecar or not container.init):
            requests = dict(container.requests) if spec_counts else {}
            for resource, millis in by_name[name]:
                requests[resource] = max(millis, requests.get(resource, 0))
            container = replace(container, requests=tuple(sorted(requests.items())))
        containers.append(container)
    return None if tuple(containers) == resources.containers else replace(resources, containers=tuple(containers))
