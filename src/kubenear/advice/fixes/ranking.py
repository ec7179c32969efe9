"""Things that were found to work, and the choice and order in which they are offered."""

from collections.abc import Iterable

from msgspec import Struct

from kubenear.advice.fixes.edits import Cost, Edit, Patch
from kubenear.advice.words import either
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative, Fix

_MOST_FIXES = 5


class Offer(Struct, frozen=True):
    object: str
    edits: list[Edit]
    patch: Patch
    node: str
    members: int = 1
    """How many pods have to be patched alike."""

    @property
    def cost(self) -> float:
        return sum(each.cost for each in self.edits)

    @property
    def summary(self) -> str:
        return (
            either([each.summary for each in self.edits], "and")
            if len(self.edits) < 5
            else "; ".join(each.summary for each in self.edits)
        )

    @property
    def gives_up(self) -> str:
        told = (each.gives_up if isinstance(each.gives_up, str) else each.gives_up(self.node) for each in self.edits)
        return "; ".join(dict.fromkeys(filter(None, told))) or GIVES_UP_NOTHING


def chosen(offers: Iterable[Offer]) -> tuple[list[Fix], list[Alternative]]:
    """The cheapest first. Of those that change the same fields in the same way, only the cheapest is kept."""
    kept: dict[object, Offer] = {}
    for offer in sorted(offers, key=lambda each: each.cost):
        kind = offer.object.partition("/")[0]
        kept.setdefault(
            (kind, frozenset((change.action, change.path) for edit in offer.edits for change in edit.changes)), offer
        )
    fixes, alternatives = list[Fix](), list[Alternative]()
    for offer in kept.values():
        if offer.members > 1:
            alternatives.append(
                Alternative(f"on all {offer.members:,} members, {offer.summary}", offer.node, offer.gives_up)
            )
        elif offer.cost >= Cost.CONTROL_PLANE and not fixes:
            alternatives.append(Alternative(offer.summary, offer.node, offer.gives_up))
        else:
            fixes.append(
                Fix(
                    offer.summary, offer.object, tuple(offer.patch), offer.node, offer.gives_up, offer.cost >= Cost.DROP
                )
            )
    return fixes[:_MOST_FIXES], alternatives[:_MOST_FIXES]
