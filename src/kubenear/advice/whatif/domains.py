"""Which nodes the user means by `KEY=VALUE`, or by each value of a key."""

from collections.abc import Sequence
from typing import NamedTuple

from kubenear.advice.context import AdviceContext
from kubenear.model.diagnostic import InputError, did_you_mean, level_noun, quoted, some
from kubenear.model.node import Node


class Domain(NamedTuple):
    """Nodes that fail together, and the labels that name them in the report."""

    name: str
    nodes: list[Node]


def each_domain(context: AdviceContext, key: str) -> list[Domain]:
    """Return a domain for each value of the label. Raise InputError if no node has it."""
    key = _known_key(context, key)
    level = context.cluster.network.domains.level(key)
    nodes: dict[int, list[Node]] = {}
    for node, domain in zip(context.cluster.nodes.nodes, level.of_node.tolist(), strict=True):
        nodes.setdefault(domain, []).append(node)
    return [Domain(f"{key}={level.name(domain)}", nodes[domain]) for domain in range(len(level)) if domain in nodes]


def named_domain(context: AdviceContext, labels: Sequence[str]) -> Domain:
    """Return the nodes that have any of these `KEY=VALUE` labels. Raise InputError for a label that no node has.

    A value may be qualified by wider domains, as in `zone-a/rack-07`.
    """
    nodes: dict[str, Node] = {}
    names = []
    for label in labels:
        key, equals, value = (part.strip() for part in label.partition("="))
        if not equals:
            raise InputError(f"{quoted(label)} is not KEY=VALUE; for every value of a key in turn, use --each")
        key = _known_key(context, key)
        nodes |= {node.name: node for node in _nodes_with(context, key, value)}
        names.append(f"{key}={value}")
    return Domain(", ".join(names), list(nodes.values()))


def _nodes_with(context: AdviceContext, key: str, value: str) -> list[Node]:
    level = context.cluster.network.domains.level(key)
    named = set(level.named(value))
    nodes = [
        node
        for node, domain in zip(context.cluster.nodes.nodes, level.of_node.tolist(), strict=True)
        if domain in named or node.labels.get(key) == value
    ]
    if not nodes:
        known = sorted(level.by_value)
        hint = did_you_mean(value, known) or f"; the values are {some(known, 6)}"
        raise InputError(f"no node has {key}={value}{hint}")
    return nodes


def _known_key(context: AdviceContext, key: str) -> str:
    """Return the full label key. `rack` will do for `node.topology/rack`, and a level goes before other keys."""
    keys = sorted({each for node in context.cluster.nodes.nodes for each in node.labels})
    if key in keys:
        return key
    meant = [each for each in keys if key in (level_noun(each), each.rpartition("/")[2])]
    meant = [each for each in meant if each in context.cluster.network.domains.keys] or meant
    if len(meant) != 1:
        hint = f"; did you mean {some(meant)}?" if meant else did_you_mean(key, keys)
        raise InputError(f"no node has the label {quoted(key)}{hint}")
    return meant[0]
