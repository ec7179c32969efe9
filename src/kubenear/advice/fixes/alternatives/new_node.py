"""Whether one more node would let a pod in, and what that node has to be like."""

from msgspec.structs import replace

from kubenear.advice.fixes.alternatives.context import AlternativeContext, Finding
from kubenear.advice.new_nodes.empty_pool import missing_nodes
from kubenear.advice.starting.checks import why_not_start
from kubenear.advice.whatif.growth import add_nodes, daemons_of
from kubenear.advice.words import either, names
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread import SPREAD
from kubenear.engine.queries.filter_failures import FilterFailure
from kubenear.model.labels import HOSTNAME, ZONE
from kubenear.model.node import Node
from kubenear.results.placement import Alternative

_MOST_MODELS = 8
_GIVES_UP = "one more node to pay for"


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
        return Finding(_larger_node(context) or _first_of_its_kind(context), useless)
    best = helping[0]
    node = decided[best.name]
    assert node is not None
    place = f" in {best.labels[key]}" if key in best.labels else ""
    alternative = Alternative(f"add a node like {best.name}{place}", node, _GIVES_UP)
    useless_domains = _domains(tried, key) - _domains(helping, key)
    if useless_domains and tried_all:
        return Finding(alternative, f"more nodes in {either(sorted(useless_domains))}")
    return Finding(alternative)


def _domains(nodes: list[Node], key: str) -> set[str]:
    return {node.labels[key] for node in nodes if key in node.labels}


def _deciding_key(context: AlternativeContext) -> str:
    """Return the topology key by which it matters where a new node is: that of a failed spread, or of an affinity."""
    keys = [each.subject for similar in context.similar_nodes for each in similar.failures if each.stage is SPREAD]
    keys += [term.topology_key for term in context.pod.spec.pod_terms if term.is_required_affinity]
    return next((key for key in keys if key != HOSTNAME), ZONE)


def _models(context: AlternativeContext, key: str) -> list[Node]:
    """Pick one worker node from each set of similar nodes in each domain."""
    models: list[Node] = []
    for similar in context.similar_nodes:
        if similar.control_plane:
            continue
        by_domain: dict[str | None, Node] = {}
        for node in similar.nodes:
            by_domain.setdefault(node.labels.get(key), node)
        models += by_domain.values()
    return models


def _decided_with_copy(context: AlternativeContext, model: Node, sized_like: Node) -> str | None:
    """Name the node that the pod gets once a copy of `model` has joined the cluster."""
    with context.cluster.trial():
        daemons = daemons_of(context.advice, model)
        (added,) = add_nodes(context.advice, replace(model, allocatable=sized_like.allocatable), 1, daemons)
        decided = context.decided_node()
        if decided and why_not_start(context.cluster, context.pod, decided):
            return None
    return "the new node" if decided == added.name else decided


def _first_of_its_kind(context: AlternativeContext) -> Alternative | None:
    """Try a node in the zone, or with the labels, that the pod needs and that no node has."""
    for similar in context.similar_nodes[:_MOST_MODELS]:
        for missing in missing_nodes(context.cluster, context.pod, similar.nodes[0]):
            if decided := _decided_with_copy(context, missing.node, sized_like=missing.node):
                return Alternative(f"add a node {missing.words}", decided, _GIVES_UP)
    return None


def _is_too_small(failure: FilterFailure) -> bool:
    return failure.stage is RESOURCES and failure.even_when_empty


def _larger_node(context: AlternativeContext) -> Alternative | None:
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
    summary = f"add a node with the {needs} of {large[0].name} {_location(context, too_small[0], large[0])}"
    return Alternative(summary, decided, _GIVES_UP)


def _location(context: AlternativeContext, node: Node, other: Node) -> str:
    """Say where `node` is, by its widest domain that `other` is not in."""
    for key in context.cluster.network.domains.carried:
        domain = node.labels.get(key)
        if key != HOSTNAME and domain and domain != other.labels.get(key):
            return f"beside {node.name}" if domain == node.name else f"in {domain}"
    return f"beside {node.name}"
