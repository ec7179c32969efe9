"""One obstacle in words: a clause that names what blocks, and the facts behind it."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from kubenear.advice.causes import neighbours, room
from kubenear.advice.causes.telling import Telling, Told
from kubenear.advice.words import agree, asked, either, names, state, values_of, where
from kubenear.engine.rule import Stage
from kubenear.manifests.expansion import pinned_node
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


def _unmet(who: str, requirements: tuple[Requirement, ...], t: Telling) -> Told:
    if t.left or (miss := _last_miss(requirements, t.failed)) is None:
        return f"{who} leaves {counted(len(t.left), 'node')} ({names(t.left)})", []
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
    return f"{who} asks for {asked(wanted)}{both}, which {t.no_node} {verb}", facts


def _selector(t: Telling) -> Told:
    return _unmet("its nodeSelector", Selector.of(t.pod.spec.node_selector).requirements, t)


def _term(who: str, term: NodeTerm, t: Telling) -> Told:
    if term.fault:
        return f"{who} matches no node in any cluster, since in {term.fault}", []
    if not (term.labels or term.names):
        return f"{who} is empty, and an empty term matches no node in any cluster", []
    if term.names and not t.left and _last_miss(term.labels, t.failed) is None:
        return f"{who} asks for {some(map(str, term.names))}, which {t.no_node} meets", []
    return _unmet(who, term.labels, t)


def _affinity(t: Telling) -> Told:
    terms = t.pod.spec.node_affinity.required or ()
    if t.left:
        return f"its required node affinity leaves {counted(len(t.left), 'node')} ({names(t.left)})", []
    if len(terms) == 1:
        return _term(f"{'' if terms[0].labels else 'the only term of '}its required node affinity", terms[0], t)
    facts = [_term(f"term {number}", term, t)[0] for number, term in enumerate(terms, 1)]
    return f"{t.no_node} meets any of the {len(terms)} terms of its required node affinity", facts


def _named(t: Telling) -> Told:
    if t.left:
        return f"it is tied to {names(t.left)}", []
    return f"it is tied to node {pinned_node(t.pod)}, which does not exist", []


def _added(t: Telling) -> Told:
    leaves = counted(len(t.left), "node") if t.left else "none of the nodes"
    return f"the scheduler profile's addedAffinity leaves {leaves}", [] if t.left else [t.detail()]


def _volumes(t: Telling) -> Told:
    storage, pod = t.situation.cluster.storage, t.pod
    claims = filter(None, (storage.claims.get((pod.namespace, name)) for name in pod.claims))
    detail = t.detail()
    bound = [each for each in claims if each.bound and each.volume in storage.volumes]
    if t.obstacle.stage is Stage.VOLUME_ZONES:
        bound = [
            each
            for each in bound
            if any(key.endswith(("/zone", "/region")) for key in storage.volumes[each.volume].labels)
        ]
    else:
        bound = [each for each in bound if f"volume {each.volume} needs" in detail]
    if not bound:
        leaves = where(t.situation.cluster, t.left, t.failed) if t.left else "no node"
        return f"its claims leave {leaves}", [detail]
    volume = f"volume {bound[0].volume} (claim {bound[0].name})"
    if t.left:
        return f"{volume} pins it to {where(t.situation.cluster, t.left, t.failed)}", []
    if reaching := t.obstacles.passing(t.obstacle):
        return f"{volume} can be reached only from {where(t.situation.cluster, reaching, t.failed)}", [detail]
    return f"{volume} can be reached from no node", [detail]


def _distance(t: Telling) -> Told:
    rules = t.pod.network
    limit = (
        "its peers' max-distance" if rules.max_distance is None else f"max-distance {plain_number(rules.max_distance)}"
    )
    if t.left:
        return f"{limit} keeps it to {where(t.situation.cluster, t.left, t.failed)}", []
    nearest = min(t.failed, key=lambda node: (t.obstacles.distance(node) is None, t.obstacles.distance(node) or 0))
    return f"{t.no_node} is within {limit}", [f"the nearest is {nearest.name}: {t.detail(nearest)}"]


def _cordons(t: Telling) -> Told:
    return f"{t.these} {agree(len(t.failed), 'is', 'are')} cordoned", []


def _taints(t: Telling) -> Told:
    firsts = (max(t.obstacles.taints(node), key=lambda each: each.condition is not None) for node in t.failed)
    taints = [taint for taint, _ in Counter(firsts).most_common()]
    states = list(dict.fromkeys(map(state, taints)))
    clause = f"{t.these} {agree(len(t.failed), 'is', 'are')} {either(states)}"
    if all(taint.condition for taint in taints):
        return clause, []
    facts = [
        f"its toleration of {each.key} is for "
        + (f"value {quoted(each.value)}" if each.value not in (None, taint.value) else f"effect {each.effect}")
        + f", but the taint is {taint}"
        for taint in taints[:2]
        for each in t.pod.spec.tolerations
        if each.key == taint.key and not taint.condition
    ]
    return f"{clause}, which it does not tolerate", facts


def _plainly(what: str) -> Callable[[Telling], Told]:
    return lambda t: (f"{what} on {t.these}", [f"{t.failed[0].name}: {t.detail()}"])


def _ports(t: Telling) -> Told:
    ports = some((f"{each.number}/{each.protocol}" for each in t.pod.spec.host_ports), 2)
    holders = [
        each
        for each in t.residents()
        if {port.number for port in each.spec.host_ports} & {port.number for port in t.pod.spec.host_ports}
    ]
    clause, facts = _plainly(f"its host port {ports} is taken")(t)
    return clause, [*facts, *neighbours.rollout_facts(t, holders)]


_TELLERS: dict[Stage, Callable[[Telling], Told]] = {
    Stage.NODE_NAMES: _named,
    Stage.ADDED_AFFINITY: _added,
    Stage.NODE_SELECTOR: _selector,
    Stage.NODE_AFFINITY: _affinity,
    Stage.VOLUMES: _volumes,
    Stage.VOLUME_ZONES: _volumes,
    Stage.POD_AFFINITY: neighbours.affinity,
    Stage.MAX_DISTANCE: _distance,
    Stage.CORDONS: _cordons,
    Stage.TAINTS: _taints,
    Stage.SINGLE_POD_CLAIMS: neighbours.single_pod_claims,
    Stage.ANTI_AFFINITY: neighbours.anti_affinity,
    Stage.OTHERS_ANTI_AFFINITY: neighbours.objections,
    Stage.TOPOLOGY_ANTI_AFFINITY: _plainly("topology anti-affinity forbids it"),
    Stage.HOST_PORTS: _ports,
    Stage.INLINE_DISKS: _plainly("a disk that it mounts is in use"),
    Stage.ATTACH_LIMITS: _plainly("no more volumes can be attached"),
    Stage.RESOURCES: room.resources,
    Stage.SPREAD: neighbours.spread,
}


def tell(telling: Telling) -> Told:
    return _TELLERS[telling.obstacle.stage](telling)
