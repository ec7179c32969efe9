"""The node that a pod needs, where its pool or its zone has none to copy."""

import string
from collections.abc import Container, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.new_nodes.pool_labels import Needs, canonical, needs_of
from kubenear.advice.words import amount, domain_noun, either, shown
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import untolerated
from kubenear.model.diagnostic import closest
from kubenear.model.labels import HOSTNAME, REGION, ZONE, Labels, Operator, Requirement, Selector
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.quantity import is_extended
from kubenear.model.resources import demand_of

_NEW_DOMAIN = "new"
_LIKE_A_TYPING_MISTAKE = 0.8


class MissingNode(NamedTuple):
    node: Node
    """It has the name of the node that it is modelled on."""
    words: str
    """What sets it apart from the present nodes, as in "in zone-c"."""


def missing_nodes(cluster: Cluster, pod: Pod, model: Node) -> Iterator[MissingNode]:
    """Nodes like the model, but with the labels that the pod or its volumes ask for and that no node has together.

    A label that looks like a typing mistake for one that exists gives none, and nor does a hostname.
    """
    for needs in needs_of(cluster, pod):
        if cluster.nodes.selected(Selector(needs)).any():
            yield from _in_further_domain(cluster, pod, model)
            if Selector(needs).matches(model.labels) and _needs_absent_device(cluster, pod):
                yield _changed(model, pod, _distinctive(cluster, model, needs))
            continue
        unmet = [each for each in needs if not each.accepts(model.labels.get(each.key))]
        labels = {each.key: _value_for(each.key, needs) for each in unmet}
        if not unmet or HOSTNAME in labels or None in labels.values():
            continue
        if not any(_is_mistyped(cluster, each) for each in unmet):
            changed = {key: value or "" for key, value in labels.items()}
            yield _changed(model, pod, changed | _distinctive(cluster, model, needs, besides=changed))


def _distinctive(cluster: Cluster, model: Node, needs: Needs, besides: Container[str] = ()) -> dict[str, str]:
    """The model's labels that the pod needs, and that not every node has."""
    keys = [each.key for each in needs if not cluster.nodes.meeting(each).all()]
    return {key: model.labels[key] for key in keys if key in model.labels and key not in besides}


def _needs_absent_device(cluster: Cluster, pod: Pod) -> bool:
    """Whether it asks for an extended resource that no node lists, not even with none to give or under a like name."""
    listed = {resource for node in cluster.nodes.nodes for resource in node.allocatable or ()}
    wanted = [resource for resource, _ in demand_of(pod.spec.resources).requests if is_extended(resource)]
    return any(closest(resource, listed, _LIKE_A_TYPING_MISTAKE) is None for resource in wanted)


def _value_for(key: str, needs: Needs) -> str | None:
    own = [each for each in needs if each.key == key]
    listed = [value for each in own if each.operator is Operator.IN for value in each.values]
    return next((value for value in listed or ["true"] if all(each.accepts(value) for each in own)), None)


def _is_mistyped(cluster: Cluster, requirement: Requirement) -> bool:
    """Zones and numbered pools differ in their last character or their number, which is no mistake."""
    nodes = cluster.nodes.nodes
    present = {node.labels[requirement.key] for node in nodes if requirement.key in node.labels}
    if not present:
        keys = {key for node in nodes for key in node.labels if canonical(key) != canonical(requirement.key)}
        return closest(requirement.key, keys, 0.9) is not None
    if not requirement.values or present & set(requirement.values):
        return False
    value = requirement.values[0]
    if value.lower() in map(str.lower, present) or sorted(value) in map(sorted, present):
        return True
    if any(each[:-1] == value[:-1] or each.rstrip(string.digits) == value.rstrip(string.digits) for each in present):
        return False
    return closest(value, present, _LIKE_A_TYPING_MISTAKE) is not None


def _in_further_domain(cluster: Cluster, pod: Pod, model: Node) -> Iterator[MissingNode]:
    for each in pod.spec.spread:
        key = each.topology_key
        domains = {node.labels.get(key) for node in cluster.nodes.nodes} - {None}
        if each.hard and key != HOSTNAME and 0 < len(domains) < each.min_domains:
            node = replace(model, labels=Labels({**model.labels, key: _NEW_DOMAIN}))
            yield MissingNode(node, f"in a {domain_noun(key)} that has none yet")


def _changed(model: Node, pod: Pod, labels: dict[str, str]) -> MissingNode:
    """A node of another pool has that pool's taints and size, which are unknown. So it gets what the pod needs."""
    places = [value for key, value in labels.items() if canonical(key) in (ZONE, REGION)]
    traits = [f"{key}={shown(value)}" for key, value in labels.items() if canonical(key) not in (ZONE, REGION)]
    allocatable = model.allocatable
    if allocatable is not None:
        requests = demand_of(pod.spec.resources).requests
        larger = {resource: wanted for resource, wanted in requests if wanted > allocatable.get(resource, 0)}
        traits += [f"{amount(resource, wanted)} {resource}" for resource, wanted in larger.items()]
        allocatable = allocatable | larger
    rejected = untolerated(model.taints, pod.spec.tolerations, hard=True)
    taints = tuple(each for each in model.taints if each not in rejected)
    node = replace(model, labels=Labels({**model.labels, **labels}), taints=taints, allocatable=allocatable)
    words = [f"in {places[-1]}"] if places else []
    return MissingNode(node, " ".join([*words, f"with {either(traits, 'and')}"] if traits else words))
