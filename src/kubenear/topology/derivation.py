"""Which rule, and which path, gave a distance. The number itself is the one that placement uses."""

from itertools import pairwise

from kubenear.model.diagnostic import InputError, did_you_mean, level_noun, plural, quoted, some
from kubenear.model.network import plain_number
from kubenear.results.topology import Derivation, Hop
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network, Vertex

_Why = tuple[int | None, str, tuple[Hop, ...]]


def derive(network: Network, one: str, other: str, level: str | None, metric: str | None) -> Derivation:
    """Each name is a domain's, `KEY=VALUE`, or one that only the matrix has. Raises InputError."""
    if metric is not None or network.metrics:
        metric = metric or network.default_metric
        if metric not in network.metrics:
            known = (
                f"choose one of {some(network.metrics, 8)} with --metric" if network.metrics else "it has no distances"
            )
            raise InputError(f"the matrix has no metric {quoted(metric)}; {known}")
    source, target = (_lifted(network, _find(network, name), level) for name in (one, other))
    keys = {each[0] for each in (source, target) if not isinstance(each, str)}
    if len(keys) > 1:
        wider = min(keys, key=network.domains.keys.index)
        raise InputError(f"they are of different levels; for their {plural(level_noun(wider))}, add --level {wider}")
    near, far = (target, source) if isinstance(target, str) else (source, target)
    if isinstance(far, str):
        graph = network.graph(metric or "")
        distance = round(float(graph.distances(near)[graph.vertices.get(far, -1)]), 9)
    else:
        distance = network.distances(far[0], near, metric or "").item(far[1])
    rule, reason, path = _why(network, source, target, metric)
    return Derivation(
        source=network.name_of(source),
        target=network.name_of(target),
        level=min(keys, default=None),
        metric=metric,
        matrix_version=network.matrix.version,
        distance=None if distance == UNKNOWN else plain_number(distance),
        rule=rule,
        reason=reason,
        path=path,
    )


def _find(network: Network, text: str) -> Vertex:
    key, equals, name = text.rpartition("=")
    found = [each for each in network.domains.named(name) if not equals or each[0] == key]
    if len(found) > 1:
        choices = some((f"{key}={network.domains.level(key).full_name(number)}" for key, number in found), 6)
        raise InputError(f"{quoted(text)} fits several domains; write one of {choices}")
    if found or (name in network.fits and not network.fits[name]):
        return found[0] if found else name
    known = [
        *network.fits,
        *(value for key in network.domains.carried for value in network.domains.level(key).by_value),
    ]
    raise InputError(
        f"{quoted(text)} is no domain of any node, and the matrix does not name it{did_you_mean(name, known)}"
    )


def _lifted(network: Network, vertex: Vertex, level: str | None) -> Vertex:
    if level is None or isinstance(vertex, str) or vertex[0] == level:
        return vertex
    wider, name = network.domains.wider(vertex[0]), network.name_of(vertex)
    if level not in wider:
        raise InputError(f"--level: {quoted(level)} is not a level above {name}{did_you_mean(level, wider)}")
    if (parent := network.domains.parents(vertex[0], level).item(vertex[1])) == NOWHERE:
        raise InputError(f"{name} is in no domain of {level}, so its distance there is unknown")
    return level, parent


def _why(network: Network, source: Vertex, target: Vertex, metric: str | None) -> _Why:
    if source == target:
        return 1, "they are the same domain", ()
    parents = [] if isinstance(source, str) or isinstance(target, str) else _parents(network, source, target)
    if metric is None:
        apart = [level_noun(key) for key, one, other in reversed(parents) if one != other or one == NOWHERE]
        more = f", plus 1 for each wider level at which they are apart: {', '.join(apart)}" if apart else ""
        return None, f"there are no distances in a matrix, so it is the label distance: 1{more}", ()
    if path := _path(network, source, target, metric):
        return (2, "the matrix lists the pair", path) if len(path) == 1 else (3, "it is the shortest path", path)
    placed = [(key, one, other) for key, one, other in parents if NOWHERE not in (one, other)]
    for key, one, other in placed:
        if one != other and (path := _path(network, (key, one), (key, other), metric)):
            return 4, f"the matrix gives none for them, so it is that of their {plural(level_noun(key))}", path
    for key, one, other in placed:
        distances = network.direct(key, (key, one), metric).copy()
        distances[one] = UNKNOWN
        if one == other and distances.min() < UNKNOWN:
            noun = level_noun(key)
            reason = f"the matrix gives none for them, so it is that from their {noun} to the nearest other {noun}"
            return 5, reason, _path(network, (key, one), (key, int(distances.argmin())), metric)
    absent = [network.name_of(each) for each in (source, target) if each not in network.graph(metric).vertices]
    cause = "no path joins them" if network.graph(metric).paths else "it does not list the pair, and paths are off"
    return 6, f"the matrix has no entry for {' or '.join(absent)}" if absent else f"in the matrix, {cause}", ()


def _parents(network: Network, source: tuple[str, int], target: tuple[str, int]) -> list[tuple[str, int, int]]:
    """Each wider level, the narrowest first, with the domains that the two lie in."""
    by_level = ((key, network.domains.parents(source[0], key)) for key in reversed(network.domains.wider(source[0])))
    return [(key, parents.item(source[1]), parents.item(target[1])) for key, parents in by_level]


def _path(network: Network, source: Vertex, target: Vertex, metric: str) -> tuple[Hop, ...]:
    graph = network.graph(metric)
    return tuple(
        Hop(network.name_of(one), network.name_of(other), plain_number(graph.listed(one, other)))
        for one, other in pairwise(graph.path(source, target))
    )
