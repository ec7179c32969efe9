"""What can be said of selectors without looking at any node."""

from collections.abc import Iterable, Sequence
from itertools import permutations

from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Operator, Requirement, as_int64

_OPPOSITES = {Operator.NOT_IN: Operator.IN, Operator.DOES_NOT_EXIST: Operator.EXISTS}


def contradiction(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Requirements on one key that no value meets together, if there are any."""
    by_key: dict[str, list[Requirement]] = {}
    for each in requirements:
        by_key.setdefault(each.key, []).append(each)
    for together in by_key.values():
        # If any value will do, then so will none, one that is named, one that is not, or a number near a bound.
        named = [value for each in together for value in each.values]
        bounds = [as_int64(each.values[0]) for each in together if each.operator in (Operator.GT, Operator.LT)]
        reach = range(-len(named) - 1, len(named) + 2)
        numbers = [str(bound + step) for bound in bounds if bound is not None for step in reach]
        if not any(all(each.accepts(value) for each in together) for value in (None, "?", *named, *numbers)):
            return together
    return []


def ored_exclusions(terms: Sequence[NodeTerm]) -> list[Requirement]:
    """The exclusions of terms that differ in nothing else, and each let in what another keeps out."""
    common = set.intersection(*(set(term.labels) for term in terms)) if terms else set()
    own = [[each for each in term.labels if each not in common] for term in terms if not term.names]
    negative = [term for term in own if term and all(each.operator in _OPPOSITES for each in term)]

    def lets_in(term: list[Requirement], other: list[Requirement]) -> bool:
        excluded = (Requirement(each.key, _OPPOSITES[each.operator], each.values) for each in other)
        return any(not contradiction([*term, each]) for each in excluded)

    pairs = [
        (one, other) for one, other in permutations(negative[:50], 2) if lets_in(one, other) and lets_in(other, one)
    ]
    return list(dict.fromkeys(each for one, _ in pairs for each in one))
