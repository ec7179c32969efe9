"""How large a NodePool's nodes can be. Only the cloud knows its instance types, so this is an upper bound."""

from kubenear.advice.new_nodes.pool_labels import INSTANCE_TYPE, Needs
from kubenear.engine.state.cluster import Cluster
from kubenear.model.labels import Operator, Requirement, as_int64
from kubenear.model.node_pools import NODE_POOL_LABEL, NodePool
from kubenear.model.quantity import CPU, LARGEST, MEMORY, is_extended

_NVIDIA_GPU = "nvidia.com/gpu"
_SIZE_LABELS = {
    CPU: (("instance-cpu", "sku-cpu"), 1000),
    MEMORY: (("instance-memory", "sku-memory"), 1 << 20),
    _NVIDIA_GPU: (("instance-gpu-count", "sku-gpu-count"), 1),
}
"""For each resource, the providers' labels that give an instance's amount, and their unit in scheduler units."""
_PROVIDERS_RESOURCES = {
    *(_NVIDIA_GPU, "amd.com/gpu", "habana.ai/gaudi", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"),
    *("vpc.amazonaws.com/efa", "vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"),
}
_AWS_PROVIDERS = "karpenter.k8s.aws", "eks.amazonaws.com"
_AWS_FAMILY_LABELS = "instance-category", "instance-family", "instance-type"


def most_per_node(cluster: Cluster, pool: NodePool, needs: Needs, resource: str) -> int:
    """No node of the pool that meets the needs has more of the resource. It is LARGEST if nothing sets a bound."""
    requirements = (*pool.requirements, *needs)
    if is_extended(resource) and not _may_offer(cluster, pool, requirements, resource):
        return 0
    names, unit = _SIZE_LABELS.get(resource, ((), 1))
    bounds = [_largest_value(each) for each in requirements if _name(each) in names]
    known = [bound * unit for bound in bounds if bound is not None]
    return max(0, min(LARGEST, _of_listed_types(cluster, requirements, resource), *known))


def _name(requirement: Requirement) -> str:
    return requirement.key.rpartition("/")[2]


def _largest_value(requirement: Requirement) -> int | None:
    numbers = [number for number in map(as_int64, requirement.values) if number is not None]
    if requirement.operator is Operator.DOES_NOT_EXIST:
        return 0
    if requirement.operator is Operator.LT and numbers:
        return numbers[0] - 1
    return max(numbers, default=None) if requirement.operator is Operator.IN else None


def _of_listed_types(cluster: Cluster, requirements: Needs, resource: str) -> int:
    """If instance types are listed and each has a node, those nodes show the sizes. A disk's size is not the type's."""
    listed = [set(each.values) for each in requirements if each.key == INSTANCE_TYPE and each.operator is Operator.IN]
    if not listed or resource not in (CPU, MEMORY):
        return LARGEST
    types = set.intersection(*listed)
    sizes: dict[str, int] = {}
    for node in cluster.nodes.nodes:
        if node.allocatable and (name := node.labels.get(INSTANCE_TYPE, "")) in types:
            sizes[name] = max(sizes.get(name, 0), node.allocatable.get(resource, 0))
    return max(sizes.values()) if sizes and len(sizes) == len(types) else LARGEST


def _may_offer(cluster: Cluster, pool: NodePool, requirements: Needs, resource: str) -> bool:
    """Karpenter adds no node for an extended resource that its provider does not know."""
    if resource == _NVIDIA_GPU and pool.provider in _AWS_PROVIDERS:
        families = [each for each in requirements if _name(each) in _AWS_FAMILY_LABELS and each.operator is Operator.IN]
        return all(any(value.startswith(("g", "p")) for value in each.values) for each in families)
    if resource in _PROVIDERS_RESOURCES or resource in pool.limits:
        return True
    own = (node for node in cluster.nodes.nodes if node.labels.get(NODE_POOL_LABEL) == pool.name)
    return any(resource in (node.allocatable or ()) for node in own)
