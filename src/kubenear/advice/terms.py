"""What can be said of selectors without looking at any node."""

from collections.abc import Iterable, Sequence
from itertools import permutations

from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Operator, Requirement, as_int64

_OPPOSITES = {Operator.NOT_IN: Operator.IN, Operator.DOES_NOT_EXIST: Operator.EXISTS}
_MOST_TERMS_COMPARED = 50
_UNNAMED_VALUE = "?"
"""It is no legal label value, and so stands for any value that no requirement names."""


def contradiction(requirements: Iterable[Requirement]) -> list[Requirement]:
    """The requirements on the first key for which no value meets them all. It is empty if there is no such key."""
    by_key: dict[str, list[Requirement]] = {}
    for each in requirements:
        by_key.setdefault(each.key, []).append(each)
    for on_one_key in by_key.values():
        if not _can_all_hold(on_one_key):
            return on_one_key
    return []


def _can_all_hold(requirements: list[Requirement]) -> bool:
    """Whether some value of one label, or its absence, meets all the requirements.

    It is enough to try the absent label, the named values, one other value, and the numbers near each bound.
    """
    named = [value for each in requirements for value in each.values]
    candidates = [None, _UNNAMED_VALUE, *named]
    reach = len(named) + 1  # Each named value can exclude one number.
    for each in requirements:
        bound = as_int64(each.values[0]) if each.operator in (Operator.GT, Operator.LT) else None
        if bound is not None:
            candidates += map(str, range(bound - reach, bound + reach + 1))
    return any(all(each.accepts(value) for each in requirements) for value in candidates)


def ored_exclusions(terms: Sequence[NodeTerm]) -> list[Requirement]:
    """The exclusions that were probably meant to hold together, but are in separate terms and so are ORed.

    They are the NotIn and DoesNotExist requirements of terms that differ in nothing else, where each of two terms
    lets in a node that the other keeps out.
    """
    found: list[Requirement] = []
    for one, other in permutations(_own_exclusions(terms)[:_MOST_TERMS_COMPARED], 2):
        if _lets_in_excluded(one, other) and _lets_in_excluded(other, one):
            found += one
    return list(dict.fromkeys(found))


def _own_exclusions(terms: Sequence[NodeTerm]) -> list[list[Requirement]]:
    """For each term that adds only exclusions to what all the terms share, those exclusions."""
    if not terms:
        return []
    shared = set.intersection(*(set(term.labels) for term in terms))
    found = []
    for term in terms:
        own = [each for each in term.labels if each not in shared]
        if own and not term.names and all(each.operator in _OPPOSITES for each in own):
            found.append(own)
    return found


def _lets_in_excluded(term: list[Requirement], exclusions: list[Requirement]) -> bool:
    """Whether a node can meet the term while it breaks one of the exclusions."""
    opposites = (Requirement(each.key, _OPPOSITES[each.operator], each.values) for each in exclusions)
    return any(not contradiction([*term, each]) for each in opposites)
