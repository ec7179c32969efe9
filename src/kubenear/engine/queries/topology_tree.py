"""The topology as a tree, with what is free in each domain and where the groups are."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Rows
from kubenear.engine.groups.membership import Group
from kubenear.engine.queries.device_totals import DeviceTotals
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import own_peer_set
from kubenear.model.diagnostic import Diagnostic, level_noun, plural
from kubenear.model.labels import HOSTNAME
from kubenear.model.network import RACK, plain_number
from kubenear.model.node import CORDON, Effect, Node
from kubenear.model.pod import Pod
from kubenear.model.quantity import CPU, MEMORY, PODS, is_extended
from kubenear.results.topology import Branch, HeatMap, Overview, PlacedGroup
from kubenear.topology.domains import NOWHERE
from kubenear.topology.faults import fault_in
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.network import Network
from kubenear.topology.reach import metric_of, widest_first
from kubenear.topology.table import Table

_MOST_FAMILIES = 600


def overview(cluster: Cluster, with_heat_maps: bool) -> Overview:
    network, groups = cluster.network, _groups(cluster)
    levels = tuple(key for key in network.domains.carried if key != HOSTNAME)
    offered = Counter(
        name for node in cluster.nodes.nodes for name, amount in (node.allocatable or {}).items() if amount
    )
    resources = (CPU, MEMORY, *sorted(filter(is_extended, offered), key=lambda name: (-offered[name], name)), PODS)
    members: dict[str, Counter[str]] = {}
    for name, pods in groups.items():
        for pod in pods:
            members.setdefault(pod.node, Counter())[name] += 1
    leaves = [_leaf(cluster, row, resources, members) for row in range(len(cluster.nodes))]
    warnings = [Diagnostic("warning", network.matrix.fault)] if network.matrix.fault else []
    tree = _joined(None, None, _branches(cluster, levels, np.arange(len(leaves)), leaves), resources)
    if cluster.devices.slices:
        totals = DeviceTotals(cluster, {row for row, leaf in enumerate(leaves) if leaf.nodes_apart})
        tree, _ = _with_devices(cluster, tree, totals)
        resources = (CPU, MEMORY, *totals.drivers, *resources[2:])
    return Overview(
        matrix_version=network.matrix.version,
        levels=levels,
        resources=resources,
        tree=tree,
        groups=tuple(_placed_group(cluster, name, pods, levels) for name, pods in groups.items()),
        heat_maps=tuple(_heat_maps(cluster, levels, warnings)) if with_heat_maps and not warnings else (),
        warnings=tuple(warnings),
    )


def _groups(cluster: Cluster) -> dict[str, list[Pod]]:
    """Pods that name a group, or have a size or a rule about their peers."""
    found: dict[str, list[Pod]] = {}
    for pod in cluster.pods.by_key.values():
        annotations, peer_set = pod.network, own_peer_set(pod)
        in_group = annotations.group or annotations.group_size or annotations.refers_to_peers
        if in_group and peer_set and not pod.terminating and pod.node in cluster.nodes.rows:
            found.setdefault(Group(peer_set, (pod,)).name, []).append(pod)
    return dict(sorted(found.items()))


def _leaf(cluster: Cluster, row: int, resources: tuple[str, ...], members: dict[str, Counter[str]]) -> Branch:
    node = cluster.nodes.nodes[row]
    sizes = {name: None if node.allocatable is None else node.allocatable.get(name, 0) for name in resources}
    unused = {name: size and max(0, size - cluster.pods.used(name).item(row)) for name, size in sizes.items()}
    nothing: dict[str, int | None] = dict.fromkeys(resources, 0)
    leaf = Branch(None, node.name, 1, 0, sizes, unused, dict(members.get(node.name, {})), (), set_apart=nothing)
    leaf = _with_obstacle(leaf, node)
    return replace(leaf, free=nothing, set_apart=unused) if leaf.nodes_apart else leaf


def _with_obstacle(leaf: Branch, node: Node) -> Branch:
    """The leaf, counted under what keeps a pod without tolerations off its node, if anything does."""
    taints = [each for each in node.taints if each.effect is not Effect.PREFER_NO_SCHEDULE]
    if node.cordoned or CORDON in taints:
        return replace(leaf, cordoned=1)
    if any(each.condition in ("unreachable", "not-ready") for each in taints):
        return replace(leaf, unreachable=1)
    return replace(leaf, tainted=1, taints=dict.fromkeys(map(str, taints), 1)) if taints else leaf


def _branches(cluster: Cluster, levels: tuple[str, ...], rows: Rows, leaves: list[Branch]) -> list[Branch]:
    if not levels:
        return [leaves[row] for row in rows.tolist()]
    level, found = cluster.network.domains.level(levels[0]), []
    homes = level.of_node.take(rows)
    for domain in sorted(set(homes.tolist()), key=lambda each: (each == NOWHERE, _natural(level.full_name(each)))):
        children = _branches(cluster, levels[1:], rows[homes == domain], leaves)
        found.append(
            _joined(level.key, None if domain == NOWHERE else level.name(domain), children, tuple(children[0].free))
        )
    return found


def _joined(level: str | None, name: str | None, children: list[Branch], resources: tuple[str, ...]) -> Branch:
    def total(parts: list[int | None]) -> int | None:
        return None if None in parts else sum(filter(None, parts))

    groups: Counter[str] = Counter()
    taints: Counter[str] = Counter()
    for child in children:
        groups.update(child.groups)
        taints.update(child.taints)
    return Branch(
        level,
        name,
        sum(child.nodes for child in children),
        sum(child.cordoned for child in children),
        {resource: total([child.allocatable[resource] for child in children]) for resource in resources},
        {resource: total([child.free[resource] for child in children]) for resource in resources},
        dict(sorted(groups.items())),
        tuple(children),
        unreachable=sum(child.unreachable for child in children),
        tainted=sum(child.tainted for child in children),
        set_apart={resource: total([child.set_apart[resource] for child in children]) for resource in resources},
        taints=dict(taints.most_common()),
    )


def _with_devices(cluster: Cluster, branch: Branch, totals: DeviceTotals) -> tuple[Branch, list[int]]:
    """The branch with each driver's devices as one more resource, and the rows of its nodes."""
    children, rows = [], []
    for child in branch.children:
        with_devices, its_rows = _with_devices(cluster, child, totals)
        children.append(with_devices)
        rows += its_rows
    if branch.name and not branch.children:
        rows = [cluster.nodes.rows[branch.name]]
    every, free, apart = totals.of(rows)
    return replace(
        branch,
        allocatable=branch.allocatable | {driver: every[driver] for driver in totals.drivers},
        free=branch.free | {driver: free[driver] for driver in totals.drivers},
        set_apart=branch.set_apart | {driver: apart[driver] for driver in totals.drivers},
        children=tuple(children),
    ), rows


def _natural(name: str) -> list[tuple[int, str]]:
    """So that rack-2 comes before rack-10."""
    return [(len(part), part) if part.isdecimal() else (0, part) for part in re.split(r"([0-9]+)", name)]


def _placed_group(cluster: Cluster, name: str, pods: list[Pod], levels: tuple[str, ...]) -> PlacedGroup:
    network = cluster.network
    stated = [cluster.groups.annotations_for(pod) for pod in pods]
    annotations = next((each for each in stated if each.nearness.to_peers), stated[0])
    narrowest = levels[-1] if levels else HOSTNAME
    key = RACK if RACK in levels else narrowest
    if term := widest_first(annotations.nearness, network).to_peers:
        key = term.level
    level = network.domains.level(key)
    inside = [pod for pod, each in zip(pods, stated, strict=True) if not each.is_outside] or pods
    used = np.unique(level.of_node.take([cluster.nodes.rows[pod.node] for pod in inside]))
    diameter = Table(network, key, metric_of(annotations.nearness, network), used).diameter(np.arange(len(used)))
    names = sorted((level.name(domain) for domain in used.tolist() if domain != NOWHERE), key=_natural)
    unknown = diameter == UNKNOWN or network.matrix.fault or fault_in(annotations, network, has_peers=True)
    return PlacedGroup(name, len(pods), key, tuple(names), None if unknown else plain_number(diameter))


def _heat_maps(cluster: Cluster, levels: tuple[str, ...], warnings: list[Diagnostic]) -> Iterator[HeatMap]:
    """One for each metric at each level with several domains. Nodes count as a level if the matrix names any."""
    network = cluster.network
    named = {found[0][0] for found in network.fits.values() if len(found) == 1}
    keys = (*levels, HOSTNAME) if HOSTNAME in named else levels
    for key in keys:
        if len(network.domains.level(key)) > 1:
            for metric in network.metrics or [None]:
                yield _heat_map(network, key, metric, warnings)


def _heat_map(network: Network, key: str, metric: str | None, warnings: list[Diagnostic]) -> HeatMap:
    level = network.domains.level(key)
    order = np.array(sorted(range(len(level)), key=lambda each: _natural(level.full_name(each))), dtype=np.intp)
    step = 1
    while len(np.unique(network.families(key, metric or "").take(order[::step]))) > _MOST_FAMILIES:
        step += 1
    if step > 1:
        message = f"the heat map of {len(level):,} {plural(level_noun(key))} shows one in {step}"
        warnings.append(Diagnostic("note", message))
    table = Table(network, key, metric or "", order[::step])
    rows = (tuple(None if each == UNKNOWN else plain_number(each) for each in row) for row in table.between.tolist())
    return HeatMap(
        key, metric, tuple(map(level.name, order[::step].tolist())), tuple(table.family.tolist()), tuple(rows)
    )
