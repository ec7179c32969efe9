"""What the API server does to device objects from files: it drops the fields of features that its release has off."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from kubenear.manifests.entries import Entry
from kubenear.model.devices import (
    ClaimSpec,
    Device,
    DeviceClass,
    DeviceObject,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from kubenear.model.diagnostic import Diagnostic, some
from kubenear.model.identity import NAMESPACE, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, Identity
from kubenear.model.inventory import Namespace
from kubenear.model.pod import Pod
from kubenear.model.release import Release

_ADMIN_LABEL = "resource.kubernetes.io/admin-access"


class _Dropping:
    """Takes the fields out of one object, and notes their names."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self.fields: dict[str, None] = {}

    def _drops(self, field: str, value: object, feature: bool) -> bool:
        if value and not feature:
            self.fields[field] = None
        return not feature

    def admitted(self, item: DeviceObject) -> DeviceObject | None:
        """None if the server would not store the object at all."""
        release = self._release
        match item:
            case DeviceTaintRule():
                return None if self._drops("the whole rule", item, release.device_taint_rules) else item
            case DeviceClass():
                drops = self._drops("extendedResourceName", item.extended_resource, release.device_extended_resources)
                return replace(item, extended_resource="") if drops else item
            case ResourceClaim() | ResourceClaimTemplate():
                return replace(item, spec=self._spec(item.spec))
            case ResourceSlice():
                if item.reach is None and self._drops("the whole slice", item, release.partitionable_devices):
                    return None
                if self._drops("sharedCounters", item.counters, release.partitionable_devices):
                    item = replace(item, counters=())
                return replace(item, devices=tuple(map(self._device, item.devices)))

    def _device(self, device: Device) -> Device:
        release = self._release
        if device.taints and self._drops("taints", True, release.device_taints):
            device = replace(device, taints=())
        if device.consumes and self._drops("consumesCounters", True, release.partitionable_devices):
            device = replace(device, consumes=())
        if device.allows_multiple_allocations and self._drops(
            "allowMultipleAllocations", True, release.consumable_capacity
        ):
            device = replace(device, allows_multiple_allocations=False)
        waits = device.binding_conditions or device.binds_to_node
        if waits and self._drops("bindingConditions and bindsToNode", True, release.device_binding_conditions):
            device = replace(device, binds_to_node=False, binding_conditions=(), binding_failure_conditions=())
        return device

    def _spec(self, spec: ClaimSpec) -> ClaimSpec:
        asks = any(each.capacity for alternatives in spec.requests for each in alternatives)
        if asks and self._drops("capacity", True, self._release.consumable_capacity):
            requests = tuple(tuple(replace(each, capacity=()) for each in listed) for listed in spec.requests)
            spec = replace(spec, requests=requests)
        distinct = any(each.distinct for each in spec.constraints)
        if distinct and self._drops("distinctAttribute", True, self._release.consumable_capacity):
            spec = replace(spec, constraints=tuple(each for each in spec.constraints if not each.distinct))
        return spec


def device_objects(
    served: Mapping[Identity, Entry],
    written: Mapping[Identity, Entry],
    compute_domains: Iterable[ResourceClaimTemplate],
    pods: Sequence[Pod],
    release: Release,
    report: Callable[[Diagnostic], None],
) -> list[DeviceObject]:
    """The cluster's device objects with those of the files laid over them.

    `compute_domains` are the templates that NVIDIA's controller would make for the ComputeDomains of the files.
    An object with a uid has been through a server, which has kept its fields only if it honours them.
    """
    objects = {key: entry.value for key, entry in served.items() if isinstance(entry.value, DeviceObject)}
    warned: set[tuple[str, ...]] = set()
    for key, entry in written.items():
        if entry.faulty or not isinstance(entry.value, DeviceObject):
            continue
        old, dropping = objects.get(key), _Dropping(release)
        if isinstance(old, ResourceClaim) and old.allocation:
            continue  # Applying a claim's manifest again does not undo its allocation.
        namespace = written.get(Identity(NAMESPACE, "", key.namespace)) or served.get(
            Identity(NAMESPACE, "", key.namespace)
        )
        if namespace and not entry.value.uid and _lacks_admin_label(entry.value, namespace.value):
            message = f"asks for adminAccess, which the API server refuses in namespace {key.namespace}"
            report(entry.document.finding("error", message).with_fix(f'label the namespace {_ADMIN_LABEL}="true"'))
        item = entry.value if entry.value.uid else dropping.admitted(entry.value)
        if item is not None:
            objects[key] = item
        if dropping.fields and tuple(dropping.fields) not in warned:
            warned.add(tuple(dropping.fields))
            message = f"Kubernetes {release.name} drops {', '.join(dropping.fields)}, here and wherever that recurs"
            report(entry.document.finding("warning", message).with_fix("choose a later release with --kube-version"))
    implied = list(compute_domains)
    with_claims = [pod for pod in pods if pod.spec.device_claims]
    if not served:
        implied += _templates_of_made_claims(objects, with_claims)
    for template in implied:
        objects.setdefault(Identity(RESOURCE_CLAIM_TEMPLATE, template.namespace, template.name), template)
    _warn_of_absent_claims(objects.values(), with_claims, report)
    if not served:
        _note_absent_templates(objects, with_claims, report)
    return list(objects.values())


def _lacks_admin_label(item: DeviceObject, namespace: object) -> bool:
    if not isinstance(item, ResourceClaim | ResourceClaimTemplate) or not isinstance(namespace, Namespace):
        return False
    return item.spec.has_admin_access and namespace.labels.get(_ADMIN_LABEL) != "true"


def _templates_of_made_claims(
    objects: Mapping[Identity, DeviceObject], pods: Iterable[Pod]
) -> list[ResourceClaimTemplate]:
    """A dump may have pods and their claims, but not the templates, which a pod's replacement needs."""
    templates = []
    for pod in pods:
        made = dict(pod.claim_statuses)
        for entry in pod.spec.device_claims:
            claim = objects.get(Identity(RESOURCE_CLAIM, pod.namespace, made.get(entry.name, "")))
            if entry.template and isinstance(claim, ResourceClaim):
                templates.append(ResourceClaimTemplate(pod.namespace, entry.template, claim.spec))
    return templates


def _note_absent_templates(
    objects: Mapping[Identity, DeviceObject], pods: Iterable[Pod], report: Callable[[Diagnostic], None]
) -> None:
    """Files alone cannot show whether a cluster has what their pending pods name."""
    absent: dict[str, None] = {}
    for pod in pods:
        for entry in pod.spec.device_claims:
            kind = RESOURCE_CLAIM_TEMPLATE if entry.template else RESOURCE_CLAIM
            identity = Identity(kind, pod.namespace, entry.template or entry.claim)
            if pod.pending and identity not in objects:
                absent[str(identity)] = None
    if absent:
        message = f"the input has no {some(absent)}; a pod stays Pending until what it names exists"
        report(Diagnostic("note", message).with_fix("add it with -f, or use --live"))


def _warn_of_absent_claims(
    objects: Iterable[DeviceObject], pods: Iterable[Pod], report: Callable[[Diagnostic], None]
) -> None:
    """Only claims tell which devices are in use, so an input that has slices and running pods needs them too."""
    claims, has_slices = set(), False
    for each in objects:
        has_slices |= isinstance(each, ResourceSlice)
        if isinstance(each, ResourceClaim):
            claims.add((each.namespace, each.name))
    lacking = []
    for pod in pods if has_slices else ():
        if pod.node and not pod.finished:
            made = dict(pod.claim_statuses)
            names = [each.claim or made.get(each.name) for each in pod.spec.device_claims]
            if any(name != "" and (pod.namespace, name) not in claims for name in names):
                lacking.append(pod.key)
    if lacking:
        message = f"the input lacks the ResourceClaims of {some(lacking)}, so their devices count as free"
        report(Diagnostic("warning", message).with_fix("add the output of kubectl get resourceclaims -A -o yaml"))
