"""Patches that were found to work, and the choice and order in which they are offered."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.fixes.edits import Cost, Edit, Patch
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.patch_target import PatchTarget
from kubenear.advice.words import either
from kubenear.model.identity import Identity
from kubenear.model.node import Node
from kubenear.model.quotas import ResourceQuota
from kubenear.results.placement import GIVES_UP_NOTHING, Alternative, Fix

_MOST_FIXES = 5


class Offer(Struct, frozen=True):
    """Edits to one object, after which the engine gives the pod `node`. That is empty until the pod has been tried."""

    object: Identity
    edits: list[Edit]
    patch: Patch
    node: str
    members: int = 1
    """How many pods have to be patched alike."""
    target: PatchTarget | None = None
    patched_node: Node | None = None
    quotas: tuple[ResourceQuota, ...] = ()
    """One of these three says what is changed, so that the whole workload can be tried."""
    forecast: Forecast | None = None

    @property
    def cost(self) -> float:
        """The sum of the costs of the edits."""
        return sum(each.cost for each in self.edits)

    @property
    def fields(self) -> Hashable:
        """Equal for offers that change the same fields of one kind in the same way, whatever the strategy needs."""
        edits = [each for each in self.edits if not each.at_top] or self.edits
        return self.object.kind, frozenset((change.action, change.path) for edit in edits for change in edit.changes)

    @property
    def changes_template(self) -> bool:
        return self.target is not None and not all(each.at_top for each in self.edits)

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


class Candidate(NamedTuple):
    """A remedy as it would be shown, with what decides whether and where it is."""

    remedy: Fix | Alternative
    cost: float
    kind: Hashable = None
    """Of the candidates that have the same, only the cheapest is shown."""


def _cost_in_all(candidate: Candidate) -> float:
    """A remedy comes later if it leaves replicas waiting, and later still if it breaks a budget."""
    remedy, cost = candidate.remedy, candidate.cost
    if remedy.replicas and remedy.running is not None and remedy.running < remedy.replicas:
        cost += Cost.PARTIAL * (2 - remedy.running / remedy.replicas)
    return cost + (Cost.BREAKS_BUDGET if remedy.breaks_budgets else 0)


def ranked(candidates: Iterable[Candidate]) -> tuple[list[Fix], list[Alternative]]:
    """Choose the cheapest few fixes and all the alternatives, and number them together."""
    fixes, alternatives, seen = list[Fix](), list[Alternative](), set[Hashable]()
    for candidate in sorted(candidates, key=_cost_in_all):
        if candidate.kind is not None and candidate.kind in seen:
            continue
        seen.add(candidate.kind)
        remedy = replace(candidate.remedy, rank=len(fixes) + len(alternatives) + 1)
        if isinstance(remedy, Fix) and candidate.cost >= Cost.CONTROL_PLANE and not fixes:
            remedy = without_patch(remedy, remedy.summary)
        if isinstance(remedy, Alternative):
            alternatives.append(remedy)
        elif len(fixes) < _MOST_FIXES:
            fixes.append(remedy)
    return fixes, alternatives


def without_patch(fix: Fix, summary: str) -> Alternative:
    """The fix as an alternative, for when its patch is not one to apply as it stands."""
    shared = {name: getattr(fix, name) for name in Alternative.__struct_fields__}
    return replace(Alternative(**shared), summary=summary)
