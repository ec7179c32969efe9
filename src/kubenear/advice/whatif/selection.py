"""Which nodes the user means by a label selector, written as kubectl's `-l` takes it."""

import re

from kubenear.advice.context import AdviceContext
from kubenear.model.diagnostic import InputError, did_you_mean, quoted, some
from kubenear.model.labels import Operator, Requirement, Selector, is_label_key
from kubenear.model.node import Node

_COMMA_OUTSIDE_A_SET = re.compile(r",(?![^()]*\))")
_ABSENT = re.compile(r"!\s*(?P<key>\S+)")
_SET = re.compile(r"(?P<key>\S+)\s+(?P<operator>in|notin)\s*\((?P<values>[^()]*)\)")
_COMPARISON = re.compile(r"(?P<key>[^\s=!<>]+)\s*(?P<operator>==|!=|=|<|>)\s*(?P<values>\S*)")
_OPERATORS = {
    "=": Operator.IN,
    "==": Operator.IN,
    "in": Operator.IN,
    "!=": Operator.NOT_IN,
    "notin": Operator.NOT_IN,
    ">": Operator.GT,
    "<": Operator.LT,
}


def parse_selector(text: str) -> Selector:
    """Raise InputError for what kubectl would refuse, and for an empty selector, which would mean every node."""
    requirements = []
    for part in _COMMA_OUTSIDE_A_SET.split(text):
        requirement = _requirement(part.strip())
        if not is_label_key(requirement.key) or requirement.fault:
            forms = "KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"
            raise InputError(f"{quoted(text)} is not a label selector: write {forms}, with commas between several")
        requirements.append(requirement)
    return Selector(tuple(requirements))


def _requirement(text: str) -> Requirement:
    if found := _ABSENT.fullmatch(text):
        return Requirement(found["key"], Operator.DOES_NOT_EXIST)
    if found := _SET.fullmatch(text) or _COMPARISON.fullmatch(text):
        values = tuple(value.strip() for value in found["values"].split(","))
        return Requirement(found["key"], _OPERATORS[found["operator"]], values)
    return Requirement(text, Operator.EXISTS)


def selected_nodes(context: AdviceContext, selector: Selector) -> list[Node]:
    """Return the matching nodes in name order. Raise InputError if there is none."""
    nodes = context.cluster.nodes.nodes
    selected = [node for node in nodes if selector.matches(node.labels)]
    if not selected:
        raise InputError(f"no node matches {selector}{_hint(selector, nodes)}")
    return selected


def _hint(selector: Selector, nodes: list[Node]) -> str:
    """Say what the nodes have instead of the first requirement that none of them meets."""
    for each in selector.requirements:
        if any(each.accepts(node.labels.get(each.key)) for node in nodes):
            continue
        if values := sorted({node.labels[each.key] for node in nodes if each.key in node.labels}):
            return f"; the values of {each.key} are {some(values, 6)}"
        keys = sorted({key for node in nodes for key in node.labels})
        meant = [key for key in keys if key.endswith(f"/{each.key}")]
        return f"; did you mean {some(meant)}?" if meant else did_you_mean(each.key, keys)
    return ""
