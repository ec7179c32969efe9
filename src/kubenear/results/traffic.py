"""What `topology traffic` returns. Field names are the keys of the JSON output."""

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic
from kubenear.results.topology import Overview


class CallTraffic(Struct, frozen=True, kw_only=True):
    """The calls from one workload to one target."""

    caller: str
    target: str
    """These two are `KIND/NAMESPACE/NAME`."""
    weight: float
    routing: str
    level: str
    metric: str | None
    """None for label distances."""
    caller_pods: int
    target_pods: int
    distance: float | None
    """The mean. None if any part of it is unknown, or the target has no placed pod."""
    cost: float | None
    crossing: dict[str, float | None]
    """By level, the share of the calls that leaves the caller's domain, from 0 to 1."""


class TrafficTotal(Struct, frozen=True, kw_only=True):
    """Over the calls whose target has a placed pod. What is unknown is left out of each figure."""

    weight: float
    unknown_weight: float
    """The part of `weight` whose distance is unknown."""
    cost: float
    distance: float | None
    crossing: dict[str, float | None]


class RoutingAdvice(Struct, frozen=True, kw_only=True):
    """What a Service's trafficDistribution would change, with every pod left where it is."""

    service: str
    traffic_distribution: str
    zone_crossing_before: float
    zone_crossing_after: float
    cost_before: float
    cost_after: float
    busiest_pod_before: float
    busiest_pod_after: float
    """The largest share of the Service's declared calls that one of its pods gets."""


class Traffic(Struct, frozen=True, kw_only=True):
    matrix_version: str | None
    levels: tuple[str, ...]
    """Those that nodes carry, widest first."""
    total: TrafficTotal
    calls: tuple[CallTraffic, ...]
    """The costliest first."""
    advice: tuple[RoutingAdvice, ...]
    total_with_advice: TrafficTotal | None
    """If all of the advice were taken."""
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return True


class TopologyPage(Struct, frozen=True):
    overview: Overview
    traffic: Traffic
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return True
