"""Which Node each host of a source is, and the labels that it should have."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from kubenear.importers.fabric import Fabric
from kubenear.importers.naming import Naming, legal
from kubenear.model.diagnostic import Diagnostic, InputError, counted, quoted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Node

LabelsByName = dict[str, dict[str, str]]


def _folded(name: str) -> str:
    return name.casefold().rstrip(".")


def short_name(name: str) -> str:
    """The name without its DNS domain. An IP address is kept whole."""
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        return _folded(name).partition(".")[0]


_NAME_FORMS: tuple[Callable[[str], str], ...] = (str, _folded, short_name)


def match(hosts: Iterable[str], nodes: Sequence[Node]) -> dict[str, Node]:
    """Each host's Node: by the same name, then in any case, then with any DNS domain.

    A name that could mean two hosts or two Nodes is matched to neither.
    """
    found: dict[str, Node] = {}
    unmatched_hosts = set(hosts)
    unmatched_nodes = {node.name: node for node in nodes}
    for form in _NAME_FORMS:
        hosts_by_key: defaultdict[str, list[str]] = defaultdict(list)
        nodes_by_key: defaultdict[str, set[str]] = defaultdict(set)
        for host in unmatched_hosts:
            hosts_by_key[form(host)].append(host)
        for node in unmatched_nodes.values():
            for name in (node.name, node.labels.get(HOSTNAME, node.name)):
                nodes_by_key[form(name)].add(node.name)
        for key, same_hosts in sorted(hosts_by_key.items()):
            if len(same_hosts) != 1 or len(nodes_by_key[key]) != 1:
                continue
            (host,) = same_hosts
            (name,) = nodes_by_key[key]
            if name in unmatched_nodes:
                found[host] = unmatched_nodes.pop(name)
                unmatched_hosts.remove(host)
    return found


def node_labels(fabric: Fabric, naming: Naming, nodes: Sequence[Node] | None, everything: bool) -> LabelsByName:
    """The labels by Node name. Without `nodes`, each host is taken to be the Node of its own name.

    Warnings go to `fabric`. With `everything`, they list every name that they are about.
    """
    labels = {
        host: {key: value for key, value in zip(fabric.levels, naming.of(place), strict=True) if value}
        for host, place in fabric.hosts.items()
    }
    if nodes is None:
        return _under_own_names(fabric, labels)
    matched = match(labels, nodes)
    if not matched:
        known = some(each.name for each in nodes) or "none"
        cause = f"no host matches a Node: the hosts are {some(sorted(labels))}, the Nodes {known}"
        raise InputError([*fabric.findings, Diagnostic("error", cause)])
    name_count = len(labels) + len(nodes)
    _warn_of_unmatched(fabric, nodes, matched, name_count if everything else 10)
    _warn_of_changes(fabric, labels, matched, name_count if everything else 3)
    return {node.name: labels[host] for host, node in matched.items() if labels[host]}


def _under_own_names(fabric: Fabric, labels: LabelsByName) -> LabelsByName:
    """Turns each host's name into a legal Node name, with a warning if more than its case changes."""
    names = {host: _node_name(host) for host in labels}
    uses = Counter(names.values())
    if unusable := sorted(quoted(host) for host, name in names.items() if not name or uses[name] > 1):
        problem = f"some hosts' names make no Node names of their own: {some(unusable)}"
        raise InputError(f"{problem}; match them to Nodes with --live or -f")
    if changed := sorted(f"{quoted(host)} is {name}" for host, name in names.items() if name != _folded(host)):
        fabric.warn(f"as Node names, {some(changed, 5)}")
    return {names[host]: each for host, each in labels.items() if each}


def _warn_of_unmatched(fabric: Fabric, nodes: Sequence[Node], matched: dict[str, Node], most_listed: int) -> None:
    if hosts := sorted(fabric.hosts.keys() - matched.keys()):
        fabric.warn(f"no one Node for {counted(len(hosts), 'host')}: {some(hosts, most_listed)}")
    taken = {node.name for node in matched.values()}
    if names := sorted(node.name for node in nodes if node.name not in taken):
        fabric.warn(f"no one host for {counted(len(names), 'Node')}: {some(names, most_listed)}")


def _warn_of_changes(fabric: Fabric, labels: LabelsByName, matched: dict[str, Node], most_listed: int) -> None:
    for key in fabric.levels:
        changes = []
        for host, node in matched.items():
            old, new = node.labels.get(key), labels[host].get(key)
            if old is not None and new is not None and old != new:
                changes.append(f"{node.name} from {old} to {new}")
        if changes:
            fabric.warn(f"the labels change {key} on {some(sorted(changes), most_listed)}")


def _node_name(host: str) -> str:
    parts = (legal(part).lower().replace("_", "-") if len(part) < 64 else part.lower() for part in host.split("."))
    return ".".join(filter(None, parts))
