"""Labels, label selectors and node selector terms."""

from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field, Origin, shared
from kubenear.model.affinity import NodeTerm
from kubenear.model.diagnostic import quoted
from kubenear.model.labels import NO_LABELS, Labels, Operator, Requirement, Selector, is_label_key, is_label_value
from kubenear.model.network import PREFIX

_NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
_ALL_OPERATORS = tuple(Operator)
_SET_OPERATORS = _ALL_OPERATORS[:4]


def check_key(field: Field, key: str, *path: str | int) -> None:
    if not is_label_key(key):
        field.error(
            f"{quoted(key)} is not a label key: an optional lower-case domain and '/', then {_NAME_RULE}", *path
        )


def check_value(field: Field, value: str, *path: str | int) -> None:
    if not is_label_value(value):
        field.error(f"{quoted(value)} is not a label value: {_NAME_RULE}", *path)


def label_key(field: Field, key: str, required: bool = True) -> str:
    if text := field.text(key, required=required):
        check_key(field, text, key)
    return text


def read_labels(parent: Field, key: str) -> Labels:
    """A null value is the empty one, as it is to `kubectl create`."""
    field = parent.section(key)
    labels = Labels()
    for name, text in field.value.items():
        labels[shared(name)] = shared(text if type(text) is str else field.text(name))
    if field.reading.origin is Origin.FILE:
        for name, value in labels.items():
            if not (is_label_key(name) and is_label_value(value)):
                check_key(field, name, name)
                check_value(field, value, name)
            if key == "labels" and name.startswith(PREFIX):
                fix = "move it to the annotations"
                field.warn("does nothing as a label", name, code="misplaced-annotation", fix=fix)
    return labels or NO_LABELS


def _requirement(field: Field, operators: tuple[Operator, ...], check_values: bool) -> Requirement:
    key, values = label_key(field, "key"), field.texts("values")
    operator = field.choice("operator", operators, None, required=True)
    if operator is Operator.IN or operator is Operator.NOT_IN:
        if not field.has("values") or field.value["values"] == []:
            field.error(f"{operator} needs at least one value", "values")
    elif operator is Operator.GT or operator is Operator.LT:
        if len(values) != 1:
            field.error(f"{operator} needs exactly one value", "values")
            values = ("0",)
    elif operator and values:
        field.error(f"{operator} takes no values", "values")
    if check_values and field.reading.origin is Origin.FILE:
        for index, value in enumerate(values):
            check_value(field, value, "values", index)
    return Requirement(key, operator or Operator.IN, values)


def read_selector(parent: Field, key: str) -> Selector | None:
    """None if there is none, which is not the same as an empty one."""
    if not parent.has(key):
        return None
    field = parent.section(key, known_fields.LABEL_SELECTOR)
    expressions = field.sections("matchExpressions", known_fields.REQUIREMENT)
    requirements = tuple([_requirement(each, _SET_OPERATORS, check_values=True) for each in expressions])
    return Selector(Selector.of(read_labels(field, "matchLabels")).requirements + requirements)


def read_node_term(field: Field, required: bool) -> NodeTerm:
    """The API server checks the values of required terms only."""
    expressions = field.sections("matchExpressions", known_fields.REQUIREMENT)
    labels = tuple([_requirement(each, _ALL_OPERATORS, check_values=required) for each in expressions])
    names = []
    for each in field.sections("matchFields", known_fields.REQUIREMENT):
        each.choice("key", ("metadata.name",), None, required=True)
        operator = each.choice("operator", _SET_OPERATORS[:2], Operator.IN, required=True)
        values = each.texts("values")
        if len(values) != 1:
            each.error("matchFields needs exactly one value", "values")
        names.append(Requirement("metadata.name", operator, values))
    return NodeTerm(labels, tuple(names))


def read_node_terms(parent: Field, key: str) -> tuple[NodeTerm, ...] | None:
    if not parent.has(key):
        return None
    field = parent.section(key, known_fields.NODE_SELECTOR)
    terms = field.sections("nodeSelectorTerms", known_fields.NODE_TERM)
    if field.value.get("nodeSelectorTerms") in (None, []) and isinstance(parent.value[key], dict):
        field.error("needs at least one term", "nodeSelectorTerms")
    return tuple([read_node_term(each, required=True) for each in terms])
