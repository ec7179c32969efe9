"""Which Node each host of a source is, and the labels that it should have."""

import ipaddress
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from kubenear.importers.fabric import Fabric
from kubenear.importers.naming import Naming, legal
from kubenear.model.diagnostic import Diagnostic, InputError, counted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Node


def _folded(name: str) -> str:
    return name.casefold().rstrip(".")


def _short(name: str) -> str:
    """Without the domain. An address has none."""
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        return _folded(name).partition(".")[0]


_LIKENESSES: tuple[Callable[[str], str], ...] = (str, _folded, _short)


def match(hosts: Iterable[str], nodes: Sequence[Node]) -> dict[str, Node]:
    """By the same name, then in any case, then with any domain. A name that could mean two is matched to neither."""
    found: dict[str, Node] = {}
    left, free = set(hosts), {node.name: node for node in nodes}
    for likeness in _LIKENESSES:
        theirs: defaultdict[str, list[str]] = defaultdict(list)
        ours: defaultdict[str, set[str]] = defaultdict(set)
        for host in left:
            theirs[likeness(host)].append(host)
        for node in free.values():
            for name in (node.name, node.labels.get(HOSTNAME, node.name)):
                ours[likeness(name)].add(node.name)
        for key, (host, *rivals) in sorted(theirs.items()):
            if not rivals and len(ours[key]) == 1 and (name := min(ours[key])) in free:
                found[host] = free.pop(name)
                left.remove(host)
    return found


def node_labels(
    fabric: Fabric, naming: Naming, nodes: Sequence[Node] | None, everything: bool
) -> dict[str, dict[str, str]]:
    """By node name. Without `nodes`, each host is taken to be the Node of its own name."""
    labels = {
        host: {key: value for key, value in zip(fabric.levels, naming.of(place), strict=True) if value}
        for host, place in fabric.hosts.items()
    }
    if nodes is None:
        names = {host: _node_name(host) for host in labels}
        if len(set(names.values())) < len(names) or not all(names.values()):
            raise InputError("some hosts' names make no Node names of their own; match them to Nodes with --live or -f")
        return {names[host]: each for host, each in labels.items() if each}
    matched, most = match(labels, nodes), len(labels) + len(nodes) if everything else 10
    taken = {node.name for node in matched.values()}
    if not matched:
        known = some(each.name for each in nodes) or "none"
        cause = f"no host matches a Node: the hosts are {some(sorted(labels))}, the Nodes {known}"
        raise InputError([*fabric.findings, Diagnostic("error", cause)])
    if strangers := sorted(labels.keys() - matched.keys()):
        fabric.warn(f"no one Node for {counted(len(strangers), 'host')}: {some(strangers, most)}")
    if unknown := sorted(node.name for node in nodes if node.name not in taken):
        fabric.warn(f"no one host for {counted(len(unknown), 'Node')}: {some(unknown, most)}")
    for key in fabric.levels:
        changes = sorted(
            f"{node.name} from {node.labels[key]} to {labels[host][key]}"
            for host, node in matched.items()
            if key in labels[host] and node.labels.get(key, labels[host][key]) != labels[host][key]
        )
        if changes:
            fabric.warn(f"the labels change {key} on {some(changes, most if everything else 3)}")
    return {node.name: labels[host] for host, node in matched.items() if labels[host]}


def _node_name(host: str) -> str:
    parts = (legal(part).lower().replace("_", "-") if len(part) < 64 else part.lower() for part in host.split("."))
    return ".".join(filter(None, parts))
