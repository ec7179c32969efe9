"""Phrases that all kinds of advice share."""

from collections.abc import Iterable, Sequence

from kubenear.advice.node_life import transition_of
from kubenear.engine.queries.node_list import NodeList
from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted, level_noun, some, some_of
from kubenear.model.labels import HOSTNAME, Operator, Requirement
from kubenear.model.node import Node, Taint
from kubenear.model.pod import Pod
from kubenear.model.quantity import CPU, show, written

_MOST_LISTED = 4


def names(things: Sequence[Node | Pod], most: int = 2) -> str:
    """The names of the first few nodes or pods, and how many more there are."""
    return some_of([each.name for each in things[:most]], len(things))


def nominated(pods: Sequence[Pod]) -> str:
    """The pods as in "the nominated pods a, b"."""
    return f"the nominated {agree(len(pods), 'pod', 'pods')} {names(pods)}"


def either(items: Sequence[str], word: str = "or") -> str:
    """The items as in "a, b or c", with `word` before the last. A long list ends in "and 3 more" instead."""
    if len(items) > _MOST_LISTED:
        return some(items, _MOST_LISTED)
    if not items:
        return ""
    leading, last = ", ".join(items[:-1]), items[-1]
    if leading and last:
        return f"{leading} {word} {last}"
    return leading or last


def agree(count: int, one: str, many: str) -> str:
    """The form of a word that agrees with a count."""
    return one if count == 1 else many


def amount(resource: str, units: int) -> str:
    """An amount in the scheduler's units, as a quantity that people can read. It does not name the resource."""
    return written(resource, units) if resource == CPU else show(resource, units)


def asked(requirement: Requirement) -> str:
    """A requirement as `key=value` if it asks for one value, and otherwise with its operator."""
    if requirement.operator is Operator.IN and len(requirement.values) == 1:
        return f"{requirement.key}={shown(requirement.values[0])}"
    return str(requirement)


def all_asked(requirements: Iterable[Requirement]) -> str:
    """Several requirements, joined with "and"."""
    return either([asked(each) for each in requirements], "and")


def shown(value: str) -> str:
    """A label's value, in quotes if YAML would need them."""
    return f'"{value}"' if value in ("", "true", "false") else value


def matched(term: PodTerm) -> str:
    """The pods that a term's label selector matches: the selector itself, "every pod" or "no pod"."""
    if term.selector is None:
        return "no pod"
    return str(term.selector) if term.selector.requirements else "every pod"


def domain_noun(key: str) -> str:
    """What one domain of a topology key is called, such as "zone" or "node"."""
    return "node" if key == HOSTNAME else level_noun(key)


def domains_are_nodes(key: str) -> bool:
    """Whether a topology key is one that has a domain for each node, going by its name."""
    return key == HOSTNAME or key.rpartition("/")[2] == "node"


def state(taint: Taint) -> str:
    """What a node with this taint is, such as "cordoned" or "tainted gpu:NoSchedule"."""
    if transition := transition_of(taint):
        return f"{transition.state} (tainted {taint})"
    known = {"unschedulable": "cordoned", "unreachable": "unreachable", "not-ready": "not ready"}
    return known.get(taint.condition or "", f"tainted {taint}")


def distinguishing_domains(cluster: Cluster, nodes: NodeList, rather_than: NodeList) -> list[str]:
    """The widest domains that hold all of these nodes and none of the others. It is empty if no level has such."""
    for key in cluster.network.domains.carried:
        if key == HOSTNAME or (nodes.with_whole_domains(key).mask & rather_than.mask).any():
            continue
        own = [value or "" for value in nodes.label_counts(key)]
        if "" not in own:
            return sorted(own)
    return []


def where(cluster: Cluster, nodes: NodeList, rather_than: NodeList) -> str:
    """The widest domains that tell these nodes from the others, or else the nodes' names."""
    domains = distinguishing_domains(cluster, nodes, rather_than)
    return either(domains, "and") if domains else names(nodes, 3)


def label_keys(nodes: Iterable[Node]) -> list[str]:
    """The keys of all the labels of these nodes, sorted. A key that no node has may be a misspelling of one."""
    return sorted({key for node in nodes for key in node.labels})


def values_of(key: str, nodes: NodeList) -> str:
    """Say which nodes have which value of a label: the commonest value first, and those that lack the key last."""
    counts = nodes.label_counts(key)
    values = sorted(counts, key=lambda value: (value is None, -counts[value]))
    if len(values) <= _MOST_LISTED:
        return "; ".join(_who_has(key, value, nodes) for value in values)
    commonest = [_who_has(key, value, nodes) for value in values[: _MOST_LISTED - 1]]
    return "; ".join([*commonest, "others differ too"])


def _who_has(key: str, value: str | None, nodes: NodeList) -> str:
    having = nodes.with_label(key, [value])
    who = names(having) if len(having) < 3 else counted(len(having), "node")
    if value is None:
        return f"{who} {agree(len(having), 'lacks', 'lack')} the key"
    return f'{who} {agree(len(having), "has", "have")} "{value}"'
