"""Mends for rules about other pods: affinity, anti-affinity and spread."""

from collections.abc import Iterator
from typing import Any

from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, removing, setting
from kubenear.advice.words import domain_noun, either, matched
from kubenear.engine.plugins.spread import PodTopologySpreadFilter
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import FieldPath, dig
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted
from kubenear.model.labels import HOSTNAME, TEMPLATE_HASH
from kubenear.model.pod import Pod

_SPREAD = "spec", "topologySpreadConstraints"


def _required(context: FixContext, anti: bool) -> list[tuple[FieldPath, PodTerm]]:
    terms = [term for term in context.target.before.spec.pod_terms if term.anti == anti and not term.weight]
    places = context.target.items("spec", "affinity", "podAntiAffinity" if anti else "podAffinity", REQUIRED)
    return [(path, term) for (path, _), term in zip(places, terms, strict=True)]


def _beside(context: FixContext, pods: list[Pod], key: str) -> list[Pod]:
    """Those that share a domain with the node."""
    nodes, own = context.target.advice.cluster.nodes, context.node.labels.get(key)
    return [pod for pod in pods if own is not None and nodes.labels_of(pod.node).get(key) == own]


def _softened(context: FixContext, paths: list[FieldPath], summary: str, gives_up: str) -> Edit:
    """One change, so that no part of it can be left out."""
    block = paths[0][:-2]
    kept = [raw for path, raw in context.target.items(*block, REQUIRED) if path not in paths]
    wishes = [
        *(context.target.at(*block, PREFERRED) or ()),
        *({"weight": 100, "podAffinityTerm": context.target.at(*path)} for path in paths),
    ]
    return Edit(
        summary, gives_up, Cost.SOFTEN, setting(block, {**({REQUIRED: kept} if kept else {}), PREFERRED: wishes})
    )


def affinity(context: FixContext) -> EditOptions:
    terms, levels = _required(context, anti=False), context.target.advice.cluster.network.domains
    unmet = [
        (path, term)
        for path, term in terms
        if not _beside(context, context.failures.matched_by(term), term.topology_key)
    ]
    edits = []
    for path, term in unmet:
        friends, key = context.failures.matched_by(term), term.topology_key
        alike = [
            pod
            for pod in context.target.advice.cluster.pods.by_key.values()
            if term.selector and term.selector.matches(pod.labels)
        ]
        if wider := next((each for each in reversed(levels.wider(key)) if _beside(context, friends, each)), None):
            gives_up = f"it is then in their {domain_noun(wider)}, not their {domain_noun(key)}"
            edits.append(
                Edit(
                    f"widen the pod affinity to {wider}",
                    gives_up,
                    Cost.ADJUST + 5,
                    setting((*path, "topologyKey"), wider),
                )
            )
        elif not friends and (
            known := _beside(
                context, [pod for pod in alike if pod.node in context.target.advice.cluster.nodes.rows], key
            )
        ):
            namespaces = sorted({*term.namespaces, known[0].namespace})
            edits.append(
                Edit(
                    f"let the pod affinity look in namespace {known[0].namespace}",
                    "",
                    Cost.SLIP,
                    setting((*path, "namespaces"), namespaces),
                )
            )
    yield edits
    gives_up = f"it may then run far from {either(list(dict.fromkeys(matched(term) for _, term in terms)), 'and')}"
    for loosened in (unmet, terms) if 0 < len(unmet) < len(terms) else (terms,):
        if loosened:
            yield [_softened(context, [path for path, _ in loosened], "make the pod affinity preferred", gives_up)]


def anti_affinity(context: FixContext) -> EditOptions:
    carried = context.target.advice.cluster.network.domains.carried
    found = [
        (path, term, _beside(context, context.failures.matched_by(term), term.topology_key))
        for path, term in _required(context, anti=True)
    ]
    if not (blocking := [each for each in found if each[2]] or found):
        return
    edits = []
    for path, term, blockers in blocking:
        key = term.topology_key
        narrower = carried[carried.index(key) + 1 :] if key in carried else (HOSTNAME,)
        if blockers and all(is_older(each, context.target.pod) for each in blockers) and not term.match_label_keys:
            gives_up = f"old and new replicas may share a {domain_noun(key)}"
            edits.append(
                Edit(
                    "limit the anti-affinity to its own revision",
                    gives_up,
                    Cost.SLIP + 5,
                    setting((*path, "matchLabelKeys"), [TEMPLATE_HASH]),
                )
            )
        elif level := next(
            (each for each in narrower if each in context.node.labels and not _beside(context, blockers, each)), None
        ):
            gives_up = f"two may then share a {domain_noun(key)}"
            edits.append(
                Edit(
                    f"narrow the anti-affinity to {level}",
                    gives_up,
                    Cost.ADJUST + 5,
                    setting((*path, "topologyKey"), level),
                )
            )
    yield edits
    gives_up = f"it may then share a {domain_noun(blocking[0][1].topology_key)} with {matched(blocking[0][1])}"
    yield [_softened(context, [path for path, _, _ in blocking], "make the pod anti-affinity preferred", gives_up)]
    yield from _relabelled(context, [term for _, term, _ in blocking])


def others_anti_affinity(context: FixContext) -> EditOptions:
    yield from _relabelled(
        context,
        [term for pod, term in context.failures.anti_affinities_to_it() if _beside(context, [pod], term.topology_key)],
    )


def _relabelled(context: FixContext, terms: list[PodTerm]) -> EditOptions:
    """Other pods' rules cannot be edited, but a pod can stop matching them. Its own terms follow the new label."""
    labels = context.target.at("metadata", "labels") or {}
    keys = {each.key for term in terms if term.selector for each in term.selector.requirements}
    for key in sorted(keys & labels.keys() - {TEMPLATE_HASH}):
        old = labels[key] or ""
        new = f"{old[:40]}-{context.target.pod.labels.get(TEMPLATE_HASH) or 'new'}".strip("-")[:63]
        gives_up = f"whatever selects {key}={old}, such as a Service, no longer sees it"
        relabelling = Edit(
            f"relabel it {key}={new}", gives_up, Cost.DROP + 100, setting(("metadata", "labels", key), new)
        )
        summary, gives_up = f"have its anti-affinity select {key}={new}", f"it may run beside pods of {key}={old}"
        yield [
            relabelling,
            *(Edit(summary, gives_up, Cost.DROP, setting(path, new)) for path in _mentions(context, key, old)),
        ]


def _mentions(context: FixContext, key: str, value: str) -> Iterator[FieldPath]:
    """In those of its own terms that hold it back."""
    for path, term in _required(context, anti=True):
        if _beside(context, context.failures.matched_by(term), term.topology_key):
            if context.target.at(*path, "labelSelector", "matchLabels", key) == value:
                yield *path, "labelSelector", "matchLabels", key
            for inner, raw in context.target.items(*path, "labelSelector", "matchExpressions"):
                if (raw.get("key"), raw.get("operator"), raw.get("values")) == (key, "In", [value]):
                    yield *inner, "values", 0


def spread(context: FixContext) -> EditOptions:
    key, noun = context.failure.subject, domain_noun(context.failure.subject)
    same: dict[bool, tuple[FieldPath, dict[str, Any]]] = {
        raw.get("whenUnsatisfiable") == "DoNotSchedule": (path, raw)
        for path, raw in context.target.items(*_SPREAD)
        if dig(raw, ("topologyKey",)) == key
    }
    if True not in same:
        return
    path, raw = same[True]
    if not context.failure.even_when_empty:
        constraint, counts = context.failures.spread_state(key)
        nodes = context.target.advice.cluster.nodes

        def shares(node: str) -> str:
            domain = nodes.labels_of(node).get(key, "")
            count = counts.get(domain, 0) + 1
            return f"{counted(count, 'replica')} then share {domain}" if count > 1 else f"fewer {noun}s then count"

        if not constraint.honor_taints:
            yield [
                Edit("set nodeTaintsPolicy: Honor", shares, Cost.SLIP, setting((*path, "nodeTaintsPolicy"), "Honor"))
            ]
        if not constraint.honor_node_affinity:
            yield [
                Edit(
                    "set nodeAffinityPolicy: Honor", shares, Cost.SLIP, setting((*path, "nodeAffinityPolicy"), "Honor")
                )
            ]
        if 0 < len(counts) < constraint.min_domains:
            yield [
                Edit(
                    f"lower minDomains to {len(counts)}",
                    shares,
                    Cost.ADJUST,
                    setting((*path, "minDomains"), len(counts)),
                )
            ]
        skew = context.failures.filter(PodTopologySpreadFilter).skew_with_pod(key, context.failures.row(context.node))
        if skew > constraint.max_skew:
            gives_up = f"{noun}s may then always differ by {skew}"
            yield [
                Edit(
                    f"raise the {noun} spread's maxSkew to {skew}",
                    gives_up,
                    Cost.ADJUST + skew - constraint.max_skew,
                    setting((*path, "maxSkew"), skew),
                )
            ]
    gives_up = f"all replicas may then share one {noun}"
    if False in same:
        yield [Edit(f"drop the hard {noun} spread", gives_up, Cost.DROP, removing(path))]
        return
    soft = {field: value for field, value in raw.items() if field != "minDomains"} | {
        "whenUnsatisfiable": "ScheduleAnyway"
    }
    changes = setting(path, soft) if "minDomains" in raw else setting((*path, "whenUnsatisfiable"), "ScheduleAnyway")
    yield [Edit(f"make the {noun} spread ScheduleAnyway", gives_up, Cost.SOFTEN, changes)]
