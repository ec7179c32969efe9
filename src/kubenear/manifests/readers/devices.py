"""ResourceSlices and DeviceTaintRules: what drivers and administrators say about devices."""

from msgspec.structs import replace

from kubenear.manifests.readers.field import Field, shared
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import read_node_terms
from kubenear.model.devices import (
    Attribute,
    Counter,
    Device,
    DeviceCapacity,
    DeviceId,
    DeviceTaint,
    DeviceTaintRule,
    PoolId,
    Reach,
    RequestPolicy,
    ResourceSlice,
)
from kubenear.model.diagnostic import quoted
from kubenear.model.labels import is_subdomain
from kubenear.model.semver import parse_semver

LARGEST_INT = (1 << 63) - 1
TAINT_EFFECTS = ("NoSchedule", "NoExecute", "None")

_UNSUPPORTED = {
    "nodeAllocatableResourceMappings": "devices that stand for a node's own resources",
    "nodeAllocatableResources": "devices that stand for a node's own resources",
}
_LISTS = ("ints", "bools", "strings", "versions")
_SLICE = Shape("driver pool nodeName nodeSelector allNodes perDeviceNodeSelection devices sharedCounters", closed=False)
_POOL = Shape("name generation resourceSliceCount")
_DEVICE = Shape(
    "name basic attributes capacity taints consumesCounters allowMultipleAllocations nodeName nodeSelector allNodes "
    f"bindsToNode bindingConditions bindingFailureConditions {' '.join(_UNSUPPORTED)}"
)
_ATTRIBUTE = Shape(f"int bool string version {' '.join(_LISTS)}")
_CAPACITY = Shape("value requestPolicy")
_POLICY = Shape("default validValues validRange")
_RANGE = Shape("min max step")
_TAINT = Shape("key value effect timeAdded")
_COUNTER_SET = Shape("name counters")
_CONSUMPTION = Shape("counterSet counters compatibilityGroups")
_RULE = Shape("deviceSelector taint")
_RULE_SELECTOR = Shape("driver pool device")


def first_error_since(field: Field, findings_before: int) -> str:
    """The fault of an object that could not be read in full, or empty text if nothing was wrong."""
    for finding in field.reading.findings[findings_before:]:
        if finding.severity == "error":
            return "kubenear cannot read " + ": ".join(filter(None, (finding.field, finding.message)))
    return ""


def _attribute(attributes: Field, key: str) -> Attribute:
    field = attributes.section(key, _ATTRIBUTE)
    given = [name for name in field.value if field.has(name)]
    if len(given) != 1:
        if isinstance(attributes.value[key], dict | None):
            field.error("needs exactly one of int, bool, string and version")
        return Attribute("string", "")
    if given[0] == "int":
        return Attribute("int", field.integer("int", 0, low=-LARGEST_INT - 1, high=LARGEST_INT))
    if given[0] == "bool":
        return Attribute("bool", field.flag("bool"))
    if given[0] == "string":
        return Attribute("string", shared(field.text("string")))
    if given[0] != "version":
        return Attribute("list", "")
    version = field.text("version", required=True)
    if version and parse_semver(version) is None:
        field.error(f"{quoted(version)} is not a semantic version such as 550.54.15", "version")
    return Attribute("version", version)


def _optional_millis(field: Field, key: str) -> int | None:
    return field.millis(key) if field.has(key) else None


def _quantity(field: Field) -> int:
    if not field.has("value"):
        field.error("is required", "value")
    return field.millis("value")


def _valid_values(policy: Field) -> tuple[int, ...]:
    values = policy.value.get("validValues")
    if not isinstance(values, list):
        return tuple(map(int, policy.texts("validValues")))
    each = (Field({"validValues": value}, policy.document, policy.reading, policy.path) for value in values)
    return tuple(sorted(field.millis("validValues") for field in each))


def _capacity(capacities: Field, key: str) -> DeviceCapacity:
    field = capacities.section(key, _CAPACITY)
    if not field.has("requestPolicy"):
        return DeviceCapacity(_quantity(field) if isinstance(capacities.value[key], dict | None) else 0)
    policy = field.section("requestPolicy", _POLICY)
    valid = policy.section("validRange", _RANGE)
    least, most, step = (_optional_millis(valid, name) for name in ("min", "max", "step"))
    default = _optional_millis(policy, "default")
    return DeviceCapacity(_quantity(field), RequestPolicy(default, _valid_values(policy), least, most, step))


def _counters(parent: Field, key: str, shape: Shape, set_key: str) -> tuple[tuple[Counter, int], ...]:
    found = []
    for each in parent.sections(key, shape):
        counter_set, counters = each.text(set_key, required=True), each.section("counters")
        found += [(Counter(counter_set, name), _quantity(counters.section(name))) for name in counters.value]
    return tuple(found)


def _taint(field: Field) -> DeviceTaint:
    """A server may know effects that are not known here. Kubernetes says that those do not block."""
    effect = field.text("effect") if field.document.file is None else field.choice("effect", TAINT_EFFECTS, "", True)
    return DeviceTaint(field.text("key", required=True), field.text("value"), effect)


def _reach(field: Field, other: str = "") -> Reach | None:
    """None if the field named `other` is set instead."""
    options = [name for name in ("nodeName", "nodeSelector", "allNodes", other) if name]
    if sum(field.value.get(name) not in (None, "", False) for name in options) != 1:
        field.error(f"needs exactly one of {', '.join(options[:-1])} and {options[-1]}")
        return Reach(terms=())
    if other and field.flag(other):
        return None
    field.flag("allNodes")
    terms = read_node_terms(field, "nodeSelector")
    if terms and len(terms) > 1:
        field.error("must have exactly one term", "nodeSelector", "nodeSelectorTerms")
    node = shared(field.text("nodeName"))
    if node and not is_subdomain(node):
        field.error(f"{quoted(node)} cannot be the name of a node", "nodeName")
    return Reach(node, terms)


def _unsupported_in(device: Field) -> str:
    for name, feature in _UNSUPPORTED.items():
        if device.value.get(name):
            return f"kubenear cannot evaluate {feature} ({name})"
    if any(each.value.get("compatibilityGroups") for each in device.sections("consumesCounters")):
        return "kubenear cannot evaluate compatibility groups (compatibilityGroups)"
    return ""


def _device(item: Field, driver: str, has_own_reach: bool) -> Device:
    before = len(item.reading.findings)
    # In v1beta1, all but the name is under `basic`.
    field = item.section("basic", _DEVICE) if item.has("basic") else item
    attributes, capacities = field.section("attributes"), field.section("capacity")
    device = Device(
        shared(item.text("name", required=True)),
        {
            shared(key if "/" in key else f"{driver}/{key}"): attributes.once(key, _attribute)
            for key in attributes.value
        },
        {shared(key): capacities.once(key, _capacity) for key in capacities.value},
        taints=tuple([_taint(each) for each in field.sections("taints", _TAINT)]),
        consumes=_counters(field, "consumesCounters", _CONSUMPTION, "counterSet"),
        allows_multiple_allocations=field.flag("allowMultipleAllocations"),
        reach=_reach(field) if has_own_reach else None,
        binds_to_node=field.flag("bindsToNode"),
        binding_conditions=field.texts("bindingConditions"),
        binding_failure_conditions=field.texts("bindingFailureConditions"),
    )
    fault = first_error_since(item, before) or _unsupported_in(field)
    return replace(device, fault=fault) if fault else device


def read_slice(header: Header) -> ResourceSlice:
    spec = header.root.section("spec", _SLICE)
    driver, pool = shared(spec.text("driver", required=True)), spec.section("pool", _POOL)
    if not pool.has("resourceSliceCount"):
        pool.error("is required", "resourceSliceCount", fix="it is 1 if this is the pool's only slice")
    reach = _reach(spec, "perDeviceNodeSelection")
    return ResourceSlice(
        header.name,
        PoolId(driver, shared(pool.text("name", required=True))),
        pool.integer("generation", 0, high=LARGEST_INT),
        pool.integer("resourceSliceCount", 0, low=1, high=LARGEST_INT),
        reach,
        tuple([_device(each, driver, reach is None) for each in spec.sections("devices", _DEVICE)]),
        _counters(spec, "sharedCounters", _COUNTER_SET, "name"),
        header.metadata.text("uid"),
    )


def read_taint_rule(header: Header) -> DeviceTaintRule:
    spec = header.root.section("spec", _RULE)
    selector = None
    if spec.has("deviceSelector"):
        field = spec.section("deviceSelector", _RULE_SELECTOR)
        selector = DeviceId(field.text("driver"), field.text("pool"), field.text("device"))
    return DeviceTaintRule(header.name, selector, _taint(spec.section("taint", _TAINT)), header.metadata.text("uid"))
