"""The objects that admission applies to pods, and the small ones that rules consult."""

from msgspec import Struct

from kubenear.manifests.constraints import read_tolerations
from kubenear.manifests.containers import read_amounts
from kubenear.manifests.metadata import Header
from kubenear.manifests.pods import PREEMPTION_POLICIES
from kubenear.manifests.selectors import read_labels, read_selector
from kubenear.model.inventory import Budget, Namespace, PodSet
from kubenear.model.labels import NAMESPACE_NAME, Labels, Selector
from kubenear.model.node import Toleration
from kubenear.model.quantity import Amounts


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


class LimitRange(Struct, frozen=True):
    """The defaults for a container, in thousandths."""

    namespace: str
    requests: dict[str, int]
    limits: dict[str, int]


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
    requests: dict[str, int] = {}
    limits: dict[str, int] = {}
    for item in header.root.section("spec").sections("limits"):
        if item.text("type") == "Container":
            least, most, limit, request = (
                read_amounts(item.section(key)) for key in ("min", "max", "default", "defaultRequest")
            )
            limits |= most | limit
            requests |= least | most | limit | request
    return LimitRange(header.namespace, requests, limits)


def read_namespace(header: Header) -> Namespace:
    return Namespace(header.name, Labels({**header.labels, NAMESPACE_NAME: header.name}))


def read_service(header: Header) -> PodSet:
    selector = Selector.of(read_labels(header.root.section("spec"), "selector"))
    return PodSet("Service", header.namespace, header.name, selector)


def read_budget(header: Header) -> Budget:
    selector, status = read_selector(header.root.section("spec"), "selector"), header.root.section("status")
    disrupted = frozenset(status.section("disruptedPods").value)
    return Budget(header.namespace, header.name, selector, status.integer("disruptionsAllowed", 0), disrupted)
