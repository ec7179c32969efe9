"""The objects that admission applies to pods, and the small ones that rules consult."""

from msgspec import Struct

from kubenear.manifests.readers.constraints import read_tolerations
from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.pods import PREEMPTION_POLICIES
from kubenear.manifests.readers.selectors import read_labels, read_selector
from kubenear.manifests.syntax.document import dig
from kubenear.model.calls import Routing
from kubenear.model.diagnostic import quoted
from kubenear.model.identity import SERVICE
from kubenear.model.inventory import BudgetStatus, DisruptionBudget, Namespace, SpreadSelector
from kubenear.model.labels import NAMESPACE_NAME, NO_LABELS, Labels, Selector, is_label_key, is_label_value
from kubenear.model.node import Toleration
from kubenear.model.quantity import Amounts, Share
from kubenear.model.quotas import Bounds, LimitRange

_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"


class PriorityClass(Struct, frozen=True):
    name: str
    value: int
    policy: str = PREEMPTION_POLICIES[0]
    default: bool = False


class RuntimeClass(Struct, frozen=True):
    name: str
    overhead: Amounts
    node_selector: Labels
    tolerations: tuple[Toleration, ...]


class SelectingNamespace(Namespace, frozen=True):
    """A namespace with the annotation that PodNodeSelector reads."""

    node_selector: Labels


def read_priority_class(header: Header) -> PriorityClass:
    root = header.root
    highest = (1 << 31) - 1 if header.name.startswith("system-") else 10**9
    value = root.integer("value", 0, low=-(1 << 31), high=highest)
    policy = root.choice("preemptionPolicy", PREEMPTION_POLICIES, PREEMPTION_POLICIES[0])
    return PriorityClass(header.name, value, policy, root.flag("globalDefault"))


def read_runtime_class(header: Header) -> RuntimeClass:
    overhead = read_amounts(header.root.section("overhead").section("podFixed"))
    scheduling = header.root.section("scheduling")
    selector, tolerations = read_labels(scheduling, "nodeSelector"), read_tolerations(scheduling, "tolerations")
    return RuntimeClass(header.name, tuple(sorted(overhead.items())), selector, tolerations)


def read_limit_range(header: Header) -> LimitRange:
    """As on the server, a container's default limit falls back on `max`, and its default request on that or `min`."""
    requests: dict[str, int] = {}
    limits: dict[str, int] = {}
    bounds = []
    for item in header.root.section("spec").sections("limits"):
        least, most, ratio = (read_amounts(item.section(key)) for key in ("min", "max", "maxLimitRequestRatio"))
        bounds.append(Bounds(item.text("type"), least, most, ratio))
        if item.text("type") == "Container":
            limit, request = read_amounts(item.section("default")), read_amounts(item.section("defaultRequest"))
            limits |= most | limit
            requests |= least | most | limit | request
    return LimitRange(header.namespace, header.name, requests, limits, tuple(bounds))


def read_namespace(header: Header) -> Namespace:
    labels = Labels({**header.labels, NAMESPACE_NAME: header.name})
    selector = _namespace_selector(header)
    return SelectingNamespace(header.name, labels, selector) if selector else Namespace(header.name, labels)


def _namespace_selector(header: Header) -> Labels:
    text = dig(header.metadata.value, ("annotations", _NODE_SELECTOR))
    if not (text and isinstance(text, str)):
        return NO_LABELS
    selector = {}
    for pair in text.split(","):
        key, equals, value = (each.strip() for each in pair.partition("="))
        if not (equals and is_label_key(key) and is_label_value(value)):
            message = f"{quoted(pair)} is not KEY=VALUE, so PodNodeSelector would refuse every pod of the namespace"
            header.metadata.warn(message, "annotations", _NODE_SELECTOR, code="invalid-field")
            return NO_LABELS
        selector[key] = value
    return Labels(selector)


def read_service(header: Header) -> SpreadSelector:
    spec = header.root.section("spec")
    selector = Selector.of(read_labels(spec, "selector"))
    return SpreadSelector(SERVICE.kind, header.namespace, header.name, selector, _routing(spec))


def _routing(spec: Field) -> Routing:
    """kube-proxy does not serve a headless Service, and ignores a trafficDistribution that it does not know."""
    if spec.text("clusterIP") == "None":
        return Routing.HEADLESS
    if spec.text("internalTrafficPolicy") == Routing.LOCAL.value:
        return Routing.LOCAL
    distribution = spec.text("trafficDistribution")
    if distribution in (Routing.PREFER_SAME_ZONE.value, "PreferClose"):
        return Routing.PREFER_SAME_ZONE
    return Routing.PREFER_SAME_NODE if distribution == Routing.PREFER_SAME_NODE.value else Routing.ANYWHERE


def _budget_status(status: Field, allowed: int) -> BudgetStatus | None:
    """None for no status, and for the zeros that `kubectl create --dry-run` prints and a new object has."""
    written = status.value
    signs = "observedGeneration", "conditions", "currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"
    is_placeholder = written.get("expectedPods") == 0 and not any(written.get(key) for key in signs)
    if is_placeholder or not (status.has("disruptionsAllowed") or written.get("conditions")):
        return None
    healthy, desired = written.get("currentHealthy"), written.get("desiredHealthy")
    spare = allowed
    if not allowed and isinstance(healthy, int) and isinstance(desired, int):
        spare = min(0, healthy - desired)
    failure = ""
    for condition in status.sections("conditions"):
        if condition.text("reason") == "SyncFailed":
            failure = condition.text("message", "SyncFailed")
    return BudgetStatus(spare, written.get("expectedPods") == 0, desired == 0, failure)


def read_budget(header: Header) -> DisruptionBudget:
    spec, status = header.root.section("spec"), header.root.section("status")
    allowed = status.integer("disruptionsAllowed", 0)
    return DisruptionBudget(
        header.namespace,
        header.name,
        read_selector(spec, "selector"),
        allowed,
        frozenset(status.section("disruptedPods").value),
        status=_budget_status(status, allowed),
        min_available=Share.of(spec.value.get("minAvailable")),
        max_unavailable=Share.of(spec.value.get("maxUnavailable")),
        frees_unready=spec.value.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
    )
