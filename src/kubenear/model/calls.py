"""The calls that a pod declares with `near`, and how a Service routes them."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from kubenear.model.identity import DEPLOYMENT, SERVICE, STATEFUL_SET

SHORT_KINDS = {SERVICE.kind: "svc", DEPLOYMENT.kind: "deploy", STATEFUL_SET.kind: "sts"}
"""The kinds that a pod can call, each with the name that kubectl has for it."""


class ObjectName(NamedTuple):
    """A Service or a workload."""

    kind: str
    namespace: str
    """In an annotation it is empty for the pod's own."""
    name: str

    def __str__(self) -> str:
        """As `near` takes it."""
        kind = SHORT_KINDS.get(self.kind, self.kind.lower())
        return "/".join(filter(None, (kind, self.namespace, self.name)))


class Call(NamedTuple):
    target: ObjectName
    weight: float = 1.0


class NearCalls(Struct, frozen=True, cache_hash=True):
    """What `near` and the annotations that go with it say."""

    calls: tuple[Call, ...] = ()
    follows_callers: bool = False
    """True for the item `callers`."""
    level: str | None = None
    """None for the default, which depends on the levels that the nodes carry."""
    metric: str | None = None
    max_distance: float | None = None
    """It bounds the pod's own calls, and not those to it."""

    def made_from(self, namespace: str) -> list[Call]:
        """The calls of a pod in this namespace. Every target has its namespace, and none is listed twice."""
        weights: dict[ObjectName, float] = {}
        for target, weight in self.calls:
            whole = ObjectName(target.kind, target.namespace or namespace, target.name)
            weights[whole] = weights.get(whole, 0.0) + weight
        return [Call(target, weight) for target, weight in weights.items()]


class Scope(Enum):
    """The part of the cluster, around a caller, in which kube-proxy looks for endpoints."""

    NODE = auto()
    ZONE = auto()
    CLUSTER = auto()


class Routing(Enum):
    """Which of a target's pods a call can reach. The values are what `topology traffic` prints."""

    ANYWHERE = "Cluster"
    PREFER_SAME_ZONE = "PreferSameZone"
    PREFER_SAME_NODE = "PreferSameNode"
    LOCAL = "Local"
    HEADLESS = "Headless"
    """Its callers get every pod's address, and kube-proxy plays no part."""

    @property
    def depends_on_caller(self) -> bool:
        return self.scopes != (Scope.CLUSTER,)

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """Narrowest first. A call is shared evenly among the pods of the first scope that has any.

        kube-proxy passes over the zone if any of the pods is on a node without one.
        """
        return _SCOPES[self]


_SCOPES = {
    Routing.ANYWHERE: (Scope.CLUSTER,),
    Routing.PREFER_SAME_ZONE: (Scope.ZONE, Scope.CLUSTER),
    Routing.PREFER_SAME_NODE: (Scope.NODE, Scope.ZONE, Scope.CLUSTER),
    Routing.LOCAL: (Scope.NODE,),
    Routing.HEADLESS: (Scope.CLUSTER,),
}
