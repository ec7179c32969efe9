"""What is wrong between a matrix and the nodes' labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kubenear.model.diagnostic import closest, counted, level_noun, plural, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import RACK, SWITCH
from kubenear.results.topology import Finding
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network
from kubenear.topology.table import Table

_MOST_SUBJECTS = 1000
_MOST_COMPARED = 400_000
"""How many pairs of names are compared in looking for misspellings."""


def audit(network: Network, nodes: Sequence[str], measured: set[tuple[str, str]]) -> Iterator[Finding]:
    """`measured` holds the levels and metrics that pods measure at."""
    yield from _unlabelled_nodes(network, nodes)
    for name, found in network.fits.items():
        if len(found) > 1:
            yield Finding("ambiguous-name", "warning", network.ambiguity(name), (name,))
    yield from _unmatched_names(network)
    yield from _unknown_distances(network, measured)
    yield from _switches_spanning_racks(network)


def _unlabelled_nodes(network: Network, nodes: Sequence[str]) -> Iterator[Finding]:
    domains = network.domains
    if not set(domains.carried) - {HOSTNAME} and set(domains.keys) - {HOSTNAME}:
        message = f"no node has any of the levels {', '.join(key for key in domains.keys if key != HOSTNAME)}"
        yield Finding("unlabelled-node", "warning", f"{message}; label them, or give --levels", tuple(nodes))
    for key in domains.carried:
        rows = (domains.level(key).of_node == NOWHERE).nonzero()[0].tolist()
        unlabelled = tuple(nodes[row] for row in rows if key not in domains.labels[row])
        ambiguous = tuple(nodes[row] for row in rows if key in domains.labels[row])
        for names, cause in (
            (unlabelled, f"without {key}"),
            (ambiguous, f"whose {key} fits several domains, for lack of wider labels"),
        ):
            if names:
                message = f"{counted(len(names), 'node')} {cause}: {some(names, 5)}"
                yield Finding("unlabelled-node", "warning", message, names)


def _unmatched_names(network: Network) -> Iterator[Finding]:
    """The matrix's names that match no domain. One that paths lead through is only noted, unless it looks misspelt."""
    unmatched = [name for name, found in network.fits.items() if not found]
    neighbours = _path_neighbours(network)
    corrections = _corrections(network, unmatched)
    useless = tuple(name for name in unmatched if name in corrections or len(neighbours[name]) < 2)
    if useless:
        shown = (f"{name} (did you mean {corrections[name]}?)" if name in corrections else name for name in useless)
        message = f"no node carries {counted(len(useless), 'name')} of the matrix: {some(shown, 5)}"
        yield Finding("unmatched-name", "warning", message, useless)
    intermediate = tuple(sorted(set(unmatched) - set(useless)))
    if intermediate:
        message = f"paths lead through {counted(len(intermediate), 'name')} with no nodes: {some(intermediate, 5)}"
        yield Finding("unmatched-name", "note", message, intermediate)


def _path_neighbours(network: Network) -> defaultdict[str, set[str]]:
    """For each name in the matrix, the names that it is linked to in the metrics that have paths on."""
    neighbours: defaultdict[str, set[str]] = defaultdict(set)
    for link in network.matrix.links:
        if network.graph(link.metric).paths:
            neighbours[link.source].add(link.target)
            neighbours[link.target].add(link.source)
    return neighbours


def _corrections(network: Network, unmatched: list[str]) -> dict[str, str]:
    """For each unmatched name that is spelt much like a domain which the matrix leaves out, that domain's name."""
    named = {each for found in network.fits.values() for each in found}
    levels = {key for key, _ in named} or set(network.domains.carried) - {HOSTNAME}
    left_out = [
        network.name_of((key, number))
        for key in sorted(levels)
        for number in range(len(network.domains.level(key)))
        if (key, number) not in named
    ]
    corrections = {}
    for name in unmatched[: _MOST_COMPARED // (len(left_out) + 1)]:
        if similar := closest(name, left_out, 0.8):
            corrections[name] = similar
    return corrections


def _unknown_distances(network: Network, measured: set[tuple[str, str]]) -> Iterator[Finding]:
    for key, metric in sorted(_levels_in_use(network, measured)):
        level = network.domains.level(key)
        count, pairs = _unknown_pairs(Table(network, key, metric, np.arange(len(level))))
        if count:
            names = tuple(f"{level.name(one)} to {level.name(other)}" for one, other in pairs)
            total = len(level) * (len(level) - 1) // 2
            what = f"{count:,} of {counted(total, 'pair')} of {plural(level_noun(key))}"
            examples = ", ".join(names[:3]) + (", ..." if count > 3 else "")
            yield Finding("unknown-distance", "warning", f"no {metric} distance for {what}: {examples}", names)


def _levels_in_use(network: Network, measured: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """The levels, each with a metric, that the matrix has entries for or that pods measure at."""
    in_use = {(key, metric) for key, metric in measured if key in network.domains.carried and metric in network.metrics}
    for link in network.matrix.links:
        for found in (network.fits[link.source], network.fits[link.target]):
            if len(found) == 1:
                key, _ = found[0]
                in_use.add((key, link.metric))
    return in_use


def _unknown_pairs(table: Table) -> tuple[int, list[tuple[int, int]]]:
    """How many pairs of domains have no distance, and some of them. The domains that lack the most come first."""
    unknown = table.between == UNKNOWN
    lacking = (unknown @ np.bincount(table.family) - unknown.diagonal()).take(table.family)
    count = int(lacking.sum()) // 2
    pairs: list[tuple[int, int]] = []
    done = np.zeros(len(lacking), dtype=np.bool_)
    for domain in (-lacking).argsort(kind="stable").tolist():
        if len(pairs) >= min(count, _MOST_SUBJECTS):
            break
        done[domain] = True
        others = (unknown[table.family[domain]].take(table.family) & ~done).nonzero()[0]
        pairs += [(domain, other) for other in others.tolist()]
    return count, pairs[:_MOST_SUBJECTS]


def _switches_spanning_racks(network: Network) -> Iterator[Finding]:
    domains = network.domains
    if SWITCH not in domains.carried or RACK not in domains.wider(SWITCH):
        return
    pairs = zip(domains.level(SWITCH).paths, domains.parents(SWITCH, RACK).tolist(), strict=True)
    racks = Counter(str(path[-1]) for path, rack in pairs if rack != NOWHERE)
    names = tuple(sorted(name for name, count in racks.items() if count > 1))
    if names:
        examples = some((f"{name} in {racks[name]}" for name in names), 5)
        effect = "each rack's counts as a switch of its own, so anti-affinity does not keep them apart"
        message = f"the same switch is in several racks ({examples}); {effect}"
        yield Finding("switch-spans-racks", "warning", message, names)
