"""A pod's affinity, tolerations and topology spread constraints."""

from typing import Literal

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.gated_fields import COMPARING_TOLERATIONS, note_gated
from kubenear.manifests.readers.selectors import (
    check_key,
    check_value,
    label_key,
    read_node_term,
    read_node_terms,
    read_selector,
)
from kubenear.model.affinity import NodeAffinity, PodTerm, Preferences, Spread
from kubenear.model.node import Effect, Toleration, plain_integer

EFFECTS = tuple(Effect)
_TOLERATION_OPERATORS = ("Equal", "Exists", "Gt", "Lt")
_POLICIES = ("Honor", "Ignore")


def _weight(field: Field) -> int:
    if not field.has("weight"):
        field.error("is required, from 1 to 100", "weight")
    return field.integer("weight", 1, low=1, high=100)


def _node_preferences(field: Field, key: str) -> Preferences:
    return tuple(
        [
            (_weight(each), read_node_term(each.section("preference", known_fields.NODE_TERM), required=False))
            for each in field.sections(key, known_fields.NODE_PREFERENCE)
        ]
    )


def read_node_affinity(parent: Field, key: str) -> NodeAffinity:
    field = parent.section(key, known_fields.STRENGTHS)
    return NodeAffinity(
        field.once(known_fields.REQUIRED, read_node_terms), field.once(known_fields.PREFERRED, _node_preferences)
    )


def _label_keys(field: Field, key: str) -> tuple[str, ...]:
    keys = field.texts(key)
    for index, each in enumerate(keys):
        check_key(field, each, key, index)
    if keys and not field.has("labelSelector"):
        field.error("needs a labelSelector beside it", key)
    return keys


def _pod_term(field: Field, anti: bool, weight: int) -> PodTerm:
    return PodTerm(
        anti,
        weight,
        label_key(field, "topologyKey"),
        read_selector(field, "labelSelector"),
        frozenset(field.texts("namespaces")),
        read_selector(field, "namespaceSelector"),
        _label_keys(field, "matchLabelKeys"),
        _label_keys(field, "mismatchLabelKeys"),
    )


def read_affinity(parent: Field, key: str) -> tuple[NodeAffinity, tuple[PodTerm, ...]]:
    affinity, terms = parent.section(key, known_fields.AFFINITY), []
    for name, anti in (("podAffinity", False), ("podAntiAffinity", True)):
        if affinity.has(name):
            field = affinity.section(name, known_fields.STRENGTHS)
            terms += [_pod_term(each, anti, 0) for each in field.sections(known_fields.REQUIRED, known_fields.POD_TERM)]
            for each in field.sections(known_fields.PREFERRED, known_fields.POD_PREFERENCE):
                terms.append(_pod_term(each.section("podAffinityTerm", known_fields.POD_TERM), anti, _weight(each)))
    return read_node_affinity(affinity, "nodeAffinity"), tuple(terms)


def read_tolerations(parent: Field, key: str) -> tuple[Toleration, ...]:
    tolerations = []
    for field in parent.sections(key, known_fields.TOLERATION):
        name, value = label_key(field, "key", required=False), field.text("value")
        operator = field.choice("operator", _TOLERATION_OPERATORS, None if field.value.get("operator") else "Equal")
        effect = field.choice("effect", EFFECTS, None)
        if operator == "Exists" and value:
            field.error("must be empty with operator Exists", "value")
        elif operator not in (None, "Exists") and not field.value.get("key"):
            field.error("must be Exists when there is no key", "operator")
        comparison = _comparison(field, operator, value)
        if comparison is None:
            check_value(field, value, "value")
        seconds = field.integer("tolerationSeconds", None, low=-(1 << 63), high=(1 << 63) - 1)
        if seconds is not None and effect is not Effect.NO_EXECUTE:
            field.error("needs effect NoExecute", "tolerationSeconds")
        tolerations.append(Toleration(name, None if operator == "Exists" else value, effect, seconds, comparison))
    return tuple(tolerations)


def _comparison(toleration: Field, operator: str | None, value: str) -> Literal["Gt", "Lt"] | None:
    if operator not in ("Gt", "Lt"):
        return None
    note_gated(toleration, "operator", COMPARING_TOLERATIONS)
    if plain_integer(value) is None:
        message = f"matches no taint: operator {operator} takes a whole number without leading zeros"
        toleration.warn(message, "value", code="invalid-field")
    return "Gt" if operator == "Gt" else "Lt"


def read_spread(parent: Field, key: str) -> tuple[Spread, ...]:
    constraints: dict[tuple[str, bool], Spread] = {}
    for field in parent.sections(key, known_fields.SPREAD):
        action = field.choice("whenUnsatisfiable", ("DoNotSchedule", "ScheduleAnyway"), None, required=True)
        topology_key, hard = field.text("topologyKey", required=True), action != "ScheduleAnyway"
        if not field.has("maxSkew"):
            field.error("is required", "maxSkew")
        if field.has("minDomains") and not hard:
            field.error("needs whenUnsatisfiable: DoNotSchedule", "minDomains")
        if (topology_key, hard) in constraints and action:
            field.error(f"an earlier constraint also has this key and {action}", "topologyKey")
        constraints[topology_key, hard] = Spread(
            topology_key,
            field.integer("maxSkew", 1, low=1),
            hard,
            read_selector(field, "labelSelector"),
            field.integer("minDomains", 1, low=1),
            field.choice("nodeAffinityPolicy", _POLICIES, "Honor") == "Honor",
            field.choice("nodeTaintsPolicy", _POLICIES, "Ignore") == "Honor",
            _label_keys(field, "matchLabelKeys"),
        )
    return tuple(constraints.values())
