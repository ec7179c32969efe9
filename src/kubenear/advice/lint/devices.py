"""Rules about device claims: what a pod names, the classes that claims ask for, and their selectors."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.engine.plugins.dynamic_resources.selectors import can_evaluate, compiled
from kubenear.engine.state.cluster import Cluster
from kubenear.manifests.entries import Entry
from kubenear.manifests.syntax.document import FieldPath, dig, listed
from kubenear.model.devices import DeviceClass, DeviceObject, ResourceClaim, ResourceClaimTemplate
from kubenear.model.diagnostic import quoted, suggestion
from kubenear.model.identity import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from kubenear.model.pod import Pod

LINTED = DeviceClass | ResourceClaim | ResourceClaimTemplate


def with_nothing_allocated(cluster: Cluster) -> list[DeviceObject]:
    """The cluster's device objects as they would be if no pod ran. A taint on a device is taken to be passing."""
    state = cluster.devices
    claims = [replace(each, allocation=None, users=(), deleting=False) for each in state.claims.values()]
    slices = [
        replace(each, devices=tuple(replace(d, taints=()) for d in each.devices)) for each in state.slices.values()
    ]
    return [*slices, *state.classes.values(), *state.templates.values(), *claims]


def with_known_claims(empty: AdviceContext, pod: Pod) -> Pod:
    """The pod without its claims, unless the input has all that it takes to judge them."""
    if not pod.spec.device_claims:
        return pod
    if empty.cluster.devices.slices and not empty.engine.cycle(pod).rejection:
        return pod
    return replace(pod, spec=replace(pod.spec, device_claims=()))


def _shows_devices(context: AdviceContext) -> bool:
    """Whether the input is a cluster or a dump of one, so that an object that it lacks does not exist."""
    return context.sources.has_cluster or any(each.uid for each in context.cluster.devices.slices.values())


def of_pod(context: AdviceContext, subject: Subject) -> Remarks:
    """Report a claim or a template that does not exist, and a container that uses a claim that its pod lacks."""
    yield from _missing_claims(context, subject)
    names = [each.name for each in subject.pod.spec.device_claims]
    for container in subject.containers():
        for path, item in subject.items(*container, "resources", "claims"):
            name = dig(item, ("name",))
            if isinstance(name, str) and name not in names and context.cluster.release.dynamic_resource_allocation:
                fix = suggestion(name, names) or "list it under the pod's resourceClaims"
                yield Remark("invalid-field", (*path, "name"), f"the pod has no claim named {quoted(name)}", fix)


def _missing_claims(context: AdviceContext, subject: Subject) -> Remarks:
    pod, state = subject.pod, context.cluster.devices
    for index, entry in enumerate(pod.spec.device_claims):
        if entry.name in dict(pod.claim_statuses):
            continue
        if entry.template:
            kind, field, name = RESOURCE_CLAIM_TEMPLATE, "resourceClaimTemplateName", entry.template
        else:
            kind, field, name = RESOURCE_CLAIM, "resourceClaimName", entry.claim
        own, other = (state.templates, state.claims) if entry.template else (state.claims, state.templates)
        if (pod.namespace, name) in own:
            continue
        fix = suggestion(name, [each for namespace, each in own if namespace == pod.namespace])
        if (pod.namespace, name) in other:
            fix = f"use {'resourceClaimName' if entry.template else 'resourceClaimTemplateName'}"
        # Among files alone, a near miss is a mistake only if nothing else uses the object that was nearly named.
        if _shows_devices(context) or (fix and _has_unused_near_miss(context, pod.namespace, name)):
            message = f"there is no {kind} {quoted(name)} in namespace {pod.namespace}, so the pod stays Pending"
            path = *subject.spec, "resourceClaims", index, field
            yield Remark("missing-device-claim", path, message, fix or "create it in that namespace")


def _has_unused_near_miss(context: AdviceContext, namespace: str, name: str) -> bool:
    state = context.cluster.devices
    defined = {each for home, each in (*state.claims, *state.templates) if home == namespace}
    pods = [each.template for each in context.sources.workloads.values()] + list(context.pods)
    used = {
        each.claim or each.template for pod in pods if pod.namespace == namespace for each in pod.spec.device_claims
    }
    return name in defined or suggestion(name, defined - used) is not None


def _written_requests(document: Any, root: FieldPath) -> Iterator[FieldPath]:
    for path, request in listed(document, *root, "devices", "requests"):
        alternatives = [each for each, _ in listed(document, *path, "firstAvailable")]
        yield from alternatives or [(*path, "exactly") if dig(request, ("exactly",)) else path]


def of_object(context: AdviceContext, entry: Entry) -> Remarks:
    """Report the selectors of a class, a claim or a template that fail, and the classes that do not exist."""
    value, document = entry.value, entry.document.value
    if entry.faulty or (isinstance(value, ResourceClaim) and (value.owner or value.allocation)):
        return
    if isinstance(value, DeviceClass):
        yield from _selectors(context, document, ("spec",), ())
        return
    classes = context.cluster.devices.classes
    for path in _written_requests(document, ("spec",) if isinstance(value, ResourceClaim) else ("spec", "spec")):
        name = dig(document, (*path, "deviceClassName"))
        if name not in classes and _shows_devices(context):
            message = f"there is no DeviceClass {quoted(name)}, so a pod with this claim stays Pending"
            fix = suggestion(name, classes) or "install the driver that has this class"
            yield Remark("missing-device-class", (*path, "deviceClassName"), message, fix)
        yield from _selectors(context, document, path, classes[name].selectors if name in classes else None)


def _selectors(context: AdviceContext, document: Any, root: FieldPath, before: tuple[str, ...] | None) -> Remarks:
    """`before` are the selectors that a device has to pass first. If they are unknown, no device is tried."""
    if not can_evaluate():
        return
    slices = context.cluster.devices.slices.values() if before is not None else ()
    devices = [(each.pool, device) for each in slices for device in each.devices]
    for expression in before or ():
        devices = [each for each in devices if compiled(expression).evaluate(each[0].driver, each[1]) is True]
    for path, item in listed(document, *root, "selectors"):
        selector, place = compiled(dig(item, ("cel", "expression"))), (*path, "cel", "expression")
        if selector.compile_error:
            fix = "mend it; quantities and versions are compared with compareTo, isGreaterThan and isLessThan"
            message = f"kubenear cannot compile it: {selector.compile_error.text}"
            yield Remark("failing-device-selector", place, message, fix)
            return
        answers = [(pool, device, selector.evaluate(pool.driver, device)) for pool, device in devices]
        for pool, device, answer in answers:
            if not isinstance(answer, bool):
                message = (
                    f"fails on device {'/'.join(pool)}/{device.name} ({answer.text}), which stops the pod on every node"
                )
                fix = (
                    "guard the attribute with has(), or read it with .?NAME.orValue(…)"
                    if answer.is_missing_key
                    else "mend it"
                )
                yield Remark("failing-device-selector", place, message, fix)
                return
        devices = [(pool, device) for pool, device, answer in answers if answer]
