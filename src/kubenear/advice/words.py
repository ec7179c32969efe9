"""Phrases that all kinds of advice share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted, level_noun, some
from kubenear.model.labels import HOSTNAME, Operator, Requirement
from kubenear.model.node import Node, Taint
from kubenear.model.pod import Pod
from kubenear.model.quantity import CPU, show, written


def names(things: Iterable[Node | Pod], most: int = 2) -> str:
    return some((each.name for each in things), most)


def nominated(pods: Sequence[Pod]) -> str:
    return f"the nominated {agree(len(pods), 'pod', 'pods')} {names(pods)}"


def either(items: Sequence[str], word: str = "or") -> str:
    return some(items, 4) if len(items) > 4 else f" {word} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def agree(count: int, one: str, many: str) -> str:
    return one if count == 1 else many


def amount(resource: str, units: int) -> str:
    return written(resource, units) if resource == CPU else show(resource, units)


def asked(requirement: Requirement) -> str:
    if requirement.operator is Operator.IN and len(requirement.values) == 1:
        return f"{requirement.key}={shown(requirement.values[0])}"
    return str(requirement)


def shown(value: str) -> str:
    """A label's value, in quotes if YAML would need them."""
    return f'"{value}"' if value in ("", "true", "false") else value


def matched(term: PodTerm) -> str:
    return "no pod" if term.selector is None else str(term.selector) or "every pod"


def domain_noun(key: str) -> str:
    return "node" if key == HOSTNAME else level_noun(key)


def state(taint: Taint) -> str:
    """What a node with this taint is."""
    known = {"unschedulable": "cordoned", "unreachable": "unreachable", "not-ready": "not ready"}
    return known.get(taint.condition or "", f"tainted {taint}")


def where(cluster: Cluster, nodes: Sequence[Node], rather_than: Sequence[Node]) -> str:
    """The widest domains that tell these nodes from the others, or else their names."""
    for key in cluster.network.domains.carried:
        own = {node.labels.get(key, "") for node in nodes}
        if key != HOSTNAME and "" not in own and own.isdisjoint(node.labels.get(key) for node in rather_than):
            return either(sorted(own), "and")
    return names(nodes, 3)


def values_of(key: str, nodes: Sequence[Node]) -> str:
    """Who has which value of a label."""
    counts = Counter(node.labels.get(key) for node in nodes)
    parts = []
    for value, count in sorted(counts.items(), key=lambda item: (item[0] is None, -item[1]))[
        : 4 if len(counts) < 5 else 3
    ]:
        who = names(each for each in nodes if each.labels.get(key) == value) if count < 3 else counted(count, "node")
        has = (
            f"{agree(count, 'lacks', 'lack')} the key" if value is None else f'{agree(count, "has", "have")} "{value}"'
        )
        parts.append(f"{who} {has}")
    return "; ".join(parts) + ("; others differ too" if len(parts) < len(counts) else "")
