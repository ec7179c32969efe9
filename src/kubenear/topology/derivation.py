"""Which rule, and which path, gave a distance. The number and the rule both come from the Network that places pods."""

from itertools import pairwise
from typing import NamedTuple

from kubenear.model.diagnostic import InputError, did_you_mean, level_noun, plural, quoted, some
from kubenear.model.network import plain_number
from kubenear.results.topology import Derivation, Hop
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import DistanceRule, Network, Vertex


class _Reason(NamedTuple):
    rule: int | None
    """Its number in docs/topology.md. None for a label distance."""
    text: str
    path: tuple[Hop, ...] = ()


_SAME_DOMAIN = _Reason(1, "they are the same domain")


def derive(network: Network, one: str, other: str, level: str | None, metric: str | None) -> Derivation:
    """Each name is a domain's, `KEY=VALUE`, or one that only the matrix has. Raises InputError.

    With `level`, the distance is that between the domains of that level in which the two lie.
    """
    metric = _checked_metric(network, metric)
    source = _at_level(network, _find(network, one), level)
    target = _at_level(network, _find(network, other), level)
    common_level = _common_level(network, source, target)
    distance = _distance(network, source, target, metric or "")
    if metric is None:
        reason = _label_reason(network, source, target)
    elif distance == UNKNOWN and source != target:
        reason = _unknown_reason(network, source, target, metric)
    else:
        reason = _matrix_reason(network, source, target, metric)
    return Derivation(
        source=network.name_of(source),
        target=network.name_of(target),
        level=common_level,
        metric=metric,
        matrix_version=network.matrix.version,
        distance=None if distance == UNKNOWN else plain_number(distance),
        rule=reason.rule,
        reason=reason.text,
        path=reason.path,
    )


def _checked_metric(network: Network, metric: str | None) -> str | None:
    """The metric to measure by, or None for label distances."""
    if metric is None and not network.metrics:
        return None
    metric = metric or network.default_metric
    if metric not in network.metrics:
        known = f"choose one of {some(network.metrics, 8)} with --metric" if network.metrics else "it has no distances"
        raise InputError(f"the matrix has no metric {quoted(metric)}; {known}")
    return metric


def _find(network: Network, text: str) -> Vertex:
    wanted_key, equals, name = text.rpartition("=")
    if not equals:
        found = network.domains.named(name)
    elif wanted_key in network.domains.carried:
        found = [(wanted_key, number) for number in network.domains.level(wanted_key).named(name)]
    else:
        found = []
    if len(found) > 1:
        choices = some((f"{key}={network.domains.level(key).full_name(number)}" for key, number in found), 6)
        raise InputError(f"{quoted(text)} fits several domains; write one of {choices}")
    if found:
        return found[0]
    if name in network.fits and not network.fits[name]:
        return name
    values = (value for key in network.domains.carried for value in network.domains.level(key).by_value)
    suggestion = did_you_mean(name, [*network.fits, *values])
    raise InputError(f"{quoted(text)} is no domain of any node, and the matrix does not name it{suggestion}")


def _at_level(network: Network, vertex: Vertex, level: str | None) -> Vertex:
    """The domain of `level` that this one lies in."""
    if level is None or isinstance(vertex, str):
        return vertex
    key, number = vertex
    if key == level:
        return vertex
    wider = network.domains.wider(key)
    name = network.name_of(vertex)
    if level not in wider:
        raise InputError(f"--level: {quoted(level)} is not a level above {name}{did_you_mean(level, wider)}")
    parent = network.domains.parents(key, level).item(number)
    if parent == NOWHERE:
        raise InputError(f"{name} is in no domain of {level}, so its distance there is unknown")
    return level, parent


def _common_level(network: Network, source: Vertex, target: Vertex) -> str | None:
    """None if both are names that no node carries."""
    domains = [each for each in (source, target) if not isinstance(each, str)]
    keys = {key for key, _ in domains}
    if len(keys) > 1:
        wider = min(keys, key=network.domains.keys.index)
        raise InputError(f"they are of different levels; for their {plural(level_noun(wider))}, add --level {wider}")
    return min(keys, default=None)


def _distance(network: Network, source: Vertex, target: Vertex, metric: str) -> float:
    # A row of distances has a place for each domain, but none for a name that no node carries.
    if isinstance(target, str):
        source, target = target, source
    if isinstance(target, str):
        graph = network.graph(metric)
        return round(float(graph.distances(source)[graph.vertices.get(target, -1)]), 9)
    key, number = target
    return network.distances(key, source, metric).item(number)


def _label_reason(network: Network, source: Vertex, target: Vertex) -> _Reason:
    if source == target:
        return _SAME_DOMAIN
    # Only a matrix's entries can bring in names that are not domains.
    assert not isinstance(source, str) and not isinstance(target, str)
    key, source_number = source
    _, target_number = target
    nouns = [level_noun(wider) for wider, apart in network.levels_apart(key, source_number) if apart[target_number]]
    more = f", plus 1 for each wider level at which they are apart: {', '.join(nouns)}" if nouns else ""
    return _Reason(None, f"there are no distances in a matrix, so it is the label distance: 1{more}")


def _matrix_reason(network: Network, source: Vertex, target: Vertex, metric: str) -> _Reason:
    """Words the first of the network's rules that gives a distance for the two."""
    if isinstance(source, str) or isinstance(target, str):
        return _direct_reason(network, source, target, metric)
    key, number = target
    result = next(each for each in network.apply_rules(key, source, metric) if each.distances[number] != UNKNOWN)
    noun = level_noun(result.level)
    match result.rule:
        case DistanceRule.SAME_DOMAIN:
            return _SAME_DOMAIN
        case DistanceRule.DIRECT:
            return _direct_reason(network, source, target, metric)
        case DistanceRule.DIFFERENT_PARENTS:
            text = f"the matrix gives none for them, so it is that of their {plural(noun)}"
            return _Reason(4, text, _hops(network, result.origin, _at_level(network, target, result.level), metric))
        case DistanceRule.SAME_PARENT:
            text = f"the matrix gives none for them, so it is that from their {noun} to the nearest other {noun}"
            return _Reason(5, text, _hops(network, result.origin, (result.level, result.nearest), metric))


def _direct_reason(network: Network, source: Vertex, target: Vertex, metric: str) -> _Reason:
    hops = _hops(network, source, target, metric)
    if not hops:
        return _SAME_DOMAIN
    if len(hops) == 1:
        return _Reason(2, "the matrix lists the pair", hops)
    return _Reason(3, "it is the shortest path", hops)


def _unknown_reason(network: Network, source: Vertex, target: Vertex, metric: str) -> _Reason:
    graph = network.graph(metric)
    absent = [network.name_of(each) for each in (source, target) if each not in graph.vertices]
    if absent:
        return _Reason(6, f"the matrix has no entry for {' or '.join(absent)}")
    cause = "no path joins them" if graph.paths else "it does not list the pair, and paths are off"
    return _Reason(6, f"in the matrix, {cause}")


def _hops(network: Network, source: Vertex, target: Vertex, metric: str) -> tuple[Hop, ...]:
    graph = network.graph(metric)
    return tuple(
        Hop(network.name_of(one), network.name_of(other), plain_number(graph.listed(one, other)))
        for one, other in pairwise(graph.path(source, target))
    )
