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


def audit(network: Network, nodes: Sequence[str], measured: set[tuple[str, str]]) -> Iterator[Finding]:
    """`measured` holds the levels and metrics that pods measure at."""
    yield from _labels(network, nodes)
    for name, found in network.fits.items():
        if len(found) > 1:
            yield Finding("ambiguous-name", "warning", network.ambiguity(name), (name,))
    yield from _strangers(network)
    yield from _gaps(network, measured)
    yield from _spanning(network)


def _labels(network: Network, nodes: Sequence[str]) -> Iterator[Finding]:
    domains = network.domains
    if not set(domains.carried) - {HOSTNAME} and set(domains.keys) - {HOSTNAME}:
        message = f"no node has any of the levels {', '.join(key for key in domains.keys if key != HOSTNAME)}"
        yield Finding("unlabelled-node", "warning", f"{message}; label them, or give --levels", tuple(nodes))
    for key in domains.carried:
        homeless = (domains.level(key).of_node == NOWHERE).nonzero()[0].tolist()
        for labelled, cause in (
            (False, f"without {key}"),
            (True, f"whose {key} fits several domains, for lack of wider labels"),
        ):
            if names := tuple(nodes[row] for row in homeless if (key in domains.labels[row]) == labelled):
                yield Finding(
                    "unlabelled-node", "warning", f"{counted(len(names), 'node')} {cause}: {some(names, 5)}", names
                )


def _strangers(network: Network) -> Iterator[Finding]:
    """A name with no nodes is of use only if paths lead through it."""
    around: defaultdict[str, set[str]] = defaultdict(set)
    for link in network.matrix.links:
        if network.graph(link.metric).paths:
            around[link.source].add(link.target)
            around[link.target].add(link.source)
    strangers = [name for name, found in network.fits.items() if not found]
    named = {each for found in network.fits.values() for each in found}
    levels = {key for key, _ in named} or set(network.domains.carried) - {HOSTNAME}
    forgotten = [
        network.name_of((key, number))
        for key in sorted(levels)
        for number in range(len(network.domains.level(key)))
        if (key, number) not in named
    ]
    meant = {name: closest(name, forgotten, 0.8) for name in strangers[: _MOST_COMPARED // (len(forgotten) + 1)]}
    if idle := tuple(name for name in strangers if meant.get(name) or len(around[name]) < 2):
        told = (f"{name} (did you mean {meant[name]}?)" if meant.get(name) else name for name in idle)
        yield Finding(
            "unmatched-name",
            "warning",
            f"no node carries {counted(len(idle), 'name')} of the matrix: {some(told, 5)}",
            idle,
        )
    if hubs := tuple(sorted(set(strangers) - set(idle))):
        yield Finding(
            "unmatched-name",
            "note",
            f"paths lead through {counted(len(hubs), 'name')} with no nodes: {some(hubs, 5)}",
            hubs,
        )


def _gaps(network: Network, measured: set[tuple[str, str]]) -> Iterator[Finding]:
    spoken = {
        (found[0][0], link.metric)
        for link in network.matrix.links
        for found in (network.fits[link.source], network.fits[link.target])
        if len(found) == 1
    }
    for key, metric in sorted(
        spoken | {each for each in measured if each[0] in network.domains.carried and each[1] in network.metrics}
    ):
        level = network.domains.level(key)
        table = Table(network, key, metric, np.arange(len(level)))
        sizes, unknown = np.bincount(table.family), table.between == UNKNOWN
        lacking = (unknown @ sizes - unknown.diagonal()).take(table.family)
        if count := int(lacking.sum()) // 2:
            pairs: list[str] = []
            done = np.zeros(len(level), dtype=np.bool_)
            for domain in (-lacking).argsort(kind="stable").tolist():
                done[domain] = True
                others = (unknown[table.family[domain]].take(table.family) & ~done).nonzero()[0][
                    : _MOST_SUBJECTS - len(pairs)
                ]
                pairs += [f"{level.name(domain)} to {level.name(other)}" for other in others.tolist()]
            total = len(level) * (len(level) - 1) // 2
            what = f"{count:,} of {counted(total, 'pair')} of {plural(level_noun(key))}"
            yield Finding(
                "unknown-distance",
                "warning",
                f"no {metric} distance for {what}: {', '.join(pairs[:3])}{', ...' * (count > 3)}",
                tuple(pairs),
            )


def _spanning(network: Network) -> Iterator[Finding]:
    domains = network.domains
    if SWITCH in domains.carried and RACK in domains.wider(SWITCH):
        pairs = zip(domains.level(SWITCH).paths, domains.parents(SWITCH, RACK).tolist(), strict=True)
        racks = Counter(str(path[-1]) for path, rack in pairs if rack != NOWHERE)
        if names := tuple(sorted(name for name, count in racks.items() if count > 1)):
            told = some((f"{name} in {racks[name]}" for name in names), 5)
            effect = "each rack's counts as a switch of its own, so anti-affinity does not keep them apart"
            yield Finding(
                "switch-spans-racks", "warning", f"the same switch is in several racks ({told}); {effect}", names
            )
