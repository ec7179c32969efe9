"""What the API server rejects though the engine can make sense of it, and so reads without complaint."""

from collections.abc import Iterator

from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.manifests.readers.known_fields import REQUIRED
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model.diagnostic import quoted
from kubenear.model.labels import is_label_key, is_subdomain
from kubenear.model.quantity import CPU, MEMORY, Share, is_hugepages, parse_millis

_Faults = Iterator[tuple[FieldPath, str, str]]


def of_pod(subject: Subject) -> Remarks:
    for check in (_label_keys, _names, _gates, _ports, _hugepages, _strategy):
        yield from (Remark("invalid-field", *fault) for fault in check(subject))


def of_budget(document: Document) -> Remarks:
    given = [key for key in ("minAvailable", "maxUnavailable") if dig(document.value, ("spec", key)) is not None]
    for key in given:
        yield from (Remark("invalid-field", *fault) for fault in _share(document, ("spec", key)))
    if len(given) == 2:
        yield Remark("invalid-field", ("spec", given[1]), "cannot be set beside minAvailable", "keep one of the two")


def _share(document: Document, path: FieldPath, capped: bool = True) -> _Faults:
    value = dig(document.value, path)
    if value is not None and (share := Share.of(value)) is None:
        yield path, "is neither a whole number nor a percentage", "write a number without quotes, or one such as 25%"
    elif value is not None and share and capped and share.percent and share.number > 100:
        yield path, "is more than 100%", "write 100% or less"


def _strategy(subject: Subject) -> _Faults:
    workload = subject.workload
    if workload is None or (strategy := workload.controller.update_strategy) is None:
        return
    key, other = strategy.field, strategy.other_type
    kind, path = subject.at("spec", key, "type"), ("spec", key, "rollingUpdate")
    if kind not in (None, "", "RollingUpdate", other):
        yield ("spec", key, "type"), f"{quoted(str(kind))} is no strategy", f"write RollingUpdate or {other}"
    elif kind == "Recreate" and subject.at(*path) is not None:
        yield path, "cannot be set with type Recreate", "remove it"
    elif rolling := workload.rolling:
        yield from _share(subject.document, (*path, "maxUnavailable"))
        yield from _share(subject.document, (*path, "maxSurge"), capped=workload.controller.one_per_node)
        if not (rolling.surge.number or rolling.unavailable.number):
            yield (*path, "maxUnavailable"), "cannot be 0 while maxSurge is 0", "raise one of them"
        elif workload.controller.one_per_node and rolling.surge.number and rolling.unavailable.number:
            yield (*path, "maxSurge"), "cannot be set unless maxUnavailable is 0", "set maxUnavailable: 0"


def _label_keys(subject: Subject) -> _Faults:
    """The server adds these keys to the selector of a pod, so one that has been through it has them in both."""
    spread = zip(
        (path for path, _ in subject.items(*subject.spec, "topologySpreadConstraints")),
        subject.pod.spec.spread,
        strict=True,
    )
    terms = [(path, term.selector, term.match_label_keys) for path, term in subject.pod_terms()]
    terms += [(path, each.selector, each.match_label_keys) for path, each in spread]
    for path, selector, keys in [] if subject.pod.uid else terms:
        for key in sorted(
            {*keys} & {each.key for each in (selector.requirements if selector else ())} & subject.pod.labels.keys()
        ):
            yield (*path, "matchLabelKeys"), f"{key} is in the labelSelector too", "keep it in one of the two"
    for path, term in subject.pod_terms():
        for key in sorted({*term.match_label_keys} & {*term.mismatch_label_keys}):
            yield (*path, "matchLabelKeys"), f"{key} is in mismatchLabelKeys too", "keep it in one of the two"


def _names(subject: Subject) -> _Faults:
    advice, spec = "use lower-case letters, digits and '-'", subject.spec
    for path, _ in subject.pod_terms():
        for inner, name in subject.items(*path, "namespaces"):
            if not (name and is_subdomain(name) and len(name) <= 63 and "." not in name):
                yield inner, f"{quoted(name or '')} is not a namespace's name", advice
    for term, _ in subject.items(*spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"):
        for path, _ in subject.items(*term, "matchFields"):
            if not is_subdomain(name := subject.at(*path, "values", 0) or ""):
                yield (*path, "values"), f"{quoted(name)} is not a node's name", advice
    for key in ("nodeName", "priorityClassName", "runtimeClassName"):
        if (name := subject.at(*spec, key)) and not is_subdomain(name):
            yield (*spec, key), f"{quoted(name)} is not an object's name", advice


def _gates(subject: Subject) -> _Faults:
    gates, path = subject.pod.spec.gates, (*subject.spec, "schedulingGates")
    for index, name in enumerate(gates):
        if name in gates[:index]:
            yield (*path, index), f"{name} is listed twice", "remove one"
        elif not is_label_key(name):
            yield (
                (*path, index),
                f"{quoted(name)} is not a gate's name",
                "write it as a label key, such as example.com/quota",
            )
    if gates and subject.pod.node:
        yield (*subject.spec, "nodeName"), "cannot be set while there are scheduling gates", "remove one of the two"


def _ports(subject: Subject) -> _Faults:
    seen = set()
    for container, _ in subject.items(*subject.spec, "containers"):
        for path, port in subject.items(*container, "ports"):
            inner, outer = dig(port, ("containerPort",)), dig(port, ("hostPort",))
            held = (
                outer or (inner if subject.pod.spec.host_network else None),
                dig(port, ("protocol",)) or "TCP",
                dig(port, ("hostIP",)) or "",
            )
            if not inner:
                yield path, "needs a containerPort", "add one from 1 to 65535"
            elif outer and subject.pod.spec.host_network and outer != inner:
                yield (*path, "hostPort"), "must equal containerPort when hostNetwork is true", "remove it"
            elif held[0] and held in seen:
                yield path, f"host port {held[0]} is asked for twice", "remove one"
            seen.add(held)


def _hugepages(subject: Subject) -> _Faults:
    for path, container in zip(subject.containers(), subject.pod.spec.resources.containers, strict=True):
        requests = dict(container.requests)
        for name in filter(is_hugepages, requests):
            try:
                page = parse_millis(name.removeprefix("hugepages-"))
            except ValueError:
                page = 0
            if page <= 0 or requests[name] % page:
                yield (
                    (*path, "resources"),
                    f"{name} is not a whole number of pages",
                    "ask for a multiple of the page size",
                )
            elif CPU not in requests and MEMORY not in requests:
                yield (*path, "resources"), f"{name} needs a cpu or memory request beside it", "add one"
