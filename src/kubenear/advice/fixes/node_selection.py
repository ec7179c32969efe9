"""Mends for what chooses nodes: the nodeSelector, required node affinity and taints."""

from collections.abc import Iterator
from typing import Any

from kubenear.advice.causes.closest_nodes import miss
from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, FieldChange, removing, setting
from kubenear.advice.words import asked, shown
from kubenear.manifests.controllers.registry import is_daemon
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import closest
from kubenear.model.labels import Operator, Requirement, Selector, as_int64

_AFFINITY = "spec", "affinity", "nodeAffinity"
_ANYWHERE = "it may then run on any node"


def _is_slip(context: FixContext, requirement: Requirement) -> bool:
    """It looks like the node's value, and like no value that a node really has."""
    unmet = not context.target.advice.cluster.nodes.meeting(requirement).any()
    return unmet and miss(requirement, context.node.labels.get(requirement.key)) < 0.5


def _meant_key(context: FixContext, requirement: Requirement) -> str | None:
    """A label of the node that would meet it, if the key is on no node at all."""
    if context.target.advice.cluster.nodes.label(requirement.key).values:
        return None
    return closest(
        requirement.key, sorted(key for key, value in context.node.labels.items() if requirement.accepts(value))
    )


def selector(context: FixContext) -> EditOptions:
    gentle, blunt = [], []
    for wanted in Selector.of(context.target.at("spec", "nodeSelector") or {}).requirements:
        key, value = wanted.key, context.node.labels.get(wanted.key)
        wanted, path = Requirement(key, Operator.IN, (wanted.values[0] or "",)), ("spec", "nodeSelector", key)
        if wanted.accepts(value):
            continue
        blunt.append(
            Edit(
                f"drop {asked(wanted)} from the nodeSelector",
                f"it may then run on nodes without {asked(wanted)}",
                Cost.DROP,
                removing(path),
            )
        )
        if value is not None:
            slip = _is_slip(context, wanted)
            gives_up = "" if slip else f"it leaves the nodes with {asked(wanted)}"
            gentle.append(
                Edit(
                    f"set the nodeSelector to {key}={shown(value)}",
                    gives_up,
                    Cost.SLIP if slip else Cost.SOFTEN,
                    setting(path, value),
                )
            )
        elif meant := _meant_key(context, wanted):
            gentle.append(
                Edit(
                    f"spell the nodeSelector's key {meant}",
                    "",
                    Cost.SLIP,
                    (FieldChange("move", path, (*path[:-1], meant)),),
                )
            )
        else:
            gentle.append(blunt[-1])
    yield gentle
    if gentle != blunt:
        yield blunt


def _widened(context: FixContext, path: FieldPath, wanted: Requirement) -> Edit:
    key, value, values = wanted.key, context.node.labels.get(wanted.key), (*path, "values")
    if value is None and (meant := _meant_key(context, wanted)):
        return Edit(f"spell the node affinity's key {meant}", "", Cost.SLIP, setting((*path, "key"), meant))
    if value is not None and wanted.operator is Operator.IN:
        if len(wanted.values) == 1 and _is_slip(context, wanted):
            return Edit(
                f"ask for {key}={shown(value)} in the node affinity", "", Cost.SLIP, setting((*values, 0), value)
            )
        gives_up = f"it may then run where {key} is {shown(value)}"
        return Edit(f"add {shown(value)} to {wanted}", gives_up, Cost.ADJUST, (FieldChange("append", values, value),))
    if (
        value is not None
        and wanted.operator is Operator.NOT_IN
        and (rest := [each for each in wanted.values if each != value])
    ):
        return Edit(
            f"take {shown(value)} out of {wanted}",
            f"it may then run where {key} is {shown(value)}",
            Cost.ADJUST,
            setting(values, rest),
        )
    number = as_int64(value or "")
    if number is not None and wanted.operator in (Operator.GT, Operator.LT):
        bound = number - 1 if wanted.operator is Operator.GT else number + 1
        if bound >= 0:
            gives_up = f"it may then run where {key} is {number}"
            return Edit(
                f"ask for {key} {wanted.operator} [{bound}]", gives_up, Cost.ADJUST, setting((*values, 0), str(bound))
            )
    return Edit(f"drop {wanted} from the node affinity", "nothing then checks that label", Cost.DROP, removing(path))


def _term_mends(context: FixContext, number: int, term: NodeTerm) -> Iterator[Edit]:
    path = *_AFFINITY, REQUIRED, "nodeSelectorTerms", number
    for index, wanted in enumerate(term.labels):
        if wanted.fault or not wanted.accepts(context.node.labels.get(wanted.key)):
            yield _widened(context, (*path, "matchExpressions", index), wanted)
    for index, wanted in enumerate(term.names):
        if not wanted.accepts(context.node.name):
            yield Edit(
                f"drop {wanted} from the node affinity",
                "it may then run on other nodes",
                Cost.DROP,
                removing((*path, "matchFields", index)),
            )


def affinity(context: FixContext) -> EditOptions:
    terms, owner = context.target.before.spec.node_affinity.required or (), context.target.pod.owner
    if not terms or is_daemon(owner):
        return
    mends = [list(_term_mends(context, number, term)) for number, term in enumerate(terms)]
    yield from sorted(filter(None, mends), key=lambda edits: sum(each.cost for each in edits))[:2]
    written: dict[str, Any] = context.target.at(*_AFFINITY)
    usable = [
        raw
        for term, raw in zip(terms, written[REQUIRED]["nodeSelectorTerms"], strict=True)
        if not term.fault and (term.labels or term.names)
    ]
    if usable:
        wishes = [*(written.get(PREFERRED) or ()), *({"weight": 100, "preference": each} for each in usable)]
        yield [
            Edit("make the node affinity preferred", _ANYWHERE, Cost.SOFTEN, setting(_AFFINITY, {PREFERRED: wishes}))
        ]
    else:
        yield [
            Edit(
                "remove the required block of the node affinity", _ANYWHERE, Cost.DROP, removing((*_AFFINITY, REQUIRED))
            )
        ]


def taints(context: FixContext) -> EditOptions:
    """No pod is told to tolerate a cordon, or a node that is in trouble."""
    found = context.failures.taints(context.node)
    if any(taint.condition for taint in found):
        return
    edits = []
    for taint in found:
        match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
        change = FieldChange(
            "append", ("spec", "tolerations"), {"key": taint.key, **match, "effect": taint.effect.value}
        )
        if taint.guards_control_plane:
            cost, gives_up = Cost.CONTROL_PLANE, "it then competes with the API server and etcd"
        else:
            meant = any(
                (each.key, each.value) == (taint.key, taint.value) for each in context.target.before.spec.tolerations
            )
            cost, gives_up = Cost.SLIP if meant else Cost.ADJUST, "it takes room that the taint keeps for others"
        edits.append(Edit(f"tolerate {taint}", gives_up, cost, (change,)))
    yield edits
