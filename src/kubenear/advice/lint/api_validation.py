"""What the API server rejects though the engine can make sense of it, and so reads without complaint."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from kubenear.advice.lint.subject import Remarks, Subject, invalid
from kubenear.manifests.admission import Admission
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.readers.known_fields import REQUIRED
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model.affinity import PodTerm, Spread
from kubenear.model.diagnostic import quoted
from kubenear.model.labels import is_label_key, is_subdomain
from kubenear.model.pod import Pod
from kubenear.model.quantity import CPU, MEMORY, Share, is_hugepages, parse_millis

_NAME_FIX = "use lower-case letters, digits and '-'"


def of_pod(subject: Subject) -> Remarks:
    """Report the invalid fields of a pod or a workload that was read without an error."""
    for check in (_label_keys, _namespace_names, _object_names, _gates, _strategy):
        yield from check(subject)
    for check in (_container_names, _ports, _hugepages, _pod_limits):
        yield from check(subject)


def set_by_admission(subject: Subject, admission: Admission) -> Remarks:
    """Report fields that only a class may set, in a pod that names none. A pod that exists has had them set."""
    spec = subject.pod.spec
    if subject.workload is None and (subject.pod.uid or subject.pod.node or subject.at("status")):
        return
    if spec.resources.overhead and not spec.runtime_class:
        message = "is set by a RuntimeClass, and the API server refuses a pod that has it without one"
        yield invalid((*subject.spec, "overhead"), message, "remove it, or set runtimeClassName")
    if spec.priority_class:
        return
    default = admission.with_priority(replace(spec, priority=None, preemption_policy=""))
    allowed = {
        "priority": default.priority or 0,
        "preemptionPolicy": default.preemption_policy or "PreemptLowerPriority",
    }
    for key, value in allowed.items():
        if subject.at(*subject.spec, key) not in (None, value):
            message = f"is set by a PriorityClass; the API server refuses a pod without one unless this is {value}"
            yield invalid((*subject.spec, key), message, "remove it, and set priorityClassName")


def of_budget(document: Document) -> Remarks:
    """Report the invalid fields of a PodDisruptionBudget."""
    given = [key for key in ("minAvailable", "maxUnavailable") if dig(document.value, ("spec", key)) is not None]
    for key in given:
        yield from _share(document, ("spec", key))
    if len(given) == 2:
        yield invalid(("spec", "maxUnavailable"), "cannot be set beside minAvailable", "keep one of the two")


def _share(document: Document, path: FieldPath, capped: bool = True) -> Remarks:
    """Check an optional field that holds a number or a percentage, which may be over 100% unless it is `capped`."""
    value = dig(document.value, path)
    if value is None:
        return
    share = Share.of(value)
    if share is None:
        fix = "write a number without quotes, or one such as 25%"
        yield invalid(path, "is neither a whole number nor a percentage", fix)
    elif capped and share.percent and share.number > 100:
        yield invalid(path, "is more than 100%", "write 100% or less")


def _strategy(subject: Subject) -> Remarks:
    workload = subject.workload
    if workload is None or workload.controller.update_strategy is None:
        return
    strategy = workload.controller.update_strategy
    type_path, rolling_path = ("spec", strategy.field, "type"), ("spec", strategy.field, "rollingUpdate")
    written_type = subject.at(*type_path)
    if written_type not in (None, "", "RollingUpdate", strategy.other_type):
        fix = f"write RollingUpdate or {strategy.other_type}"
        yield invalid(type_path, f"{quoted(str(written_type))} is no strategy", fix)
    elif written_type == "Recreate" and subject.at(*rolling_path) is not None:
        yield invalid(rolling_path, "cannot be set with type Recreate", "remove it")
    else:
        yield from _rolling_update(subject.document, workload, rolling_path)


def _rolling_update(document: Document, workload: Workload, path: FieldPath) -> Remarks:
    rolling, is_daemon_set = workload.rolling, workload.controller.one_per_node
    if rolling is None:
        return
    yield from _share(document, (*path, "maxUnavailable"))
    yield from _share(document, (*path, "maxSurge"), capped=is_daemon_set)
    if not (rolling.surge.number or rolling.unavailable.number):
        yield invalid((*path, "maxUnavailable"), "cannot be 0 while maxSurge is 0", "raise one of them")
    elif is_daemon_set and rolling.surge.number and rolling.unavailable.number:
        yield invalid((*path, "maxSurge"), "cannot be set unless maxUnavailable is 0", "set maxUnavailable: 0")


def _label_keys(subject: Subject) -> Remarks:
    fix = "keep it in one of the two"
    # The server adds matchLabelKeys to the selector of a pod, so one that has been through it has them in both.
    if not subject.pod.uid:
        selecting: list[tuple[FieldPath, PodTerm | Spread]] = [*subject.pod_terms(), *subject.spread_constraints()]
        for path, constraint in selecting:
            for key in _keys_also_in_selector(subject.pod, constraint):
                yield invalid((*path, "matchLabelKeys"), f"{key} is in the labelSelector too", fix)
    for path, term in subject.pod_terms():
        for key in sorted(set(term.match_label_keys) & set(term.mismatch_label_keys)):
            yield invalid((*path, "matchLabelKeys"), f"{key} is in mismatchLabelKeys too", fix)


def _keys_also_in_selector(pod: Pod, constraint: PodTerm | Spread) -> list[str]:
    """The matchLabelKeys that the pod has as labels, and that the label selector tests already."""
    if constraint.selector is None:
        return []
    in_selector = {each.key for each in constraint.selector.requirements}
    return sorted(in_selector.intersection(constraint.match_label_keys, pod.labels))


def _namespace_names(subject: Subject) -> Remarks:
    for term_path, _ in subject.pod_terms():
        for path, name in subject.items(*term_path, "namespaces"):
            if not (name and is_subdomain(name) and len(name) <= 63 and "." not in name):
                yield invalid(path, f"{quoted(name or '')} is not a namespace's name", _NAME_FIX)


def _object_names(subject: Subject) -> Remarks:
    for term_path, _ in subject.items(*subject.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"):
        for path, _ in subject.items(*term_path, "matchFields"):
            name = subject.at(*path, "values", 0) or ""
            if not is_subdomain(name):
                yield invalid((*path, "values"), f"{quoted(name)} is not a node's name", _NAME_FIX)
    for key in ("nodeName", "priorityClassName", "runtimeClassName"):
        name = subject.at(*subject.spec, key)
        if name and not is_subdomain(name):
            yield invalid((*subject.spec, key), f"{quoted(name)} is not an object's name", _NAME_FIX)


def _gates(subject: Subject) -> Remarks:
    gates = subject.pod.spec.gates
    for index, name in enumerate(gates):
        path = *subject.spec, "schedulingGates", index
        if name in gates[:index]:
            yield invalid(path, f"{name} is listed twice", "remove one")
        elif not is_label_key(name):
            fix = "write it as a label key, such as example.com/quota"
            yield invalid(path, f"{quoted(name)} is not a gate's name", fix)
    if gates and subject.pod.node:
        message = "cannot be set while there are scheduling gates"
        yield invalid((*subject.spec, "nodeName"), message, "remove one of the two")


def _container_names(subject: Subject) -> Remarks:
    seen = []
    for path in subject.containers():
        name = subject.at(*path, "name")
        if name and name in seen:
            yield invalid((*path, "name"), f"two containers are named {quoted(str(name))}", "rename one")
        seen.append(name)


def _pod_limits(subject: Subject) -> Remarks:
    """The server holds only app containers' limits to the pod's, and the requests of all to it."""
    resources, path = subject.pod.spec.resources, (*subject.spec, "resources", "limits")
    for name, most in resources.pod_limits:
        written = subject.at(*path, name)
        if dict(resources.pod_requests).get(name, 0) > most:
            yield invalid((*path, name), f"{written} is less than its containers request together", "raise it")
            continue
        for container_path, container in zip(subject.containers(), resources.containers, strict=True):
            if not container.init and dict(container.limits).get(name, 0) > most:
                message = f"is above the pod's limit of {written}"
                yield invalid((*container_path, "resources", "limits", name), message, "lower it, or raise the pod's")


class _WrittenHostPort(NamedTuple):
    """What no two ports of a pod's containers may share."""

    number: int | None
    protocol: str
    address: str


def _host_port(port: Any, host_network: bool) -> _WrittenHostPort:
    number = dig(port, ("hostPort",))
    if host_network and not number:
        number = dig(port, ("containerPort",))
    return _WrittenHostPort(number, dig(port, ("protocol",)) or "TCP", dig(port, ("hostIP",)) or "")


def _ports(subject: Subject) -> Remarks:
    host_network = subject.pod.spec.host_network
    seen: set[_WrittenHostPort] = set()
    for container, _ in subject.items(*subject.spec, "containers"):
        for path, port in subject.items(*container, "ports"):
            container_port, host_port = dig(port, ("containerPort",)), _host_port(port, host_network)
            if not container_port:
                yield invalid(path, "needs a containerPort", "add one from 1 to 65535")
            elif host_network and host_port.number != container_port:
                yield invalid((*path, "hostPort"), "must equal containerPort when hostNetwork is true", "remove it")
            elif host_port.number and host_port in seen:
                yield invalid(path, f"host port {host_port.number} is asked for twice", "remove one")
            seen.add(host_port)


def _hugepages(subject: Subject) -> Remarks:
    for container_path, container in zip(subject.containers(), subject.pod.spec.resources.containers, strict=True):
        path, requests = (*container_path, "resources"), dict(container.requests)
        for name in filter(is_hugepages, requests):
            if not _is_whole_pages(name, requests[name]):
                yield invalid(path, f"{name} is not a whole number of pages", "ask for a multiple of the page size")
            elif CPU not in requests and MEMORY not in requests:
                yield invalid(path, f"{name} needs a cpu or memory request beside it", "add one")


def _is_whole_pages(resource: str, millis: int) -> bool:
    try:
        page_millis = parse_millis(resource.removeprefix("hugepages-"))
    except ValueError:
        return False
    return page_millis > 0 and millis % page_millis == 0
