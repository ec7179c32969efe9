"""The two things that add nodes: a NodePool, and a node group of which the user has named one node."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.advice.new_nodes.pool_labels import Needs, PoolLabels, needs_of
from kubenear.advice.new_nodes.pool_sizes import most_per_node
from kubenear.advice.whatif.growth import healthy_copy
from kubenear.advice.words import all_asked, amount, either
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import untolerated
from kubenear.manifests.sources import recreated
from kubenear.model.diagnostic import counted
from kubenear.model.labels import HOSTNAME, Labels
from kubenear.model.node import Node
from kubenear.model.node_pools import NODE_POOL_LABEL, NodePool, NodesLike
from kubenear.model.pod import Pod
from kubenear.model.quantity import CPU, LARGEST, MEMORY, PODS, is_extended
from kubenear.model.resources import demand_of
from kubenear.model.storage import CsiNode

_NODES = "nodes"


class Supplier:
    """It counts what it has given out, so make a new one for each question."""

    title: str
    """What it is called in a sentence."""
    waits_for: str
    """What a pod waits for, as in "a new node of NodePool batch"."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.added: list[str] = []
        """The names of the nodes that it has added. The + in them keeps them from any real name."""

    def refusal(self, pod: Pod) -> str | None:
        """Why it would add no node for the pod, where that is plain without trying one."""
        raise NotImplementedError

    def candidates(self, pod: Pod) -> Iterator[Node]:
        """The nodes that it could add next for the pod."""
        raise NotImplementedError

    def install(self, node: Node) -> None:
        """Put a candidate in the cluster, with what comes with it. The cluster must be in a trial."""
        raise NotImplementedError

    def is_meant_for(self, pod: Pod) -> bool:
        """Whether its labels suit the pod, so that its refusal is the one that matters."""
        return True

    def shortfall(self, pod: Pod) -> str | None:
        """The limit that keeps the pod even from the nodes that it has added."""
        return None

    def charge(self, pod: Pod) -> None:
        """Count a pod that goes to one of its new nodes."""

    def caveats(self, pod: Pod) -> list[str]:
        """What cannot be known, and what else the pod waits for."""
        return []


class NodeGroup(Supplier):
    def __init__(self, cluster: Cluster, source: NodesLike, model: Node) -> None:
        super().__init__(cluster)
        self.title, self.waits_for = f"the node group of {model.name}", f"a new node like {model.name}"
        self._model, self._most = model, source.most
        there = cluster.pods.by_node.get(model.name, {}).values()
        self._daemons = [each for each in there if each.belongs_to_node and not each.terminating]

    def refusal(self, pod: Pod) -> str | None:
        if self._most is not None and len(self.added) >= self._most:
            return f"it can grow by {counted(self._most, 'node')} at most"
        return None

    def candidates(self, pod: Pod) -> Iterator[Node]:
        yield healthy_copy(self._model, f"{self._model.name}+{len(self.added) + 1}")

    def install(self, node: Node) -> None:
        cluster = self.cluster
        cluster.set_node(node.name, node)
        if limits := cluster.storage.csi_nodes.get(self._model.name):
            cluster.change(replace(limits, name=node.name))
        for each in cluster.devices.slices_for_copy(self._model.name, node.name):
            cluster.change(each)
        for daemon in self._daemons:
            placed = replace(recreated(daemon, f"{daemon.name}+{node.name}"), node=node.name)
            cluster.set_pod(placed.key, placed)


class KarpenterPool(Supplier):
    def __init__(self, cluster: Cluster, pool: NodePool) -> None:
        super().__init__(cluster)
        self.title, self.waits_for = f"NodePool {pool.name}", f"a new node of NodePool {pool.name}"
        self._pool, self._labels = pool, PoolLabels(cluster, pool)
        self._used = Counter(pool.used) if pool.used is not None else self._used_by_nodes()
        self._nodes_before = self._used[_NODES]
        self._largest = Counter[str]()
        """The most that any present node has of each resource."""
        for node in cluster.nodes.nodes:
            self._largest |= Counter(node.allocatable or {})

    def _used_by_nodes(self) -> Counter[str]:
        used = Counter[str]()
        for node in self.cluster.nodes.nodes:
            if node.labels.get(NODE_POOL_LABEL) == self._pool.name:
                used.update({_NODES: 1, **(node.allocatable or {})})
        return used

    def refusal(self, pod: Pod) -> str | None:
        pool = self._pool
        if pool.inactive:
            return pool.inactive
        conflicts = [self._conflict(pod, needs) for needs in needs_of(self.cluster, pod)]
        if all(conflicts):
            return conflicts[0]
        if taints := untolerated(pool.taints, pod.spec.tolerations, hard=True):
            return f"the pod does not tolerate its taint {taints[0]}"
        if _NODES in pool.limits and self._nodes_before + len(self.added) >= pool.limits[_NODES]:
            return f"it is at its limit of {counted(pool.limits[_NODES], 'node')}"
        return self.shortfall(pod)

    def is_meant_for(self, pod: Pod) -> bool:
        return not all(map(self._labels.conflict, needs_of(self.cluster, pod)))

    def _conflict(self, pod: Pod, needs: Needs) -> str | None:
        if conflict := self._labels.conflict(needs):
            return conflict
        for resource, wanted in _requests(pod).items():
            most = most_per_node(self.cluster, self._pool, needs, resource)
            if not most:
                return f"its instance types have no {resource}"
            if wanted > most:
                has, asked = amount(resource, most), amount(resource, wanted)
                return f"its nodes have at most {has} {resource}, and the pod needs {asked}"
        return None

    def shortfall(self, pod: Pod) -> str | None:
        """Limits count whole instances, which have more cpu and memory than their pods can request."""
        requests = _requests(pod)
        for resource, limit in self._pool.limits.items():
            wanted, used = requests.get(resource, 0), self._used[resource]
            if resource != _NODES and used + wanted + (resource in (CPU, MEMORY)) > limit:
                taken = f", of which {amount(resource, used)} is taken," if used else ""
                return f"its limit of {amount(resource, limit)} {resource}{taken} leaves no room for such a node"
        return None

    def charge(self, pod: Pod) -> None:
        self._used.update(_requests(pod))

    def candidates(self, pod: Pod) -> Iterator[Node]:
        pool = self._pool
        name = f"{pool.name}+{len(self.added) + 1}"
        for needs in self._workable(pod):
            resources = {CPU, MEMORY, PODS, *_requests(pod)}
            sizes = {each: most_per_node(self.cluster, pool, needs, each) for each in resources}
            for labels in self._labels.choices(pod, needs):
                yield Node(name, Labels({**labels, HOSTNAME: name}), pool.taints, False, sizes, {})

    def install(self, node: Node) -> None:
        self.cluster.set_node(node.name, node)
        self.cluster.change(CsiNode(node.name, {}, frozenset(self.cluster.storage.drivers)))

    def caveats(self, pod: Pod) -> list[str]:
        found, needs = [], self._workable(pod)[0]
        unseen = [
            f"{amount(resource, wanted)} {resource}"
            for resource, wanted in _requests(pod).items()
            if wanted > self._largest[resource] and (len(self._largest) or is_extended(resource))
        ]
        unseen += [all_asked([each]) for each in self._labels.unconfirmed(needs)]
        if unseen:
            found.append(f"no present node has {either(unseen)}, and only the cloud knows whether one can be had")
        elif LARGEST in (most_per_node(self.cluster, self._pool, needs, each) for each in (CPU, MEMORY)):
            found.append("only the cloud knows the sizes of its instance types, and whether it has one to give")
        if self._pool.limits:
            found.append("its limits count whole instances, so they may be reached sooner than the requests suggest")
        if taints := untolerated(self._pool.startup_taints, pod.spec.tolerations, hard=True):
            found.append(f"the pod then waits until the startup taint {either(list(map(str, taints)), 'and')} is gone")
        return found

    def _workable(self, pod: Pod) -> list[Needs]:
        every = needs_of(self.cluster, pod)
        return [needs for needs in every if not self._conflict(pod, needs)] or every


def _requests(pod: Pod) -> dict[str, int]:
    return dict(demand_of(pod.spec.resources).requests)


def suppliers_of(cluster: Cluster) -> list[Supplier]:
    """The NodePools in the order in which Karpenter tries them, and then the node groups."""
    pools = [each for each in cluster.node_sources if isinstance(each, NodePool)]
    found: list[Supplier] = [
        KarpenterPool(cluster, each) for each in sorted(pools, key=lambda it: (-it.weight, it.name))
    ]
    for each in cluster.node_sources:
        if isinstance(each, NodesLike) and (model := cluster.nodes.get(each.node)):
            found.append(NodeGroup(cluster, each, model))
    return found
