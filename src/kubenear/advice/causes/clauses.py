"""One failed stage in words: a clause that names what blocks, and the facts behind it."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from kubenear.advice.causes import inter_pod
from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.words import agree, asked, either, names, nominated, state, values_of, where
from kubenear.engine.plugins.ports import NodePortsFilter
from kubenear.engine.plugins.volume_binding.filtering import VolumeBindingFilter
from kubenear.engine.plugins.volume_zone import zone_requirements
from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import closest, counted, quoted, some
from kubenear.model.labels import Operator, Requirement, Selector
from kubenear.model.network import plain_number
from kubenear.model.node import Node
from kubenear.model.storage import Claim


class _Miss(Struct):
    """The requirement that the last of some nodes fail, after the ones before it."""

    requirement: Requirement
    nodes: list[Node]
    earlier: tuple[Requirement, ...]


def _last_miss(requirements: tuple[Requirement, ...], nodes: list[Node]) -> _Miss | None:
    """A requirement that none of the nodes meets is blamed before any that only clash."""
    meeting = {each: [node for node in nodes if each.accepts(node.labels.get(each.key))] for each in requirements}
    if alone := next((each for each in requirements if not meeting[each]), None):
        return _Miss(alone, nodes, ())
    for index, each in enumerate(requirements):
        if not (left := [node for node in nodes if each.accepts(node.labels.get(each.key))]):
            return _Miss(each, nodes, requirements[:index])
        nodes = left
    return None


def _unmet(who: str, requirements: tuple[Requirement, ...], context: CauseContext) -> Clause:
    if context.left or (miss := _last_miss(requirements, context.failed)) is None:
        return f"{who} leaves {counted(len(context.left), 'node')} ({names(context.left)})", []
    wanted, key = miss.requirement, miss.requirement.key
    facts = [f"{key}: {values_of(key, miss.nodes)}"]
    values = {node.labels[key] for node in miss.nodes if key in node.labels}
    if wanted.operator is Operator.IN and wanted.values == ("",) and values:
        facts.append("an empty value is no wildcard; for any value, use node affinity with operator Exists")
    elif not values and (meant := closest(key, sorted({each for node in miss.nodes for each in node.labels}))):
        facts.append(f"did you mean the key {meant}?")
    elif wanted.operator is Operator.IN and (meant := closest(wanted.values[0], sorted(values), 0.85)):
        facts.append(f"did you mean {quoted(meant)}?")
    verb = "has" if wanted.operator is Operator.IN else "meets"
    both = f" together with {either(list(map(asked, miss.earlier)), 'and')}" if miss.earlier else ""
    return f"{who} asks for {asked(wanted)}{both}, which {context.no_node} {verb}", facts


def node_selector(context: CauseContext) -> Clause:
    return _unmet("its nodeSelector", Selector.of(context.pod.spec.node_selector).requirements, context)


def _term(who: str, term: NodeTerm, context: CauseContext) -> Clause:
    if term.fault:
        return f"{who} matches no node in any cluster, since in {term.fault}", []
    if not (term.labels or term.names):
        return f"{who} is empty, and an empty term matches no node in any cluster", []
    if term.names and not context.left and _last_miss(term.labels, context.failed) is None:
        return f"{who} asks for {some(map(str, term.names))}, which {context.no_node} meets", []
    return _unmet(who, term.labels, context)


def node_affinity(context: CauseContext) -> Clause:
    terms = context.pod.spec.node_affinity.required or ()
    if context.left:
        return f"its required node affinity leaves {counted(len(context.left), 'node')} ({names(context.left)})", []
    if len(terms) == 1:
        return _term(f"{'' if terms[0].labels else 'the only term of '}its required node affinity", terms[0], context)
    facts = [_term(f"term {number}", term, context)[0] for number, term in enumerate(terms, 1)]
    return f"{context.no_node} meets any of the {len(terms)} terms of its required node affinity", facts


def node_names(context: CauseContext) -> Clause:
    if context.left:
        return f"it is tied to {names(context.left)}", []
    return f"it is tied to node {pinned_node(context.pod)}, which does not exist", []


def added_affinity(context: CauseContext) -> Clause:
    leaves = counted(len(context.left), "node") if context.left else "none of the nodes"
    return f"the scheduler profile's addedAffinity leaves {leaves}", [] if context.left else [context.detail()]


def volumes(context: CauseContext) -> Clause:
    row = context.failures.row(context.failed[0])
    return _pinned_by(
        context, context.failures.filter(VolumeBindingFilter).unreachable_claim(context.failure.check, row)
    )


def volume_zones(context: CauseContext) -> Clause:
    storage, pod = context.advice.cluster.storage, context.pod
    for name in pod.claims:
        claim = storage.claims.get((pod.namespace, name))
        if claim and claim.volume in storage.volumes and zone_requirements(storage.volumes[claim.volume]):
            return _pinned_by(context, claim)
    return _pinned_by(context, None)


def _pinned_by(context: CauseContext, claim: Claim | None) -> Clause:
    """`claim` is the bound one whose volume the failed nodes cannot reach, if that is why they fail."""
    cluster, detail = context.advice.cluster, context.detail()
    if claim is None:
        leaves = where(cluster, context.left, context.failed) if context.left else "no node"
        return f"its claims leave {leaves}", [detail]
    volume = f"volume {claim.volume} (claim {claim.name})"
    if context.left:
        return f"{volume} pins it to {where(cluster, context.left, context.failed)}", []
    if reaching := context.failures.passing(context.failure):
        return f"{volume} can be reached only from {where(cluster, reaching, context.failed)}", [detail]
    return f"{volume} can be reached from no node", [detail]


def max_distance(context: CauseContext) -> Clause:
    own = context.advice.cluster.groups.spec_for(context.pod).nearness.max_distance
    limit = "its peers' max-distance" if own is None else f"max-distance {plain_number(own)}"
    if context.left:
        return f"{limit} keeps it to {where(context.advice.cluster, context.left, context.failed)}", []
    nearest = min(
        context.failed, key=lambda node: (context.failures.distance(node) is None, context.failures.distance(node) or 0)
    )
    return f"{context.no_node} is within {limit}", [f"the nearest is {nearest.name}: {context.detail(nearest)}"]


def cordons(context: CauseContext) -> Clause:
    return f"{context.these} {agree(len(context.failed), 'is', 'are')} cordoned", []


def taints(context: CauseContext) -> Clause:
    firsts = (
        max(context.failures.taints(node), key=lambda each: each.condition is not None) for node in context.failed
    )
    commonest = [taint for taint, _ in Counter(firsts).most_common()]
    states = list(dict.fromkeys(map(state, commonest)))
    clause = f"{context.these} {agree(len(context.failed), 'is', 'are')} {either(states)}"
    if all(taint.condition for taint in commonest):
        return clause, []
    facts = [
        f"its toleration of {each.key} is for "
        + (f"value {quoted(each.value)}" if each.value not in (None, taint.value) else f"effect {each.effect}")
        + f", but the taint is {taint}"
        for taint in commonest[:2]
        for each in context.pod.spec.tolerations
        if each.key == taint.key and not taint.condition
    ]
    return f"{clause}, which it does not tolerate", facts


def saying(what: str) -> Callable[[CauseContext], Clause]:
    """For a stage that needs only a few words, and the check's detail."""
    return lambda context: (f"{what} on {context.these}", [f"{context.failed[0].name}: {context.detail()}"])


def from_check(context: CauseContext) -> Clause:
    """For a stage that has no words of its own here."""
    return saying(f"it fails the check for {context.failure.check.title}")(context)


def host_ports(context: CauseContext) -> Clause:
    conflicts_with = context.failures.filter(NodePortsFilter).conflicts_with
    holders = [pod for node in context.failed for pod in context.failures.occupants(node) if conflicts_with(pod)]
    taken = {port for pod in holders for port in conflicts_with(pod)}
    ports = list(
        dict.fromkeys(f"{each.number}/{each.protocol}" for each in context.pod.spec.host_ports if each in taken)
    )
    clause, facts = saying(f"its host port {some(ports, 2)} is taken")(context)
    if not context.detail():
        nominees = [pod for pod in context.failures.nominees(context.failed[0]) if conflicts_with(pod)]
        facts = [f"{context.failed[0].name}: it is held for {nominated(nominees)}"]
    return clause, [*facts, *inter_pod.rollout_facts(context, (pod for pod in holders if pod.node))]
