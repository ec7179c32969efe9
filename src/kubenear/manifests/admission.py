"""What the API server does to a new pod or claim before any scheduler sees it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from kubenear.manifests import admission_plugins, limit_ranges
from kubenear.manifests.admission_plugins import Plugins, extended_tolerations
from kubenear.manifests.readers.gated_fields import (
    COMPARING_TOLERATIONS,
    POD_LEVEL_RESOURCES,
    RESOURCE_CLAIMS,
    GatedField,
)
from kubenear.manifests.readers.policies import PriorityClass, RuntimeClass, SelectingNamespace
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import quoted, suggestion
from kubenear.model.gaps import Gaps
from kubenear.model.identity import PRIORITY_CLASS, RUNTIME_CLASS
from kubenear.model.labels import NO_LABELS, Labels, Operator
from kubenear.model.node import Effect, Toleration
from kubenear.model.pod import Pod, PodSpec
from kubenear.model.quotas import LimitRange, ResourceQuota
from kubenear.model.refusal import Refusal
from kubenear.model.release import DEFAULT_RELEASE, Release
from kubenear.model.resources import Resources, container_totals
from kubenear.model.storage import Claim, StorageClass

NODE_LOST = tuple(
    Toleration(f"node.kubernetes.io/{condition}", None, Effect.NO_EXECUTE) for condition in ("not-ready", "unreachable")
)
_MOST_REMEMBERED = 8_000
_DEFAULT_TOLERATIONS = tuple(replace(each, seconds=300) for each in NODE_LOST)
_USUAL_PLUGINS = Plugins()
_NO_GAPS = Gaps()
_SYSTEM_CLASSES = (
    PriorityClass("system-cluster-critical", 2_000_000_000),
    PriorityClass("system-node-critical", 2_000_001_000),
)


class RejectedError(Exception):
    """The pod names a class that is missing, or that it contradicts. `field` is a key of its spec."""

    def __init__(self, field: str, message: str, code: str | None = None, fix: str | None = None) -> None:
        super().__init__(message)
        self.field, self.code, self.fix = field, code, fix


def _no_class(field: str, kind: str, name: str, known: Iterable[str]) -> RejectedError:
    message = f"the input has no {kind} {quoted(name)}"
    if fix := suggestion(name, known):
        return RejectedError(field, message, fix=fix)
    return RejectedError(field, message, "absent-class", "add it with -f, or use --live")


class Admission:
    def __init__(
        self,
        policies: Iterable[Any],
        pods: Iterable[Pod],
        release: Release = DEFAULT_RELEASE,
        lacking: frozenset[GatedField] = frozenset(),
        plugins: Plugins = _USUAL_PLUGINS,
        gaps: Gaps = _NO_GAPS,
    ) -> None:
        """`policies` may hold values of any kind. Pods show the priority of classes that the input leaves out.

        `lacking` holds the fields that the files use and that the release does not accept.
        """
        self._release, self._lacking, self._gaps = release, lacking, gaps
        self._priorities = {each.name: each for each in _SYSTEM_CLASSES}
        self.plugins = plugins
        self.runtimes: dict[str, RuntimeClass] = {}
        self.ranges: dict[str, list[LimitRange]] = {}
        self.quotas: list[ResourceQuota] = []
        self.namespace_selectors: dict[str, Labels] = {}
        """These three hold nothing if their plugin does not run."""
        defaults, storage_classes = [], []
        for each in policies:
            if isinstance(each, PriorityClass):
                self._priorities[each.name] = each
                if each.default:
                    defaults.append(each)
            elif isinstance(each, RuntimeClass):
                self.runtimes[each.name] = each
            elif isinstance(each, LimitRange | ResourceQuota | SelectingNamespace):
                self._add_policy(each)
            elif isinstance(each, StorageClass) and each.default:
                storage_classes.append(each)
        self._default_priority = min(defaults, key=lambda each: each.value, default=None)
        newest = min(storage_classes, key=lambda each: (-each.created, each.name), default=None)
        self._default_storage = newest.name if newest else None
        self._seen_priorities = {
            spec.priority_class: PriorityClass(spec.priority_class, spec.priority, spec.preemption_policy)
            for spec in (pod.spec for pod in pods)
            if spec.priority_class and spec.priority is not None
        }
        self._admitted: dict[tuple[PodSpec, str], PodSpec] = {}
        self._bounded = {*self.ranges, *(each.namespace for each in self.quotas)}
        self.tolerated: set[str] = set()
        """The taints' keys that ExtendedResourceToleration has so far let a pod tolerate."""

    def _add_policy(self, policy: LimitRange | ResourceQuota | SelectingNamespace) -> None:
        running = self.plugins.running
        if isinstance(policy, LimitRange) and admission_plugins.LIMIT_RANGER in running:
            self.ranges.setdefault(policy.namespace, []).append(policy)
        elif isinstance(policy, ResourceQuota) and admission_plugins.RESOURCE_QUOTA in running:
            self.quotas.append(policy)
        elif isinstance(policy, SelectingNamespace) and admission_plugins.POD_NODE_SELECTOR in running:
            self.namespace_selectors[policy.name] = policy.node_selector

    @property
    def default_priority_class(self) -> str:
        return self._default_priority.name if self._default_priority else ""

    def has_bounds(self, namespace: str) -> bool:
        """Whether the namespace has a ResourceQuota or a LimitRange."""
        return namespace in self._bounded

    def refusal_of_claim(self, claim: Claim) -> Refusal | None:
        return limit_ranges.refusal_of_claim(claim, self.ranges.get(claim.namespace, ()))

    def claim(self, claim: Claim) -> Claim:
        unset = claim.storage_class is None and not claim.volume
        return replace(claim, storage_class=self._default_storage) if unset else claim

    def pod(self, pod: Pod) -> Pod:
        """The pod as the server would store it. If its namespace forbids it, `spec.refusal` says why.

        Quotas are left to `QuotaLedger`, since they depend on the other pods. Raises RejectedError.
        """
        spec = self._admitted.get((pod.spec, pod.namespace))
        if spec is None:
            spec = self.with_priority(_without(pod.spec, self._lacking) if self._lacking else pod.spec)
            spec = self._with_extended_tolerations(self._with_limits(spec, pod.namespace))
            spec = self._with_namespace_selector(self._with_runtime(spec), pod.namespace)
            refusal, tolerations = self._refusal(spec, pod.namespace), _with_default_tolerations(spec.tolerations)
            if len(self._admitted) >= _MOST_REMEMBERED:
                self._admitted.clear()
            spec = self._admitted[pod.spec, pod.namespace] = replace(spec, refusal=refusal, tolerations=tolerations)
        for term in spec.pod_terms:
            if term.match_label_keys or term.mismatch_label_keys:
                spec = replace(spec, pod_terms=tuple(_narrowed(term, pod.labels) for term in spec.pod_terms))
                break
        return replace(pod, spec=spec, node="" if spec.refusal else pod.node)

    def least(self, namespace: str, resource: str) -> int:
        """The smallest request that a container may make, in thousandths."""
        bounds = [each for limit_range in self.ranges.get(namespace, ()) for each in limit_range.bounds]
        return max((each.least.get(resource, 0) for each in bounds if each.type == "Container"), default=0)

    def with_priority(self, spec: PodSpec) -> PodSpec:
        """The spec with the priority of its class, or of the default class. Raises RejectedError."""
        name = spec.priority_class
        if spec.priority is not None and name not in self._priorities:
            return spec
        priority_class = self._default_priority
        if name:
            priority_class = self._priorities.get(name) or self._seen_priorities.get(name)
            if priority_class is None and self._gaps.hides(PRIORITY_CLASS):
                return spec
            if priority_class is None:
                raise _no_class("priorityClassName", "PriorityClass", name, self._priorities)
            _check_agreement(spec, priority_class)
        if priority_class is None:
            return spec
        policy = spec.preemption_policy or priority_class.policy
        return replace(spec, priority=priority_class.value, preemption_policy=policy)

    def _with_limits(self, spec: PodSpec, namespace: str) -> PodSpec:
        for limit_range in self.ranges.get(namespace, ()):
            spec = replace(spec, resources=limit_ranges.with_defaults(spec.resources, limit_range))
            if self._release.pod_level_defaults_after_admission:
                spec = replace(spec, resources=_with_pod_level_defaults(spec.resources))
        return spec

    def _with_namespace_selector(self, spec: PodSpec, namespace: str) -> PodSpec:
        selector = self.namespace_selectors.get(namespace)
        return replace(spec, node_selector=Labels(selector | spec.node_selector)) if selector else spec

    def _with_extended_tolerations(self, spec: PodSpec) -> PodSpec:
        if admission_plugins.EXTENDED_RESOURCE_TOLERATION not in self.plugins.running:
            return spec
        missing = [each for each in extended_tolerations(spec) if each not in spec.tolerations]
        self.tolerated |= {each.key for each in missing} - {each.key for each in spec.tolerations}
        return replace(spec, tolerations=(*spec.tolerations, *missing))

    def _refusal(self, spec: PodSpec, namespace: str) -> Refusal | None:
        for key, value in self.namespace_selectors.get(namespace, NO_LABELS).items():
            if spec.node_selector[key] != value:
                return Refusal(
                    "namespace-selector",
                    "pod node label selector conflicts with its namespace node label selector",
                    f"its nodeSelector has {key}={spec.node_selector[key]}, "
                    f"but the node-selector annotation of namespace {namespace} has {key}={value}",
                    f"remove {key} from the nodeSelector, or use another namespace",
                    ("nodeSelector", key),
                )
        ranges = self.ranges.get(namespace)
        return limit_ranges.refusal_of_pod(spec.resources, ranges) if ranges else None

    def _with_runtime(self, spec: PodSpec) -> PodSpec:
        if not spec.runtime_class:
            return spec
        runtime = self.runtimes.get(spec.runtime_class)
        if runtime is None and self._gaps.hides(RUNTIME_CLASS):
            cause = f"kubenear may not list RuntimeClass objects, and {spec.runtime_class} may limit the nodes"
            return replace(spec, unsupported=(*spec.unsupported, cause))
        if runtime is None:
            raise _no_class("runtimeClassName", "RuntimeClass", spec.runtime_class, self.runtimes)
        for key, value in runtime.node_selector.items():
            if spec.node_selector.get(key, value) != value:
                raise RejectedError(
                    "runtimeClassName", f"{runtime.name} needs {key}={value}, but the nodeSelector differs"
                )
        if spec.resources.overhead not in ((), runtime.overhead):
            raise RejectedError("overhead", f"differs from that of RuntimeClass {runtime.name}")
        return replace(
            spec,
            resources=replace(spec.resources, overhead=runtime.overhead),
            node_selector=Labels({**spec.node_selector, **runtime.node_selector}),
            tolerations=spec.tolerations + runtime.tolerations,
        )


def _without(spec: PodSpec, lacking: frozenset[GatedField]) -> PodSpec:
    """The spec as a server that lacks these fields would store it. If it would refuse the pod, so do we."""
    if POD_LEVEL_RESOURCES in lacking:
        spec = replace(
            spec, resources=replace(spec.resources, pod_requests=(), pod_limits=(), defaulted_pod_requests=())
        )
    if RESOURCE_CLAIMS in lacking:
        spec = replace(spec, device_claims=())
    if COMPARING_TOLERATIONS in lacking and any(each.comparison for each in spec.tolerations):
        refusal = "this Kubernetes release has no toleration operators Gt and Lt (spec.tolerations)"
        spec = replace(spec, unsupported=(*spec.unsupported, refusal))
    gates = {each.gate for each in lacking}
    return replace(spec, needed_features=tuple(each for each in spec.needed_features if each not in gates))


def _with_pod_level_defaults(resources: Resources) -> Resources:
    """A pod-level request that was not written is the containers' total, now that they have their defaults."""
    totals = container_totals(resources.containers, {})
    defaults = {name: totals[name] for name in resources.defaulted_pod_requests if name in totals}
    return replace(resources, pod_requests=tuple(sorted((dict(resources.pod_requests) | defaults).items())))


def _check_agreement(spec: PodSpec, named: PriorityClass) -> None:
    if spec.priority not in (None, named.value):
        raise RejectedError("priority", f"is {spec.priority}, but PriorityClass {named.name} sets {named.value}")
    if named.policy and spec.preemption_policy not in ("", named.policy):
        raise RejectedError("preemptionPolicy", f"differs from the {named.policy} of PriorityClass {named.name}")


@lru_cache(maxsize=1024)
def _with_default_tolerations(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    missing = list(_DEFAULT_TOLERATIONS)
    for each in tolerations:
        if each.effect is None or each.effect is Effect.NO_EXECUTE:
            missing = [default for default in missing if each.key not in ("", default.key)]
    return (*tolerations, *missing)


def _narrowed(term: PodTerm, labels: Labels) -> PodTerm:
    if term.selector is None:
        return term
    selector = term.selector.narrowed(term.match_label_keys, labels, Operator.IN)
    return replace(term, selector=selector.narrowed(term.mismatch_label_keys, labels, Operator.NOT_IN))
