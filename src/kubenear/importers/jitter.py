"""Keeping a measured matrix, and so its version, the same while the network only jitters."""

from kubenear.importers.fabric import Fabric
from kubenear.importers.naming import Naming
from kubenear.model.diagnostic import counted, some
from kubenear.model.network import Matrix, plain_number


def round_distances(fabric: Fabric, digits: int) -> None:
    """To that many significant digits."""
    fabric.links = {key: float(f"{value:.{digits}g}") for key, value in fabric.links.items()}


def keep_previous_distances(
    fabric: Fabric, naming: Naming, metric: str, previous: Matrix, where: str, tolerance: float, digits: int
) -> None:
    """Keeps each previous distance from which the measurement is within `tolerance`, a fraction, and rounds the rest.

    The measurement is compared with what was published, so a slow drift does add up to a change.
    `where` says in messages which matrix the previous one is.
    """
    before: dict[frozenset[str], float] = {}
    for link in previous.links:
        if link.metric == metric and link.source != link.target:
            pair = frozenset((link.source, link.target))
            before[pair] = max(link.distance, before.get(pair, 0))
    measured = fabric.links
    round_distances(fabric, digits)
    changes = []
    kept = added = 0
    for key, value in measured.items():
        ends, _ = key
        pair = frozenset(naming.names[end] for end in ends)
        old = before.pop(pair, None)
        if old is None:
            added += 1
        elif abs(value - old) <= tolerance * old or fabric.links[key] == old:
            fabric.links[key] = old
            kept += 1
        else:
            changes.append(f"{_shown(pair)} from {plain_number(old)} to {plain_number(fabric.links[key])}")
    note = f"against {where}: {counted(kept, 'distance')} kept, {added:,} new, {len(changes):,} changed"
    fabric.note(f"{note}: {some(sorted(changes), 5)}" if changes else note)
    if before:
        fabric.warn(f"in {where}, but not measured now, and so dropped: {some(sorted(map(_shown, before)), 5)}")
    if others := sorted({link.metric for link in previous.links} - {metric}):
        fabric.warn(f"{where} has distances in {some(others)}, which the new matrix lacks")


def _shown(pair: frozenset[str]) -> str:
    return " to ".join(sorted(pair))
