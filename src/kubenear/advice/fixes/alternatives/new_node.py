"""Whether more nodes would let a pod in, what they have to be like, and how many its workload needs."""

from msgspec.structs import replace

from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.fixes.alternatives.node_count import least_growth
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.new_nodes.empty_pool import missing_nodes
from kubenear.advice.node_life import is_starting
from kubenear.advice.starting.checks import obstacles
from kubenear.advice.starting.platform import platform_of
from kubenear.advice.whatif.growth import add_nodes, daemons_of
from kubenear.advice.words import either, names
from kubenear.engine.plugins.dynamic_resources.filtering import DEVICES
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread.filtering import SPREAD
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.plugins.unschedulable import CORDONS
from kubenear.engine.plugins.volume_limits import ATTACH_LIMITS
from kubenear.engine.queries.filter_failures import FilterFailure
from kubenear.model.labels import HOSTNAME, ZONE
from kubenear.model.node import Node

_MOST_MODELS = 8


def add_node(context: AlternativeContext) -> Finding:
    """Try a copy of each sort of node in each domain and, if none helps, a larger node or one in an empty pool."""
    key = _deciding_key(context)
    models = _models(context, key)
    tried, tried_all = models[:_MOST_MODELS], len(models) <= _MOST_MODELS
    decided = {model.name: _decided_with_copy(context, model, sized_like=model) for model in tried}
    helping = [model for model in tried if decided[model.name]]
    if not helping:
        useless = None
        if tried and not context.companions:
            useless = f"more nodes like {'the present ones' if tried_all else names(tried)}"
        found = _larger_node(context) or _first_of_its_kind(context) or Finding()
        return found._replace(useless=useless)
    sure = [model for model in helping if not obstacles(context.cluster, context.pod, model.name)]
    best = min(sure or helping, key=lambda model: not _is_full(context, model))
    node = decided[best.name]
    assert node is not None
    place = f" in {best.labels[key]}" if key in best.labels else ""
    cost = Cost.ADD_ROOM if _is_full(context, best) or _is_out_of_use(context, best) else Cost.ADD_NODE
    found = _adding(context, [best], f"like {best.name}{place}", node, cost)
    if across := _across_domains(context, key, found, best, node):
        return across
    useless_domains = _domains(tried, key) - _domains(helping, key)
    if useless_domains and tried_all:
        return found._replace(useless=f"more nodes in {either(sorted(useless_domains))}")
    return found


def _adding(context: AlternativeContext, models: list[Node], words: str, node: str, cost: float) -> Finding:
    """The alternative to add as many copies of each model as the workload needs. `words` says what they are like."""
    growth = least_growth(context, models) if context.replicas.can_forecast else None
    if growth is None and context.replicas.can_forecast:
        return Finding()
    copies = growth.copies if growth else 1
    count = copies * len(models)
    summary = f"add {'a node' if copies == 1 else f'{copies:,} nodes'} {words}"
    gives_up = f"{'one more node' if count == 1 else f'{count:,} more nodes'} to pay for"
    return context.found(summary, node, gives_up, cost, growth.forecast if growth else None)


def _across_domains(context: AlternativeContext, key: str, found: Finding, best: Node, node: str) -> Finding | None:
    """For replicas that have to be spread, try nodes in every domain, if those in one do not suffice."""
    one = found.alternative
    is_spread = any(each.hard and each.topology_key == key for each in context.pod.spec.spread)
    if not (is_spread and one and one.running is not None and one.running != one.replicas):
        return None
    own_pool = [each for each in context.similar_nodes if not (each.foreign or each.down or each.control_plane)]
    models = {each.labels[key]: each for similar in reversed(own_pool) for each in similar.nodes if key in each.labels}
    models[best.labels.get(key, "")] = best
    words = f"in each of {either(sorted(models), 'and')}"
    across = _adding(context, list(models.values()), words, node, found.cost)
    return across if across.alternative and (across.alternative.running or 0) > one.running else None


def _is_full(context: AlternativeContext, model: Node) -> bool:
    """Whether the model is a node in use that has no room left for the pod."""
    stages = {each.stage for each in context.failures().at(model)}
    return not stages.isdisjoint((RESOURCES, ATTACH_LIMITS, DEVICES)) and stages.isdisjoint((CORDONS, TAINTS))


def _is_out_of_use(context: AlternativeContext, model: Node) -> bool:
    return any(each.stage in (CORDONS, TAINTS) for each in context.failures().at(model))


def _domains(nodes: list[Node], key: str) -> set[str]:
    return {node.labels[key] for node in nodes if key in node.labels}


def _deciding_key(context: AlternativeContext) -> str:
    """Return the topology key by which it matters where a new node is: that of a failed spread, or of an affinity."""
    keys = [each.subject for similar in context.similar_nodes for each in similar.failures if each.stage is SPREAD]
    keys += [term.topology_key for term in context.pod.spec.pod_terms if term.is_required_affinity]
    return next((key for key in keys if key != HOSTNAME), ZONE)


def _models(context: AlternativeContext, key: str) -> list[Node]:
    """Pick one worker node from each set of similar nodes in each domain, and of each platform."""
    models: list[Node] = []
    for similar in context.similar_nodes:
        # If nodes do not finish starting, a new one is no more likely to.
        if similar.control_plane or is_starting(similar.nodes[0]):
            continue
        by_domain: dict[object, Node] = {}
        for node in similar.nodes:
            by_domain.setdefault((node.labels.get(key), platform_of(node.labels)), node)
        models += by_domain.values()
    return models


def _decided_with_copy(context: AlternativeContext, model: Node, sized_like: Node) -> str | None:
    """Name the node that the pod gets once a copy of `model` has joined the cluster."""
    with context.cluster.trial():
        daemons = daemons_of(context.advice, model)
        (added,) = add_nodes(context.advice, replace(model, allocatable=sized_like.allocatable), 1, daemons)
        decided = context.decided_node()
        if decided and hazard_of(context.advice, context.pod, decided, None):
            return None
    return "the new node" if decided == added.name else decided


def _first_of_its_kind(context: AlternativeContext) -> Finding | None:
    """Try a node in the zone, or with the labels, that the pod needs and that no node has."""
    for similar in context.similar_nodes[:_MOST_MODELS]:
        for missing in missing_nodes(context.cluster, context.pod, similar.nodes[0]):
            if decided := _decided_with_copy(context, missing.node, sized_like=missing.node):
                return _adding(context, [missing.node], missing.words, decided, Cost.ADD_ROOM)
    return None


def _is_too_small(failure: FilterFailure) -> bool:
    return failure.stage is RESOURCES and failure.even_when_empty


def _larger_node(context: AlternativeContext) -> Finding | None:
    """Try a node like one that is only too small, with the resources of one that fails for other reasons."""
    similar_nodes = context.similar_nodes
    too_small = [each.nodes[0] for each in similar_nodes if all(map(_is_too_small, each.failures))]
    large = [each.nodes[0] for each in similar_nodes if each.failures and not any(map(_is_too_small, each.failures))]
    if not (too_small and large):
        return None
    decided = _decided_with_copy(context, too_small[0], sized_like=large[0])
    if decided is None:
        return None
    needs = either([each.subject for each in context.failures().at(too_small[0])], "and")
    words = f"with the {needs} of {large[0].name} {_location(context, too_small[0], large[0])}"
    return _adding(context, [replace(too_small[0], allocatable=large[0].allocatable)], words, decided, Cost.ADD_ROOM)


def _location(context: AlternativeContext, node: Node, other: Node) -> str:
    """Say where `node` is, by its widest domain that `other` is not in."""
    for key in context.cluster.network.domains.carried:
        domain = node.labels.get(key)
        if key != HOSTNAME and domain and domain != other.labels.get(key):
            return f"beside {node.name}" if domain == node.name else f"in {domain}"
    return f"beside {node.name}"
