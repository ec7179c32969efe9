"""Fixes for what chooses nodes: the nodeSelector, required node affinity and taints."""

from collections.abc import Iterator
from typing import Any

from kubenear.advice.causes.closest_nodes import miss
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, appending, moving, removing, setting
from kubenear.advice.node_life import reserves
from kubenear.advice.words import asked, shown
from kubenear.manifests.controllers.registry import is_daemon
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import closest
from kubenear.model.labels import Operator, Requirement, Selector, as_int64
from kubenear.model.node import Taint

NODE_AFFINITY_PATH = "spec", "affinity", "nodeAffinity"
_ANYWHERE = "it may then run on any node"
WITHOUT_REQUIRED_AFFINITY = Edit(
    "remove the required block of the node affinity", _ANYWHERE, Cost.DROP, removing((*NODE_AFFINITY_PATH, REQUIRED))
)
_MOST_TERMS = 2


def _is_typo(context: FixContext, requirement: Requirement) -> bool:
    """Whether no node meets the requirement, and its value looks like this node's."""
    if context.cluster.nodes.meeting(requirement).any():
        return False
    return miss(requirement, context.node.labels.get(requirement.key)) < 0.5


def _meant_key(context: FixContext, requirement: Requirement) -> str | None:
    """If no node has the requirement's key, find a similar key of this node whose value would meet it."""
    if context.cluster.nodes.label(requirement.key).values:
        return None
    candidates = sorted(key for key, value in context.node.labels.items() if requirement.accepts(value))
    return closest(requirement.key, candidates)


def selector(context: FixContext) -> EditOptions:
    """Propose to change the entries of the nodeSelector that the node does not match, or to drop them."""
    changed, dropped = [], []
    for entry in Selector.of(context.target.at("spec", "nodeSelector") or {}).requirements:
        # The API server reads a null value as the empty string.
        wanted = Requirement(entry.key, Operator.IN, (entry.values[0] or "",))
        if wanted.accepts(context.node.labels.get(wanted.key)):
            continue
        path = "spec", "nodeSelector", wanted.key
        gives_up = f"it may then run on nodes without {asked(wanted)}"
        drop = Edit(f"drop {asked(wanted)} from the nodeSelector", gives_up, Cost.DROP, removing(path))
        dropped.append(drop)
        changed.append(_changed_entry(context, path, wanted) or drop)
    yield changed
    if changed != dropped:
        yield dropped


def _changed_entry(context: FixContext, path: FieldPath, wanted: Requirement) -> Edit | None:
    """Give an entry of the nodeSelector the node's value, or respell its key."""
    value = context.node.labels.get(wanted.key)
    if value is not None:
        summary = f"set the nodeSelector to {wanted.key}={shown(value)}"
        if _is_typo(context, wanted):
            return Edit(summary, "", Cost.CORRECT, setting(path, value))
        return Edit(summary, f"it leaves the nodes with {asked(wanted)}", Cost.SOFTEN, setting(path, value))
    if meant := _meant_key(context, wanted):
        return Edit(f"spell the nodeSelector's key {meant}", "", Cost.CORRECT, moving(path, (*path[:-1], meant)))
    return None


def affinity(context: FixContext) -> EditOptions:
    """Propose to make the node match one of the closest required terms, or to stop requiring any.

    Nothing is proposed for the pod of a DaemonSet, whose node affinity its controller writes.
    """
    terms = context.target.before.spec.node_affinity.required
    if not terms or is_daemon(context.target.pod.owner):
        return
    by_term = [list(_term_edits(context, number, term)) for number, term in enumerate(terms)]
    options = [edits for edits in by_term if edits]
    options.sort(key=lambda edits: sum(each.cost for each in edits))
    yield from options[:_MOST_TERMS]
    yield [_no_longer_required(context, terms)]


def _no_longer_required(context: FixContext, terms: tuple[NodeTerm, ...]) -> Edit:
    """Turn the required terms into preferred ones, leaving out those that can match no node."""
    written: dict[str, Any] = context.target.at(*NODE_AFFINITY_PATH)
    added = [
        {"weight": 100, "preference": raw}
        for term, raw in zip(terms, written[REQUIRED]["nodeSelectorTerms"], strict=True)
        if not term.fault and (term.labels or term.names)
    ]
    if not added:
        return WITHOUT_REQUIRED_AFFINITY
    changes = setting(NODE_AFFINITY_PATH, {PREFERRED: [*(written.get(PREFERRED) or ()), *added]})
    return Edit("make the node affinity preferred", _ANYWHERE, Cost.SOFTEN, changes)


def _term_edits(context: FixContext, number: int, term: NodeTerm) -> Iterator[Edit]:
    """Yield an edit for each requirement of a required term that the node does not meet."""
    term_path = *NODE_AFFINITY_PATH, REQUIRED, "nodeSelectorTerms", number
    for index, wanted in enumerate(term.labels):
        if wanted.fault or not wanted.accepts(context.node.labels.get(wanted.key)):
            path = *term_path, "matchExpressions", index
            yield _widened(context, path, wanted) or _dropped(path, wanted, "nothing then checks that label")
    for index, wanted in enumerate(term.names):
        if not wanted.accepts(context.node.name):
            yield _dropped((*term_path, "matchFields", index), wanted, "it may then run on other nodes")


def _dropped(path: FieldPath, wanted: Requirement, gives_up: str) -> Edit:
    return Edit(f"drop {wanted} from the node affinity", gives_up, Cost.DROP, removing(path))


def _widened(context: FixContext, path: FieldPath, wanted: Requirement) -> Edit | None:
    """Change the expression at `path` so that the node meets it. Return None if it can only be dropped."""
    key, value, values_path = wanted.key, context.node.labels.get(wanted.key), (*path, "values")
    if value is None:
        if meant := _meant_key(context, wanted):
            return Edit(f"spell the node affinity's key {meant}", "", Cost.CORRECT, setting((*path, "key"), meant))
        return None
    gives_up = f"it may then run where {key} is {shown(value)}"
    if wanted.operator is Operator.IN:
        if len(wanted.values) == 1 and _is_typo(context, wanted):
            summary = f"ask for {key}={shown(value)} in the node affinity"
            return Edit(summary, "", Cost.CORRECT, setting((*values_path, 0), value))
        return Edit(f"add {shown(value)} to {wanted}", gives_up, Cost.ADJUST, appending(values_path, value))
    if wanted.operator is Operator.NOT_IN:
        rest = [each for each in wanted.values if each != value]
        if rest:
            return Edit(f"take {shown(value)} out of {wanted}", gives_up, Cost.ADJUST, setting(values_path, rest))
    if wanted.operator in (Operator.GT, Operator.LT):
        return _moved_bound(values_path, wanted, value)
    return None


def _moved_bound(values_path: FieldPath, wanted: Requirement, value: str) -> Edit | None:
    """Move the bound of a Gt or Lt expression just past the node's value, if that gives a valid label value."""
    number = as_int64(value)
    if number is None:
        return None
    bound = number - 1 if wanted.operator is Operator.GT else number + 1
    if bound < 0:
        return None
    summary = f"ask for {wanted.key} {wanted.operator} [{bound}]"
    gives_up = f"it may then run where {wanted.key} is {number}"
    return Edit(summary, gives_up, Cost.ADJUST, setting((*values_path, 0), str(bound)))


def taints(context: FixContext) -> EditOptions:
    """Propose to tolerate the node's taints, unless one of them tells of its state, as a cordon does."""
    untolerated = context.failures.taints(context.node)
    if all(map(reserves, untolerated)):
        yield [_tolerating(context, taint) for taint in untolerated]


def _tolerating(context: FixContext, taint: Taint) -> Edit:
    match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
    changes = appending(("spec", "tolerations"), {"key": taint.key, **match, "effect": taint.effect.value})
    summary = f"tolerate {taint}"
    if taint.guards_control_plane:
        return Edit(summary, "it then competes with the API server and etcd", Cost.CONTROL_PLANE, changes)
    # A toleration with the taint's key and value shows that the author meant to tolerate it.
    tolerations = context.target.before.spec.tolerations
    was_meant = any(each.key == taint.key and each.value == taint.value for each in tolerations)
    cost = Cost.CORRECT if was_meant else Cost.ADJUST
    return Edit(summary, "it takes room that the taint keeps for others", cost, changes)
