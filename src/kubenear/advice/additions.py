"""What a pod has that its author did not write, each with the object or the plugin that it comes from."""

from collections.abc import Iterator

from kubenear.advice.context import AdviceContext
from kubenear.manifests.admission import Admission
from kubenear.manifests.admission_plugins import EXTENDED_RESOURCE_TOLERATION, extended_tolerations
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.quantity import Amounts
from kubenear.model.quotas import quantity_text
from kubenear.results.placement import Explanation


def added_limits_on_nodes(context: AdviceContext, pod: Pod, with_requests: bool) -> list[str]:
    """The additions that can keep the pod off a node: to its nodeSelector and, if asked, to its requests."""
    admission, written = context.sources.admission, _as_written(context, pod)
    found = list(_selectors(admission, pod, written))
    if with_requests:
        found += _requests(admission, pod, written)
    return found


def notes_on_origin(context: AdviceContext, pod: Pod, explanation: Explanation) -> list[str]:
    """The notes on what the pod's cause does not already tell of admission, and on an operator that owns it."""
    told = explanation.cause.facts if explanation.cause else ()
    notes = []
    if additions := [each for each in _all_additions(context, pod) if each not in told]:
        notes.append(f"At admission, {'; '.join(additions)}.")
    operator = context.sources.operator_of(pod)
    if operator and (explanation.cause or explanation.fixes):
        workload = context.sources.workload_of(pod)
        below = f"{workload.kind} {workload.name}" if workload else "the pod"
        notes.append(f"{operator} owns {below}, and its operator undoes changes to that. Make any fix in {operator}.")
    if explanation.node and POD in context.sources.gaps.confined:
        notes.append("The pods of other namespaces could not be read, so there may be less room than this assumes.")
    return notes


def _all_additions(context: AdviceContext, pod: Pod) -> list[str]:
    """Every addition that bears on where the pod goes, apart from the tolerations that all pods get."""
    admission, written = context.sources.admission, _as_written(context, pod)
    found = [*added_limits_on_nodes(context, pod, with_requests=True), *_tolerations(admission, pod, written)]
    if written and not written.priority_class and written.priority is None and pod.priority:
        name = pod.spec.priority_class or admission.default_priority_class
        found.append(f"PriorityClass {name} is the default, and gives it priority {pod.priority}")
    return found


def _as_written(context: AdviceContext, pod: Pod) -> PodSpec | None:
    """The spec of its template or its file. None for a pod of which only the admitted form is known."""
    if workload := context.sources.workload_of(pod):
        return workload.template.spec
    entry = context.sources.entries.get(Identity(POD, pod.namespace, pod.name))
    spec: PodSpec | None = entry.value.spec if entry and not entry.value.uid else None
    return spec


def _selectors(admission: Admission, pod: Pod, written: PodSpec | None) -> Iterator[str]:
    sources = {
        f"the node-selector annotation of namespace {pod.namespace}": admission.namespace_selectors.get(pod.namespace)
    }
    if runtime := admission.runtimes.get(pod.spec.runtime_class):
        sources[f"RuntimeClass {runtime.name}"] = runtime.node_selector
    for source, selector in sources.items():
        added = [
            f"{key}={value}"
            for key, value in (selector or {}).items()
            if pod.spec.node_selector.get(key) == value and not (written and key in written.node_selector)
        ]
        if added:
            yield f"{source} adds the nodeSelector {', '.join(added)}"


def _requests(admission: Admission, pod: Pod, written: PodSpec | None) -> Iterator[str]:
    resources = pod.spec.resources
    if resources.overhead and pod.spec.runtime_class:
        yield f"RuntimeClass {pod.spec.runtime_class} adds an overhead of {_listed(resources.overhead)}"
    if written is None:
        return
    extra = len(resources.containers) - len(written.resources.containers)
    if extra > 0 and pod.uid:
        yield f"it has {extra} more container{'s' if extra > 1 else ''} than its template, as when a webhook adds one"
    if extra:
        return
    defaulted: set[tuple[str, int]] = set()
    for own, before in zip(resources.containers, written.resources.containers, strict=True):
        defaulted |= {(name, millis) for name, millis in own.requests if name not in dict(before.requests)}
    for limit_range in admission.ranges.get(pod.namespace, ()):
        if added := tuple(sorted(defaulted & limit_range.requests.items())):
            defaulted -= set(added)
            yield f"LimitRange {limit_range.name} adds a request of {_listed(added)} to each container that has none"


def _tolerations(admission: Admission, pod: Pod, written: PodSpec | None) -> Iterator[str]:
    sources = {}
    if EXTENDED_RESOURCE_TOLERATION in admission.plugins.running:
        sources[f"the admission plugin {EXTENDED_RESOURCE_TOLERATION}"] = tuple(extended_tolerations(pod.spec))
    if runtime := admission.runtimes.get(pod.spec.runtime_class):
        sources[f"RuntimeClass {runtime.name}"] = runtime.tolerations
    own_keys = {each.key for each in written.tolerations} if written else set()
    for source, tolerations in sources.items():
        keys = [
            each.key or "any taint" for each in tolerations if each in pod.spec.tolerations and each.key not in own_keys
        ]
        if keys:
            yield f"{source} adds a toleration of {', '.join(keys)}"


def _listed(amounts: Amounts) -> str:
    return " and ".join(f"{name} {quantity_text(name, millis)}" for name, millis in amounts)
