"""One obstacle in words: a clause that names what blocks, and the facts behind it."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from kubenear.advice.causes import inter_pod, resources
from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.words import agree, asked, either, names, state, values_of, where
from kubenear.engine.framework.plugin import Stage
from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import closest, counted, quoted, some
from kubenear.model.labels import Operator, Requirement, Selector
from kubenear.model.network import plain_number
from kubenear.model.node import Node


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


def _selector(context: CauseContext) -> Clause:
    return _unmet("its nodeSelector", Selector.of(context.pod.spec.node_selector).requirements, context)


def _term(who: str, term: NodeTerm, context: CauseContext) -> Clause:
    if term.fault:
        return f"{who} matches no node in any cluster, since in {term.fault}", []
    if not (term.labels or term.names):
        return f"{who} is empty, and an empty term matches no node in any cluster", []
    if term.names and not context.left and _last_miss(term.labels, context.failed) is None:
        return f"{who} asks for {some(map(str, term.names))}, which {context.no_node} meets", []
    return _unmet(who, term.labels, context)


def _affinity(context: CauseContext) -> Clause:
    terms = context.pod.spec.node_affinity.required or ()
    if context.left:
        return f"its required node affinity leaves {counted(len(context.left), 'node')} ({names(context.left)})", []
    if len(terms) == 1:
        return _term(f"{'' if terms[0].labels else 'the only term of '}its required node affinity", terms[0], context)
    facts = [_term(f"term {number}", term, context)[0] for number, term in enumerate(terms, 1)]
    return f"{context.no_node} meets any of the {len(terms)} terms of its required node affinity", facts


def _named(context: CauseContext) -> Clause:
    if context.left:
        return f"it is tied to {names(context.left)}", []
    return f"it is tied to node {pinned_node(context.pod)}, which does not exist", []


def _added(context: CauseContext) -> Clause:
    leaves = counted(len(context.left), "node") if context.left else "none of the nodes"
    return f"the scheduler profile's addedAffinity leaves {leaves}", [] if context.left else [context.detail()]


def _volumes(context: CauseContext) -> Clause:
    storage, pod = context.advice.cluster.storage, context.pod
    claims = filter(None, (storage.claims.get((pod.namespace, name)) for name in pod.claims))
    detail = context.detail()
    bound = [each for each in claims if each.bound and each.volume in storage.volumes]
    if context.failure.stage is Stage.VOLUME_ZONES:
        bound = [
            each
            for each in bound
            if any(key.endswith(("/zone", "/region")) for key in storage.volumes[each.volume].labels)
        ]
    else:
        bound = [each for each in bound if f"volume {each.volume} needs" in detail]
    if not bound:
        leaves = where(context.advice.cluster, context.left, context.failed) if context.left else "no node"
        return f"its claims leave {leaves}", [detail]
    volume = f"volume {bound[0].volume} (claim {bound[0].name})"
    if context.left:
        return f"{volume} pins it to {where(context.advice.cluster, context.left, context.failed)}", []
    if reaching := context.failures.passing(context.failure):
        return f"{volume} can be reached only from {where(context.advice.cluster, reaching, context.failed)}", [detail]
    return f"{volume} can be reached from no node", [detail]


def _distance(context: CauseContext) -> Clause:
    rules = context.pod.network
    limit = (
        "its peers' max-distance" if rules.max_distance is None else f"max-distance {plain_number(rules.max_distance)}"
    )
    if context.left:
        return f"{limit} keeps it to {where(context.advice.cluster, context.left, context.failed)}", []
    nearest = min(
        context.failed, key=lambda node: (context.failures.distance(node) is None, context.failures.distance(node) or 0)
    )
    return f"{context.no_node} is within {limit}", [f"the nearest is {nearest.name}: {context.detail(nearest)}"]


def _cordons(context: CauseContext) -> Clause:
    return f"{context.these} {agree(len(context.failed), 'is', 'are')} cordoned", []


def _taints(context: CauseContext) -> Clause:
    firsts = (
        max(context.failures.taints(node), key=lambda each: each.condition is not None) for node in context.failed
    )
    taints = [taint for taint, _ in Counter(firsts).most_common()]
    states = list(dict.fromkeys(map(state, taints)))
    clause = f"{context.these} {agree(len(context.failed), 'is', 'are')} {either(states)}"
    if all(taint.condition for taint in taints):
        return clause, []
    facts = [
        f"its toleration of {each.key} is for "
        + (f"value {quoted(each.value)}" if each.value not in (None, taint.value) else f"effect {each.effect}")
        + f", but the taint is {taint}"
        for taint in taints[:2]
        for each in context.pod.spec.tolerations
        if each.key == taint.key and not taint.condition
    ]
    return f"{clause}, which it does not tolerate", facts


def _plainly(what: str) -> Callable[[CauseContext], Clause]:
    return lambda context: (f"{what} on {context.these}", [f"{context.failed[0].name}: {context.detail()}"])


def _ports(context: CauseContext) -> Clause:
    ports = some((f"{each.number}/{each.protocol}" for each in context.pod.spec.host_ports), 2)
    holders = [
        each
        for each in context.residents()
        if {port.number for port in each.spec.host_ports} & {port.number for port in context.pod.spec.host_ports}
    ]
    clause, facts = _plainly(f"its host port {ports} is taken")(context)
    return clause, [*facts, *inter_pod.rollout_facts(context, holders)]


_CLAUSES: dict[Stage, Callable[[CauseContext], Clause]] = {
    Stage.NODE_NAMES: _named,
    Stage.ADDED_AFFINITY: _added,
    Stage.NODE_SELECTOR: _selector,
    Stage.NODE_AFFINITY: _affinity,
    Stage.VOLUMES: _volumes,
    Stage.VOLUME_ZONES: _volumes,
    Stage.POD_AFFINITY: inter_pod.affinity,
    Stage.MAX_DISTANCE: _distance,
    Stage.CORDONS: _cordons,
    Stage.TAINTS: _taints,
    Stage.SINGLE_POD_CLAIMS: inter_pod.single_pod_claims,
    Stage.ANTI_AFFINITY: inter_pod.anti_affinity,
    Stage.OTHERS_ANTI_AFFINITY: inter_pod.objections,
    Stage.TOPOLOGY_ANTI_AFFINITY: _plainly("topology anti-affinity forbids it"),
    Stage.HOST_PORTS: _ports,
    Stage.INLINE_DISKS: _plainly("a disk that it mounts is in use"),
    Stage.ATTACH_LIMITS: _plainly("no more volumes can be attached"),
    Stage.RESOURCES: resources.resources,
    Stage.SPREAD: inter_pod.spread,
}


def clause_of(context: CauseContext) -> Clause:
    return _CLAUSES[context.failure.stage](context)
