"""DeviceClasses, ResourceClaims and their templates, and the claims that a pod lists."""

import msgspec

from kubenear.manifests.readers.devices import LARGEST_INT, TAINT_EFFECTS, first_error_since
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import read_node_terms
from kubenear.model.devices import (
    EXTENDED_CLAIM_ANNOTATION,
    AllocatedDevice,
    Allocation,
    ClaimSpec,
    ClaimStatuses,
    ClaimUser,
    DeviceClass,
    DeviceConfig,
    DeviceConstraint,
    DeviceId,
    DeviceRequest,
    DeviceToleration,
    PodClaim,
    Quantities,
    ResourceClaim,
    ResourceClaimTemplate,
)
from kubenear.model.diagnostic import quoted, suggestion

_MOST_ALTERNATIVES, _MOST_REQUESTS = 8, 32
_REQUEST_FIELDS = "deviceClassName selectors allocationMode count tolerations capacity derivedAttributes"
_CLASS = Shape("selectors config extendedResourceName")
_SELECTOR, _CEL = Shape("cel"), Shape("expression")
_CONFIG = Shape("opaque requests")
_SPEC, _TEMPLATE_SPEC = Shape("devices"), Shape("metadata spec")
_DEVICES = Shape("requests constraints config")
_REQUEST = Shape(f"name exactly firstAvailable adminAccess {_REQUEST_FIELDS}")
_EXACTLY, _ALTERNATIVE = Shape(f"adminAccess {_REQUEST_FIELDS}"), Shape(f"name {_REQUEST_FIELDS}")
_CAPACITY = Shape("requests")
_TOLERATION = Shape("key operator value effect tolerationSeconds")
_CONSTRAINT = Shape("requests matchAttribute distinctAttribute")
_POD_CLAIM = Shape("name resourceClaimName resourceClaimTemplateName")


def _selectors(parent: Field) -> tuple[str, ...]:
    selectors = parent.sections("selectors", _SELECTOR)
    return tuple([each.section("cel", _CEL).text("expression", required=True) for each in selectors])


def _config(parent: Field) -> tuple[DeviceConfig, ...]:
    items = parent.sections("config", _CONFIG)
    return tuple(
        [DeviceConfig(msgspec.json.encode(each.section("opaque").value), each.texts("requests")) for each in items]
    )


def _quantities(field: Field) -> Quantities:
    return tuple([(name, field.millis(name)) for name in sorted(field.value)])


def read_class(header: Header) -> DeviceClass:
    before = len(header.root.reading.findings)
    spec = header.root.section("spec", _CLASS)
    return DeviceClass(
        header.name,
        _selectors(spec),
        _config(spec),
        spec.text("extendedResourceName"),
        header.metadata.seconds("creationTimestamp", float("inf")),
        first_error_since(spec, before),
        header.metadata.text("uid"),
    )


def _toleration(field: Field) -> DeviceToleration:
    exists = field.choice("operator", ("Equal", "Exists"), "Equal") == "Exists"
    seconds = field.integer("tolerationSeconds", None, low=-LARGEST_INT, high=LARGEST_INT)
    effect = field.choice("effect", TAINT_EFFECTS, "")
    return DeviceToleration(field.text("key"), None if exists else field.text("value"), effect, seconds)


def _device_request(field: Field, name: str) -> DeviceRequest:
    wants_all = field.choice("allocationMode", ("ExactCount", "All"), "ExactCount") == "All"
    count = field.integer("count", 0, high=LARGEST_INT)
    if wants_all and count:
        field.error("must not be set when allocationMode is All", "count")
    return DeviceRequest(
        name,
        field.text("deviceClassName", required=True),
        _selectors(field),
        None if wants_all else count or 1,
        field.flag("adminAccess"),
        tuple([_toleration(each) for each in field.sections("tolerations", _TOLERATION)]),
        _quantities(field.section("capacity", _CAPACITY).section("requests")),
    )


def _alternatives(request: Field, is_v1beta1: bool) -> list[tuple[Field, str]]:
    """The request's alternatives, each with its full name. In v1beta1 there is no `exactly` around a single one."""
    name = request.text("name", required=True)
    listed = request.sections("firstAvailable", _ALTERNATIVE)
    if is_v1beta1 and not listed and not request.has("exactly"):
        return [(request, name)]
    misplaced = [key for key in request.value if key in _EXACTLY.names and request.has(key)]
    if misplaced and not is_v1beta1:
        request.error("this field belongs under exactly", misplaced[0], code="misplaced-field")
    elif bool(listed) == request.has("exactly"):
        request.error("needs exactly one of exactly and firstAvailable")
    elif len(listed) > _MOST_ALTERNATIVES:
        request.error(f"must have at most {_MOST_ALTERNATIVES} items", "firstAvailable")
    elif not listed:
        return [(request.section("exactly", _EXACTLY), name)]
    _check_unique(listed)
    return [(each, f"{name}/{each.text('name', required=True)}") for each in listed]


def _check_unique(items: list[Field]) -> None:
    names = [each.value.get("name") for each in items]
    for index, name in enumerate(names):
        if isinstance(name, str) and name in names[:index]:
            items[index].error(f"{quoted(name)} is listed twice", "name")


def _constraint(field: Field, request_names: set[str]) -> DeviceConstraint:
    match, distinct = field.text("matchAttribute"), field.text("distinctAttribute")
    if bool(match) == bool(distinct):
        field.error("needs exactly one of matchAttribute and distinctAttribute")
    elif "/" not in (match or distinct):
        field.error(
            "must include the domain, as in gpu.nvidia.com/parentUUID",
            "matchAttribute" if match else "distinctAttribute",
        )
    requests = field.texts("requests")
    for index, name in enumerate(requests):
        if name not in request_names:
            fix = suggestion(name, request_names)
            field.error(f"the claim has no request {quoted(name)}", "requests", index, fix=fix)
    return DeviceConstraint(match or distinct, bool(distinct), requests)


def _claim_spec(parent: Field, key: str, is_v1beta1: bool = False) -> ClaimSpec:
    before = len(parent.reading.findings)
    devices = parent.section(key, _SPEC).section("devices", _DEVICES)
    written = devices.sections("requests", _REQUEST)
    _check_unique(written)
    if len(written) > _MOST_REQUESTS:
        devices.error(f"must have at most {_MOST_REQUESTS} items", "requests")
    requests, names, fault = [], set(), ""
    for request in written:
        alternatives = _alternatives(request, is_v1beta1)
        requests.append(tuple([_device_request(field, name) for field, name in alternatives]))
        names.update([str(request.value.get("name")), *(name for _, name in alternatives)])
        if any(field.value.get("derivedAttributes") for field, _ in alternatives):
            fault = "kubenear cannot evaluate derived attributes (derivedAttributes)"
    constraints = tuple([_constraint(each, names) for each in devices.sections("constraints", _CONSTRAINT)])
    return ClaimSpec(tuple(requests), constraints, _config(devices), first_error_since(parent, before) or fault)


def _v1beta1_claim_spec(parent: Field, key: str) -> ClaimSpec:
    return _claim_spec(parent, key, is_v1beta1=True)


def _shared_spec(header: Header, parent: Field) -> ClaimSpec:
    is_v1beta1 = header.root.value.get("apiVersion") == "resource.k8s.io/v1beta1"
    return parent.once("spec", _v1beta1_claim_spec if is_v1beta1 else _claim_spec)


def read_claim_template(header: Header) -> ResourceClaimTemplate:
    spec = header.root.section("spec", _TEMPLATE_SPEC)
    return ResourceClaimTemplate(header.namespace, header.name, _shared_spec(header, spec), header.metadata.text("uid"))


def _device_id(field: Field) -> DeviceId:
    return DeviceId(*(field.text(key, required=True) for key in ("driver", "pool", "device")))


def _allocated_device(result: Field) -> AllocatedDevice:
    return AllocatedDevice(
        result.text("request"),
        _device_id(result),
        result.flag("adminAccess"),
        _quantities(result.section("consumedCapacity")) if result.has("shareID") else None,
        result.texts("bindingConditions"),
        result.texts("bindingFailureConditions"),
    )


def _allocation(status: Field) -> Allocation | None:
    if not status.has("allocation"):
        return None
    field = status.section("allocation")
    results = field.section("devices").sections("results")
    return Allocation(tuple([_allocated_device(each) for each in results]), read_node_terms(field, "nodeSelector"))


def _owning_pod(metadata: Field) -> ClaimUser | None:
    for reference in metadata.sections("ownerReferences"):
        if reference.flag("controller") and reference.text("kind") == "Pod":
            return ClaimUser("pods", reference.text("name"), reference.text("uid"))
    return None


def read_claim(header: Header) -> ResourceClaim:
    status = header.root.section("status")
    users = [
        ClaimUser(each.text("resource"), each.text("name"), each.text("uid")) for each in status.sections("reservedFor")
    ]
    true_conditions = [
        (_device_id(device), condition.text("type"))
        for device in status.sections("devices")
        for condition in device.sections("conditions")
        if condition.text("status") == "True"
    ]
    return ResourceClaim(
        header.namespace,
        header.name,
        _shared_spec(header, header.root),
        _allocation(status),
        tuple(users),
        header.metadata.text("uid"),
        _owning_pod(header.metadata),
        header.deleting,
        header.annotation(EXTENDED_CLAIM_ANNOTATION) == "true",
        frozenset(true_conditions),
    )


def read_pod_claims(spec: Field) -> tuple[PodClaim, ...]:
    """A pod's `resourceClaims`."""
    items = spec.sections("resourceClaims", _POD_CLAIM)
    _check_unique(items)
    claims = []
    for item in items:
        claim, template = item.text("resourceClaimName"), item.text("resourceClaimTemplateName")
        if bool(claim) == bool(template):
            item.error("needs exactly one of resourceClaimName and resourceClaimTemplateName")
        claims.append(PodClaim(item.text("name", required=True), claim, template))
    return tuple(claims)


def read_claim_statuses(status: Field) -> ClaimStatuses:
    """A pod's `resourceClaimStatuses`."""
    items = status.sections("resourceClaimStatuses")
    return tuple([(each.text("name"), each.text("resourceClaimName")) for each in items])
