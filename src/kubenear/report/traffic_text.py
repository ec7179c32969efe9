"""The answer of `topology traffic`, for a person."""

from kubenear.model.diagnostic import counted, level_noun, plural
from kubenear.model.labels import ZONE
from kubenear.model.network import PREFIX
from kubenear.report.layout import first_that_fits, paragraphs, table, wrapped
from kubenear.results.traffic import CallTraffic, RoutingAdvice, Traffic

_LIMITS = ((16, 4), (12, 3), (10, 2), (8, 2), (6, 1), (3, 1))
"""How many calls, and Services to change, a draft shows."""


def number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if 100 <= value < 1e15 else f"{value:.3g}"


def percent(share: float | None) -> str:
    """It is 0% or 100% only if that is exact."""
    if share is None:
        return "?"
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def short_names(traffic: Traffic) -> dict[str, str]:
    """Each caller's and target's name, without the namespace if all are in one."""
    names = {name for call in traffic.calls for name in (call.caller, call.target)}
    parts = {name: name.split("/") for name in names}
    if len({each[1] for each in parts.values()}) > 1:
        return {name: name for name in names}
    return {name: f"{each[0]}/{each[2]}" for name, each in parts.items()}


def verdict(traffic: Traffic) -> str:
    total, calls = traffic.total, counted(len(traffic.calls), "declared call")
    if not total.weight:
        return f"{calls}, but no target has a placed pod."
    measures = {(call.level, call.metric) for call in traffic.calls}
    measure = ""
    if len(measures) == 1:
        ((level, metric),) = measures
        measure = f" between {plural(level_noun(level))} ({metric or 'by labels'})"
    text = f"{calls}: total cost {number(total.cost)}, mean distance {number(total.distance)}{measure}."
    if total.crossing.get(ZONE) is not None:
        text += f" {percent(total.crossing[ZONE])} of the traffic crosses zones."
    if total.unknown_weight:
        text += f" That leaves out {percent(total.unknown_weight / total.weight)}, whose distance is unknown."
    return text


def advice_sentences(traffic: Traffic, most: int | None) -> list[str]:
    """What routing by zone would change in all, and then for each Service."""
    after = traffic.total_with_advice
    if after is None:
        return []
    names, total, shown = short_names(traffic), traffic.total, traffic.advice[:most]
    changes = f"the total cost from {number(total.cost)} to {number(after.cost)}"
    if ZONE in total.crossing:
        shares = f"from {percent(total.crossing[ZONE])} to {percent(after.crossing[ZONE])}"
        changes = f"the share that crosses zones {shares}, and {changes}"
    services = names[shown[0].service] if len(traffic.advice) == 1 else counted(len(traffic.advice), "Service")
    sentences = [
        "Default routing, not placement, sends some calls across zones. With no pod moved, "
        f"trafficDistribution: {shown[0].traffic_distribution} on {services} would take {changes}.",
        *(_about_service(each, names[each.service]) for each in shown),
    ]
    if len(shown) < len(traffic.advice):
        sentences.append(f"... and {counted(len(traffic.advice) - len(shown), 'more Service')}; see --all.")
    return sentences


def _about_service(advice: RoutingAdvice, name: str) -> str:
    text = (
        f"{name}: {percent(advice.zone_crossing_after)} would cross zones, not {percent(advice.zone_crossing_before)}"
    )
    if percent(advice.busiest_pod_after) == percent(advice.busiest_pod_before):
        return f"{text}."
    shares = f"{percent(advice.busiest_pod_after)} of its calls, not {percent(advice.busiest_pod_before)}"
    return f"{text}, but its busiest pod would get {shares}."


def distance_of(call: CallTraffic) -> str:
    return number(call.distance) if call.target_pods else "no pod"


def traffic_text(traffic: Traffic, width: int, everything: bool) -> str:
    """Fits one screen unless `everything` is asked for."""
    if not traffic.calls:
        return "\n".join(wrapped(f"No placed pod declares a call. Pods do that with {PREFIX}near.", width))

    def draft(most_calls: int | None, most_services: int | None) -> str:
        advice = advice_sentences(traffic, most_services)
        lines = [line for index, each in enumerate(advice) for line in wrapped(each, width, indent=2 if index else 0)]
        return paragraphs(wrapped(verdict(traffic), width), _calls_table(traffic, most_calls), lines)

    if everything:
        return draft(None, None)
    return first_that_fits((draft(*limits) for limits in _LIMITS), width)


def _calls_table(traffic: Traffic, most: int | None) -> list[str]:
    names, shown, total = short_names(traffic), traffic.calls[:most], traffic.total
    rows = []
    for call in shown:
        shares = [percent(call.crossing[key]) if call.target_pods else "" for key in traffic.levels]
        rows.append((names[call.caller], names[call.target], number(call.weight), distance_of(call), *shares))
    if len(traffic.calls) > 1 and total.weight:
        shares = [percent(total.crossing[key]) for key in traffic.levels]
        rows.append(("all", "", number(total.weight), number(total.distance), *shares))
    crossings = (f"X-{level_noun(key).upper()}" for key in traffic.levels)
    lines = table(("CALLER", "TARGET", "WEIGHT", "DISTANCE", *crossings), rows, text_columns=2)
    if len(shown) < len(traffic.calls):
        lines.insert(len(shown) + 1, f"... and {counted(len(traffic.calls) - len(shown), 'cheaper call')}; see --all.")
    return lines
