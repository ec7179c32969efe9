"""Fixes for inter-pod affinity and anti-affinity."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, setting
from kubenear.advice.words import domain_noun, either, matched
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.affinity import PodTerm
from kubenear.model.labels import HOSTNAME, ROLLOUT_HASH, TEMPLATE_HASH
from kubenear.model.pod import Pod


class _WrittenTerm(NamedTuple):
    """A required term of the object that is being edited."""

    path: FieldPath
    term: PodTerm
    matched_in_domain: list[Pod]
    """The placed pods that it matches in the node's domain."""


def _required_terms(context: FixContext, anti: bool) -> list[_WrittenTerm]:
    terms = [term for term in context.target.before.spec.pod_terms if term.is_required and term.anti == anti]
    items = context.target.items("spec", "affinity", "podAntiAffinity" if anti else "podAffinity", REQUIRED)
    return [
        _WrittenTerm(item.path, term, _in_domain(context, context.failures.matched_by(term), term.topology_key))
        for item, term in zip(items, terms, strict=True)
    ]


def _in_domain(context: FixContext, pods: list[Pod], key: str) -> list[Pod]:
    """Keep the pods whose nodes have the same value for `key` as the context's node."""
    domain = context.node.labels.get(key)
    if domain is None:
        return []
    return [pod for pod in pods if context.cluster.nodes.labels_of(pod.node).get(key) == domain]


def _made_preferred(context: FixContext, terms: list[_WrittenTerm], summary: str, gives_up: str) -> Edit:
    """Turn required terms into preferred ones. It is one change, so that the search cannot leave out a part of it."""
    target, paths = context.target, [each.path for each in terms]
    block = paths[0][:-2]
    rewritten: dict[str, Any] = {}
    if kept := [item.raw for item in target.items(*block, REQUIRED) if item.path not in paths]:
        rewritten[REQUIRED] = kept
    added = [{"weight": 100, "podAffinityTerm": target.at(*path)} for path in paths]
    rewritten[PREFERRED] = [*(target.at(*block, PREFERRED) or ()), *added]
    return Edit(summary, gives_up, Cost.SOFTEN, setting(block, rewritten))


def affinity(context: FixContext) -> EditOptions:
    """Propose to widen the unmet terms of the pod's affinity, to make them preferred, or to make all preferred."""
    terms = _required_terms(context, anti=False)
    if not terms:
        return
    unmet = [each for each in terms if not each.matched_in_domain]
    widened = [_wider_key(context, each) or _other_namespace(context, each) for each in unmet]
    yield [edit for edit in widened if edit]
    selected = list(dict.fromkeys(matched(each.term) for each in terms))
    summary, gives_up = "make the pod affinity preferred", f"it may then run far from {either(selected, 'and')}"
    if 0 < len(unmet) < len(terms):
        yield [_made_preferred(context, unmet, summary, gives_up)]
    yield [_made_preferred(context, terms, summary, gives_up)]


def _wider_key(context: FixContext, written: _WrittenTerm) -> Edit | None:
    """Move the term to the narrowest wider level at which the node shares a domain with a matching pod."""
    key, matching = written.term.topology_key, context.failures.matched_by(written.term)
    for wider in reversed(context.cluster.network.domains.wider(key)):
        if _in_domain(context, matching, wider):
            gives_up = f"it is then in their {domain_noun(wider)}, not their {domain_noun(key)}"
            changes = setting((*written.path, "topologyKey"), wider)
            return Edit(f"widen the pod affinity to {wider}", gives_up, Cost.ADJUST + 5, changes)
    return None


def _other_namespace(context: FixContext, written: _WrittenTerm) -> Edit | None:
    """For a term that matches no pod, add a namespace that has a pod with the right labels in the node's domain."""
    term = written.term
    if term.selector is None or context.failures.matched_by(term):
        return None
    on_known_nodes = [pod for pod in context.cluster.pods.by_key.values() if pod.node in context.cluster.nodes.rows]
    labelled = [pod for pod in on_known_nodes if term.selector.matches(pod.labels)]
    nearby = _in_domain(context, labelled, term.topology_key)
    if not nearby:
        return None
    namespace = nearby[0].namespace
    changes = setting((*written.path, "namespaces"), sorted({*term.namespaces, namespace}))
    return Edit(f"let the pod affinity look in namespace {namespace}", "", Cost.CORRECT, changes)


def anti_affinity(context: FixContext) -> EditOptions:
    """Propose to narrow the violated terms of the pod's anti-affinity, to make them preferred, or to relabel it."""
    terms = _required_terms(context, anti=True)
    if not terms:
        return
    # If no placed pod violates a term then a nominated pod does, and it may be any of the terms.
    violated = [each for each in terms if each.matched_in_domain] or terms
    narrowed = [_own_revision_only(context, each) or _narrower_key(context, each) for each in violated]
    yield [edit for edit in narrowed if edit]
    first = violated[0].term
    gives_up = f"it may then share a {domain_noun(first.topology_key)} with {matched(first)}"
    yield [_made_preferred(context, violated, "make the pod anti-affinity preferred", gives_up)]
    yield from _relabelled(context, [each.term for each in violated])


def _own_revision_only(context: FixContext, written: _WrittenTerm) -> Edit | None:
    """Add matchLabelKeys to a term that only replicas of an older revision violate."""
    path, term, conflicting = written
    if term.match_label_keys or not conflicting:
        return None
    if not all(is_older(each, context.target.pod) for each in conflicting):
        return None
    gives_up = f"old and new replicas may share a {domain_noun(term.topology_key)}"
    revision_label = ROLLOUT_HASH if ROLLOUT_HASH in context.target.pod.labels else TEMPLATE_HASH
    changes = setting((*path, "matchLabelKeys"), [revision_label])
    return Edit("limit the anti-affinity to its own revision", gives_up, Cost.CORRECT + 5, changes)


def _narrower_key(context: FixContext, written: _WrittenTerm) -> Edit | None:
    """Move the term to the widest narrower level at which the node shares no domain with a matching pod."""
    key, carried = written.term.topology_key, context.cluster.network.domains.carried
    narrower = carried[carried.index(key) + 1 :] if key in carried else (HOSTNAME,)
    for level in narrower:
        if level in context.node.labels and not _in_domain(context, written.matched_in_domain, level):
            gives_up = f"two may then share a {domain_noun(key)}"
            changes = setting((*written.path, "topologyKey"), level)
            return Edit(f"narrow the anti-affinity to {level}", gives_up, Cost.ADJUST + 5, changes)
    return None


def others_anti_affinity(context: FixContext) -> EditOptions:
    """Propose to relabel the pod, so that the anti-affinity of the pods in the node's domain no longer matches it."""
    against_it = context.failures.anti_affinities_to_it()
    yield from _relabelled(context, [term for pod, term in against_it if _in_domain(context, [pod], term.topology_key)])


def _relabelled(context: FixContext, terms: list[PodTerm]) -> EditOptions:
    """Propose a new value for each label that the terms select by. The pod's own terms follow the new value."""
    if context.target.workload is None and context.target.pod.owner:
        return  # Its controller would let go of it, and make another like it.
    labels = context.target.at("metadata", "labels") or {}
    keys = {each.key for term in terms if term.selector for each in term.selector.requirements}
    suffix = context.target.pod.labels.get(TEMPLATE_HASH) or "new"
    for key in sorted(keys & (labels.keys() - {TEMPLATE_HASH})):
        old = labels[key] or ""
        new = f"{old[:40]}-{suffix}".strip("-")[:63]
        gives_up = f"whatever selects {key}={old}, such as a Service, no longer sees it"
        edits = [Edit(f"relabel it {key}={new}", gives_up, Cost.DROP + 100, setting(("metadata", "labels", key), new))]
        summary, gives_up = f"have its anti-affinity select {key}={new}", f"it may run beside pods of {key}={old}"
        for path in _selector_values(context, key, old):
            edits.append(Edit(summary, gives_up, Cost.DROP, setting(path, new)))
        yield edits


def _selector_values(context: FixContext, key: str, value: str) -> Iterator[FieldPath]:
    """Yield each place where a violated term of the pod's own anti-affinity selects `key=value`."""
    for written in _required_terms(context, anti=True):
        if not written.matched_in_domain:
            continue
        selector = *written.path, "labelSelector"
        if context.target.at(*selector, "matchLabels", key) == value:
            yield *selector, "matchLabels", key
        for path, raw in context.target.items(*selector, "matchExpressions"):
            if (raw.get("key"), raw.get("operator"), raw.get("values")) == (key, "In", [value]):
                yield *path, "values", 0
