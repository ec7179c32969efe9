"""Clauses about the nodes that a pod selects: its nodeSelector, and its own or its profile's node affinity."""

from typing import NamedTuple

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.words import all_asked, asked, label_keys, names, values_of
from kubenear.engine.queries.node_list import NodeList
from kubenear.manifests.controllers.daemon_set import pinned_node
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import closest, counted, quoted, some
from kubenear.model.labels import Operator, Requirement, Selector


def node_selector(context: CauseContext) -> Clause:
    """Name the label of the nodeSelector that no node has, or the nodes that the selector leaves."""
    return _unmet("its nodeSelector", Selector.of(context.pod.spec.node_selector).requirements, context)


def node_affinity(context: CauseContext) -> Clause:
    """Say why each term of the required node affinity matches no node, or name the nodes that it leaves."""
    subject, terms = "its required node affinity", context.pod.spec.node_affinity.required or ()
    if context.left:
        return _leaves(subject, context)
    if len(terms) == 1:
        return _unmet_term(subject if terms[0].labels else f"the only term of {subject}", terms[0], context)
    facts = [_unmet_term(f"term {number}", term, context).text for number, term in enumerate(terms, 1)]
    return Clause(f"{context.no_node} meets any of the {len(terms)} terms of {subject}", facts)


def node_names(context: CauseContext) -> Clause:
    """Name the nodes that the pod asks for by name, as the pod of a DaemonSet does."""
    if context.left:
        return Clause(f"it is tied to {names(context.left)}")
    return Clause(f"it is tied to node {pinned_node(context.pod)}, which does not exist")


def added_affinity(context: CauseContext) -> Clause:
    """Count the nodes that the scheduler profile's own node affinity leaves."""
    subject = "the scheduler profile's addedAffinity"
    if context.left:
        return Clause(f"{subject} leaves {counted(len(context.left), 'node')}")
    return Clause(f"{subject} leaves none of the nodes", [context.detail()])


class _UnmetRequirement(NamedTuple):
    """A requirement that rules out the last of some nodes."""

    requirement: Requirement
    nodes: NodeList
    """The nodes that meet the earlier requirements."""
    earlier: tuple[Requirement, ...]


def _requirement_to_blame(requirements: tuple[Requirement, ...], nodes: NodeList) -> _UnmetRequirement | None:
    """The first requirement that no node meets or, failing that, the first that conflicts with those before it."""
    for each in requirements:
        if not nodes.meeting(each):
            return _UnmetRequirement(each, nodes, ())
    for index, each in enumerate(requirements):
        left = nodes.meeting(each)
        if not left:
            return _UnmetRequirement(each, nodes, requirements[:index])
        nodes = left
    return None


def _leaves(subject: str, context: CauseContext) -> Clause:
    return Clause(f"{subject} leaves {counted(len(context.left), 'node')} ({names(context.left)})")


def _unmet(subject: str, requirements: tuple[Requirement, ...], context: CauseContext) -> Clause:
    if context.left:
        return _leaves(subject, context)
    unmet = _requirement_to_blame(requirements, context.failed)
    if unmet is None:
        return _leaves(subject, context)
    wanted = unmet.requirement
    facts = [f"{wanted.key}: {values_of(wanted.key, unmet.nodes)}"]
    if hint := _likely_mistake(context, wanted, unmet.nodes):
        facts.append(hint)
    verb = "has" if wanted.operator is Operator.IN else "meets"
    together = f" together with {all_asked(unmet.earlier)}" if unmet.earlier else ""
    return Clause(f"{subject} asks for {asked(wanted)}{together}, which {context.no_node} {verb}", facts)


def _likely_mistake(context: CauseContext, wanted: Requirement, nodes: NodeList) -> str | None:
    """A hint, if a requirement that none of the nodes meets looks like a mistake for one that some would."""
    values = sorted(value for value in nodes.label_counts(wanted.key) if value is not None)
    if not values:
        keys = context.advice.remembered(("label keys", nodes.identity), lambda: label_keys(nodes))
        key = closest(wanted.key, keys)
        return f"did you mean the key {key}?" if key else None
    if wanted.operator is not Operator.IN:
        return None
    if wanted.values == ("",):
        return "an empty value is no wildcard; for any value, use node affinity with operator Exists"
    written = wanted.values[0]
    question = "closest value", wanted.key, written, nodes.identity
    value = context.advice.remembered(question, lambda: closest(written, values, 0.85))
    return f"did you mean {quoted(value)}?" if value else None


def _unmet_term(subject: str, term: NodeTerm, context: CauseContext) -> Clause:
    """Say why a term matches none of the failed nodes, when no other node is left."""
    if term.fault:
        return Clause(f"{subject} matches no node in any cluster, since in {term.fault}")
    if not (term.labels or term.names):
        return Clause(f"{subject} is empty, and an empty term matches no node in any cluster")
    if term.names and _requirement_to_blame(term.labels, context.failed) is None:
        return Clause(f"{subject} asks for {some(map(str, term.names))}, which {context.no_node} meets")
    return _unmet(subject, term.labels, context)
