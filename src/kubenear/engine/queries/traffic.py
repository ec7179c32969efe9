"""How far the declared calls travel, and what routing by zone would change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from kubenear.engine.arrays import Floats
from kubenear.engine.calls.costs import DeclaredCall, declared_calls, endpoints_at, figures_of_call, rows_of_call
from kubenear.engine.state.calls import sites_of, usable_near
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import Routing
from kubenear.model.diagnostic import Diagnostic, counted, some
from kubenear.model.identity import SERVICE
from kubenear.model.labels import ZONE
from kubenear.model.network import plain_number
from kubenear.results.traffic import CallTraffic, RoutingAdvice, Traffic, TrafficTotal
from kubenear.topology.routing import DISTANCE, UNKNOWN_SHARE, Crossings

_LEAST_GAIN = 0.01
"""Advice has to keep at least this share of a Service's calls from crossing zones."""


class _Measured(NamedTuple):
    """A call with its weighted figures: for the distance, and for the crossing of each level."""

    call: DeclaredCall
    distance: Floats
    crossing: dict[str, Floats]


def traffic(cluster: Cluster) -> Traffic:
    levels = cluster.network.domains.carried
    measured = [_measured(cluster, call) for call in declared_calls(cluster)]
    advice, advised = [], []
    for _, of_target in groupby(measured, key=lambda each: each.call.target):
        before = list(of_target)
        found = _advice(cluster, before)
        advised += found[1] if found else before
        if found:
            advice.append(found[0])
    measured.sort(key=lambda each: (-round(each.distance.item(DISTANCE), 9), -round(each.call.weight, 9)))
    advice.sort(key=lambda each: each.cost_after - each.cost_before)
    return Traffic(
        matrix_version=cluster.network.matrix.version,
        levels=levels,
        total=_total(measured, levels),
        calls=tuple(_call_traffic(cluster, each, levels) for each in measured),
        advice=tuple(advice),
        total_with_advice=_total(advised, levels) if advice else None,
        warnings=tuple(_warnings(cluster, [each.call for each in measured])),
    )


def _measured(cluster: Cluster, call: DeclaredCall) -> _Measured:
    rows, zones = rows_of_call(cluster, call), cluster.nodes.label(ZONE).codes
    keys = dict.fromkeys((*cluster.network.domains.carried, ZONE))
    crossing = {key: figures_of_call(cluster, call, Crossings(cluster.network, key, "", zones, rows)) for key in keys}
    return _Measured(call, figures_of_call(cluster, call, sites_of(cluster, call.measure, rows)), crossing)


def _plain(number: float) -> float:
    return plain_number(round(float(number), 9))


def _mean(figures: Floats, call: DeclaredCall) -> float | None:
    if not call.endpoints or figures[UNKNOWN_SHARE] > 0:
        return None
    return _plain(figures[DISTANCE] / call.weight)


def _call_traffic(cluster: Cluster, measured: _Measured, levels: Sequence[str]) -> CallTraffic:
    call = measured.call
    return CallTraffic(
        caller=str(call.workload),
        target=str(call.target.name),
        weight=_plain(call.weight),
        routing=call.target.routing.value,
        level=call.measure.level or "",
        metric=call.measure.metric if cluster.network.metrics else None,
        caller_pods=len(call.callers),
        target_pods=len(call.endpoints),
        distance=_mean(measured.distance, call),
        cost=None if measured.distance[UNKNOWN_SHARE] > 0 else _plain(measured.distance[DISTANCE]),
        crossing={key: _mean(measured.crossing[key], call) for key in levels},
    )


def _total(measured: Sequence[_Measured], levels: Sequence[str]) -> TrafficTotal:
    weight = sum(each.call.weight for each in measured if each.call.endpoints)

    def mean_of_known(figures: list[Floats]) -> float | None:
        known = weight - sum(each[UNKNOWN_SHARE] for each in figures)
        return _plain(sum(each[DISTANCE] for each in figures) / known) if known > 1e-9 * weight else None

    return TrafficTotal(
        weight=_plain(weight),
        unknown_weight=_plain(sum(each.distance[UNKNOWN_SHARE] for each in measured)),
        cost=_plain(sum(each.distance[DISTANCE] for each in measured)),
        distance=mean_of_known([each.distance for each in measured]),
        crossing={key: mean_of_known([each.crossing[key] for each in measured]) for key in levels},
    )


def _advice(cluster: Cluster, before: list[_Measured]) -> tuple[RoutingAdvice, list[_Measured]] | None:
    """For the calls to one target, if it is a Service whose default routing sends calls across zones needlessly."""
    target = before[0].call.target
    if target.name.kind != SERVICE.kind or target.routing is not Routing.ANYWHERE:
        return None
    by_zone = target._replace(routing=Routing.PREFER_SAME_ZONE)
    after = [_measured(cluster, each.call._replace(target=by_zone)) for each in before]
    old, new = _total(before, [ZONE]), _total(after, [ZONE])
    old_share, new_share = old.crossing[ZONE], new.crossing[ZONE]
    if old_share is None or new_share is None or old_share - new_share < _LEAST_GAIN:
        return None
    advice = RoutingAdvice(
        service=str(target.name),
        traffic_distribution=by_zone.routing.value,
        zone_crossing_before=old_share,
        zone_crossing_after=new_share,
        cost_before=old.cost,
        cost_after=new.cost,
        busiest_pod_before=_busiest_share(cluster, [each.call for each in before]),
        busiest_pod_after=_busiest_share(cluster, [each.call for each in after]),
    )
    return advice, after


def _busiest_share(cluster: Cluster, calls: list[DeclaredCall]) -> float:
    """The largest share of these calls to one target that one of its pods gets."""
    rows, loads = cluster.nodes.rows, dict.fromkeys((pod.node for pod in calls[0].endpoints), 0.0)
    pods_on = Counter(pod.node for pod in calls[0].endpoints)
    for call in calls:
        sites = sites_of(cluster, call.measure, rows_of_call(cluster, call))
        endpoints = endpoints_at(cluster, sites, call.target, call.endpoints)
        by_zone: dict[int, tuple[int, float]] = {}
        for pod, weight in call.callers:
            site = sites.of_row(rows.get(pod.node))
            by_zone[sites.zones.item(site)] = site, weight + by_zone.get(sites.zones.item(site), (0, 0.0))[1]
        for site, weight in by_zone.values():
            reached = set(endpoints.reached_from(site))
            nodes = [name for name in pods_on if sites.of_row(rows.get(name)) in reached]
            count = sum(pods_on[name] for name in nodes)
            for name in nodes:
                loads[name] += weight / count
    return _plain(max(loads.values()) / sum(call.weight for call in calls))


def _warnings(cluster: Cluster, calls: list[DeclaredCall]) -> Iterator[Diagnostic]:
    if cluster.network.matrix.fault:
        yield Diagnostic("warning", cluster.network.matrix.fault)
    placed = (pod for pod in cluster.pods.by_key.values() if not pod.terminating)
    faulty = [pod.key for pod in placed if pod.network.fault or (pod.network.near and not usable_near(pod, cluster))]
    if faulty:
        whose = f"{counted(len(faulty), 'pod')} ({some(sorted(faulty), 2)})"
        yield Diagnostic("warning", f"the annotations of {whose} cannot be used, so no calls of theirs are counted")
    measures = {(call.measure.level, call.measure.metric) for call in calls}
    if len(measures) > 1:
        yield Diagnostic("note", "the total adds up distances at different levels or in different metrics")
