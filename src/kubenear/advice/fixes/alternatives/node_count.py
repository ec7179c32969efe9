"""How many new nodes the whole workload needs."""

from collections.abc import Sequence
from typing import NamedTuple

from kubenear.advice.fixes.alternatives.context import AlternativeContext
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.whatif.growth import add_nodes, daemons_of
from kubenear.model.node import Node

_MOST_ROUNDS = 3
_MOST_COPIES = 100


class Growth(NamedTuple):
    copies: int
    """Of each model."""
    forecast: Forecast


def least_growth(context: AlternativeContext, models: Sequence[Node]) -> Growth | None:
    """Add copies of the models while more of the wanted replicas then run. None if one of each is not safe.

    Each round goes by how many replicas a copy took in the round before.
    """
    before, copies = context.replicas.before, 1
    best: Growth | None = None
    for _ in range(_MOST_ROUNDS):
        forecast = _with_copies(context, models, copies)
        if forecast is None or (best and forecast.updated <= best.forecast.updated):
            break
        gain, lacking = forecast.updated - before.updated, forecast.replicas - forecast.updated
        if best and lacking:
            # Something other than room stopped it, and perhaps before the last copy was of use.
            enough = -(-gain * best.copies // max(1, best.forecast.updated - before.updated))
            fewer = _with_copies(context, models, enough) if enough < copies else None
            if fewer and fewer.updated == forecast.updated:
                return Growth(enough, fewer)
        best = Growth(copies, forecast)
        if gain <= 0 or not lacking or copies == _MOST_COPIES:
            break
        copies = min(_MOST_COPIES, copies - (-lacking * copies // gain))
    return best


def _with_copies(context: AlternativeContext, models: Sequence[Node], copies: int) -> Forecast | None:
    with context.cluster.trial():
        for model in models:
            added = add_nodes(context.advice, model, copies, daemons_of(context.advice, model))
        forecast = context.replicas.with_same_template(has_rivals=False)
        return None if hazard_of(context.advice, context.pod, added[0].name, forecast) else forecast
