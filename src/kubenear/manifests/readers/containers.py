"""What a pod's containers need of a node: resources, host ports and images."""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.gated_fields import POD_LEVEL_RESOURCES, note_gated
from kubenear.manifests.readers.node_features import (
    features_of_container,
    features_on_host_network,
    has_bind_mount_options,
)
from kubenear.model.diagnostic import quoted, suggestion
from kubenear.model.labels import is_label_key
from kubenear.model.pod import ANY_ADDRESS, HostPort
from kubenear.model.quantity import CPU, MEMORY, STORAGE, is_extended, is_hugepages
from kubenear.model.resources import Container, Resources, container_totals, is_pod_level

_STANDARD = (CPU, MEMORY, STORAGE)
_PROTOCOLS = ("TCP", "UDP", "SCTP")


class Containers(Struct, gc=False):
    """The parts of a PodSpec that its containers decide, under their names there."""

    resources: Resources
    images: tuple[str, ...]
    host_ports: tuple[HostPort, ...]
    sidecar_ports: tuple[HostPort, ...]
    needed_features: tuple[str, ...]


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
def tagged(image: str) -> str:
    """The name under which a node lists the image."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def read_containers(spec: Field, host_network: bool) -> Containers:
    containers, images, ports, sidecar_ports = [], [], [], []
    features = features_on_host_network(spec) if host_network else []
    if spec.value.get("containers") in (None, []):
        spec.error("needs at least one container", "containers")
    for key in ("initContainers", "containers"):
        for field in spec.sections(key, known_fields.CONTAINER):
            container = field.once("resources", _container)
            if key == "initContainers":
                container = replace(container, init=True, sidecar=field.text("restartPolicy") == "Always")
            containers.append(container)
            images.append(tagged(field.text("image")))
            if "ports" in field.value:
                if container.sidecar:
                    sidecar_ports += _host_ports(field, host_network)
                elif not container.init:
                    ports += _host_ports(field, host_network)
            if "restartPolicyRules" in field.value or has_bind_mount_options(field.value.get("volumeMounts")):
                features += features_of_container(field)
    resources = Resources(tuple(containers))
    if spec.has("overhead"):
        resources = replace(resources, overhead=tuple(sorted(_checked_amounts(spec, "overhead").items())))
    if spec.has("resources"):
        resources = _with_pod_level(spec.section("resources", known_fields.RESOURCES), resources)
        if resources.pod_requests:
            note_gated(spec, "resources", POD_LEVEL_RESOURCES)
    only_of_sidecars = (
        tuple(dict.fromkeys(port for port in sidecar_ports if port not in ports)) if sidecar_ports else ()
    )
    needed = tuple(sorted(set(features))) if features else ()
    return Containers(
        resources, tuple(images), only_of_sidecars + tuple(dict.fromkeys(ports)), only_of_sidecars, needed
    )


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
        resources = replace(
            resources, defaulted_pod_requests=tuple(name for name in (CPU, MEMORY) if name not in requests)
        )
        requests = limits | {name: totals[name] for name in (CPU, MEMORY) if name in totals} | requests
    return replace(resources, pod_requests=tuple(sorted(requests.items())), pod_limits=tuple(sorted(limits.items())))
