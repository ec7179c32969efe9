"""Patches that were found to work, and the choice and order in which they are offered."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from kubenear.advice.fixes.edits import Cost, Edit, Patch
from kubenear.advice.words import either
from kubenear.model.identity import Identity
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative, Fix

_MOST_FIXES = 5


class Offer(Struct, frozen=True):
    """Edits to one object, after which the engine gives the pod `node`."""

    object: Identity
    edits: list[Edit]
    patch: Patch
    node: str
    members: int = 1
    """How many pods have to be patched alike."""

    @property
    def cost(self) -> float:
        """The sum of the costs of the edits."""
        return sum(each.cost for each in self.edits)

    @property
    def summary(self) -> str:
        """A phrase that names every edit."""
        summaries = [each.summary for each in self.edits]
        return either(summaries, "and") if len(summaries) < 5 else "; ".join(summaries)

    @property
    def gives_up(self) -> str:
        """What the user loses by the edits, with each loss named once."""
        losses = [each.gives_up if isinstance(each.gives_up, str) else each.gives_up(self.node) for each in self.edits]
        return "; ".join(dict.fromkeys(filter(None, losses))) or GIVES_UP_NOTHING


class RankedOffers(NamedTuple):
    """The offers that are shown, each list with the cheapest first."""

    fixes: list[Fix]
    alternatives: list[Alternative]
    """Offers shown without a patch: they need one for each member of a group, or only the control plane has room."""


def ranked(offers: Iterable[Offer]) -> RankedOffers:
    """Choose the cheapest few offers, and only one of those that change the same fields in the same way."""
    cheapest: dict[object, Offer] = {}
    for offer in sorted(offers, key=lambda each: each.cost):
        fields = frozenset((change.action, change.path) for edit in offer.edits for change in edit.changes)
        cheapest.setdefault((offer.object.kind, fields), offer)
    fixes, alternatives = list[Fix](), list[Alternative]()
    for offer in cheapest.values():
        if offer.members > 1:
            summary = f"on all {offer.members:,} members, {offer.summary}"
            alternatives.append(Alternative(summary, offer.node, offer.gives_up))
        elif offer.cost >= Cost.CONTROL_PLANE and not fixes:
            alternatives.append(Alternative(offer.summary, offer.node, offer.gives_up))
        else:
            is_last_resort = offer.cost >= Cost.DROP
            patch = tuple(offer.patch)
            fixes.append(Fix(offer.summary, str(offer.object), patch, offer.node, offer.gives_up, is_last_resort))
    return RankedOffers(fixes[:_MOST_FIXES], alternatives[:_MOST_FIXES])
