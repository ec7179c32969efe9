"""The items of the `near` annotation."""

import re

from kubenear.model.calls import SHORT_KINDS, Call, ObjectName
from kubenear.model.diagnostic import closest, quoted
from kubenear.model.labels import is_subdomain

CALLERS = "callers"
NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LIGHTEST, _HEAVIEST = 1e-100, 1e100
"""Beyond these, a sum of weighted distances could not be worked out."""
_KINDS = {
    spelling: kind for kind, short in SHORT_KINDS.items() for spelling in (short, kind.lower(), f"{kind.lower()}s")
}
_FORM = "write KIND/NAME or KIND/NAMESPACE/NAME, such as svc/db, with commas between"


class BadItemError(Exception):
    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix


def read_near_items(text: str) -> tuple[tuple[Call, ...], bool]:
    """The calls, and whether `callers` is among the items. Raises BadItemError."""
    items = [item.strip() for item in text.split(",")]
    weights: dict[ObjectName, float] = {}
    for item in items:
        if item != CALLERS:
            target, weight = _call(item)
            if weights.setdefault(target, weight) != weight:
                raise BadItemError(f"{target} is listed with two weights", "keep one")
    return tuple(Call(target, weight) for target, weight in weights.items()), CALLERS in items


def _call(item: str) -> Call:
    path, equals, weight = (part.strip() for part in item.partition("="))
    if path == CALLERS:
        raise BadItemError("callers takes no weight", "each caller gives its own, so write callers alone")
    kind, *names = (part.strip() for part in path.split("/"))
    if len(names) not in (1, 2) or not all(map(is_subdomain, names)):
        what = quoted(item) if item else "an empty item"
        fix = f"did you mean {CALLERS}?" if closest(item, [CALLERS]) else _FORM
        raise BadItemError(f"{what} names no Service, Deployment or StatefulSet", fix)
    # kubectl prints a workload's name as deployment.apps/web.
    known = _KINDS.get(kind.lower().removesuffix(".apps"))
    if known is None:
        raise BadItemError(f"{quoted(kind)} is not a kind that can be called", "use svc, deploy or sts")
    target = ObjectName(known, names[0] if len(names) == 2 else "", names[-1])
    if not equals:
        return Call(target)
    if not (NUMBER.fullmatch(weight) and _LIGHTEST <= float(weight) <= _HEAVIEST):
        raise BadItemError(f"the weight {quoted(weight)} is not a number above 0", f"write one such as {target}=3")
    return Call(target, float(weight))
