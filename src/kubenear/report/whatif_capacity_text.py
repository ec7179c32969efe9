"""How many more replicas fit, for a person."""

from kubenear.model.diagnostic import counted, some
from kubenear.report.layout import paragraphs, wrapped
from kubenear.results.whatif import CapacityForecast


def capacity_text(capacity: CapacityForecast, width: int, everything: bool) -> str:
    more = f"{'' if capacity.exact else 'At least '}{capacity.more:,} more"
    verb = "fits" if capacity.more == 1 else "fit"
    beside = f"beside the {capacity.placed:,} placed; the target is {capacity.target:,}"
    lines = wrapped(f"{more} of {capacity.workload} {verb}, {beside}.", width)
    if limits := [f"{name} on {counted(nodes, 'node')}" for name, nodes in capacity.runs_out.items()]:
        lines += wrapped(f"What runs out: {some(limits, len(limits) if everything else 5)}.", width)
    if capacity.cause:
        lines += wrapped(f"The next does not fit: {capacity.cause.summary}.", width)
        for fact in capacity.cause.facts:
            lines += wrapped(fact, width, indent=2)
    return paragraphs(lines, _growth(capacity, width, everything))


def _growth(capacity: CapacityForecast, width: int, everything: bool) -> list[str]:
    """How many new nodes the target needs, if that was asked."""
    growth = capacity.growth
    if growth is None:
        return []
    replicas = counted(capacity.target, "replica")
    if growth.nodes == 0:
        return wrapped(f"No new node is needed for {replicas}; --replicas sets another target.", width)
    if growth.nodes is None:
        cause = f": {growth.cause.summary}" if growth.cause else ""
        text = f"No number of nodes like {growth.like} reaches {capacity.target:,}{cause}."
    else:
        text = f"{replicas} need {counted(growth.nodes, 'more node')} like {growth.like}."
    if growth.daemons:
        text += f" Each also runs {some(growth.daemons, len(growth.daemons) if everything else 4)}."
    return wrapped(text, width)
