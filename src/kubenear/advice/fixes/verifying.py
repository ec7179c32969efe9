"""Trying each offer on the whole workload, through admission and its rollout, and keeping those that are safe."""

from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter

from msgspec.structs import replace

from kubenear.advice.fixes.edits import Cost, Edit
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.fixes.ranking import Offer
from kubenear.advice.fixes.replicas import Replicas
from kubenear.advice.fixes.rollout_strategy import looser_strategies
from kubenear.model.diagnostic import counted

_MOST_TRIED = 16
_LEAST_TRIED = 2
"""However large the workload, this many changes to its template are tried, unless the first suffices."""
_MOST_OF_A_KIND = 3
_MOST_TOLD = 2


class Verifier:
    """Judges the offers for one pod. With `must_help` False, an offer only has to do no harm."""

    def __init__(self, replicas: Replicas, must_help: bool) -> None:
        self._replicas, self._context, self._must_help = replicas, replicas.context, must_help
        self._refused: dict[str, str] = {}
        """By the reason, the first offer that was refused for it."""
        self._strategy_suffices = False
        self.untried: list[Offer] = []
        """Those for which the workload was too large."""

    @property
    def not_offered(self) -> list[str]:
        """The cheapest few offers that were refused, each with the reason."""
        return [f"{summary}, since {reason}" for reason, summary in self._refused.items()][:_MOST_TOLD]

    def safe(self, offers: Iterable[Offer], cost_of: Callable[[Offer], float] = attrgetter("cost")) -> list[Offer]:
        """The offers that pass, each with its forecast. The cheapest are tried first."""
        distinct = {(each.object, repr(each.patch), each.summary): each for each in offers}
        passed, complete, tries = list[Offer](), set[object](), Counter[object]()
        templates_tried = 0
        for offer in sorted(distinct.values(), key=cost_of):
            if offer.fields in complete or tries[offer.fields] >= _MOST_OF_A_KIND or tries.total() >= _MOST_TRIED:
                continue
            has_enough = templates_tried >= _LEAST_TRIED or any(
                each.changes_template and each.fields in complete for each in passed
            )
            if offer.changes_template and has_enough and not self._replicas.has_time:
                self.untried.append(offer)
                continue
            tries[offer.fields] += 1
            templates_tried += offer.changes_template
            if checked := self._checked(offer):
                passed.append(checked)
                if checked.forecast is None or checked.forecast.is_complete:
                    complete.add(offer.fields)
        return passed

    def _checked(self, offer: Offer) -> Offer | None:
        tried = self._tried(offer) if self._replicas.can_forecast else offer
        if tried is None:
            return None
        if tried.forecast and not tried.forecast.is_complete:
            tried = self._unstalled(self._taken_further(tried))
            if self._strategy_suffices and tried.changes_template and any(each.at_top for each in tried.edits):
                return None
        if reason := self._objection(tried):
            if offer.cost < Cost.DROP and (offer.node or offer.quotas):
                self._refused.setdefault(reason, offer.summary)
            return None
        if tried.forecast is None:
            return tried
        if offer.target and not (tried.changes_template or offer.forecast) and tried.forecast.is_complete:
            self._strategy_suffices = True
        if offer.node and not self._must_help:
            return tried
        return replace(tried, node=tried.forecast.node_for(self._replicas.pod, self._replicas.before, offer.node))

    def _tried(self, offer: Offer) -> Offer | None:
        """The offer with its forecast, if one can be made for its kind. None if its object would not be valid."""
        replicas, cluster, target = self._replicas, self._context.cluster, offer.target
        if offer.forecast or not (target or offer.patched_node or offer.quotas):
            return offer
        if target is None:
            with cluster.trial(), self._context.sources.quotas.imagining(offer.quotas):
                if offer.patched_node:
                    cluster.set_node(offer.patched_node.name, offer.patched_node)
                return replace(offer, forecast=replicas.with_same_template())
        if target.is_rolled_out:
            revised = target.revised(offer.edits)
            if revised is None:
                return None
            make = replicas.with_template if offer.changes_template else replicas.with_same_template
            return replace(offer, forecast=make(revised))
        reached = [each for each in replicas.pods if target.remakes(each, replicas.companions)]
        edited = target.edited(offer.edits, reached or [replicas.pod])
        return replace(offer, forecast=replicas.with_pods(edited.pods) if edited else None)

    def _with_edits(self, offer: Offer, edits: list[Edit]) -> Offer | None:
        patched = offer.target.patched(edits) if offer.target else None
        return self._tried(replace(offer, edits=edits, patch=patched.patch, forecast=None)) if patched else None

    def _taken_further(self, offer: Offer) -> Offer:
        """If an edit has a value that can go further, the offer with the nearest one that runs the most replicas."""
        scalable = next((each for each in offer.edits if each.further), None)
        assert offer.forecast is not None
        best, most, steps = offer, offer.forecast.running, 1
        while scalable and scalable.further and steps < 2 * offer.forecast.waiting and self._replicas.has_time:
            further = scalable.further(min(steps, offer.forecast.waiting))
            tried = self._with_edits(offer, [further if each is scalable else each for each in offer.edits])
            if tried and tried.forecast and tried.forecast.running > most:
                best, most = tried, tried.forecast.running
                if not tried.forecast.waiting:
                    break
            steps *= 2
        return best

    def _unstalled(self, offer: Offer) -> Offer:
        """If its rollout leaves old pods, the offer with the least that it takes besides to replace them all."""
        target, forecast, replicas = offer.target, offer.forecast, self._replicas
        if not (target and forecast and target.holds_strategy and replicas.existing):
            return offer
        revised = target.revised(offer.edits)
        if revised is None or not (forecast.old_left or revised.partition):
            return offer
        best = replicas.at_once(revised)
        if best.hazard or best.harms(forecast) or not best.helps(forecast):
            return offer
        kept = [each for each in offer.edits if not each.at_top]
        for edit in looser_strategies(revised, replicas.running_now):
            tried = self._with_edits(offer, [*kept, edit])
            if tried and tried.forecast and not (tried.forecast.old_left or tried.forecast.hazard):
                return tried
        if revised.controller.has_stable_names and offer.changes_template:
            forced = replicas.with_template(revised, deleting_one_running=True)
            if not (forced.old_left or forced.hazard):
                return replace(offer, forecast=forced)
        return offer

    def _objection(self, offer: Offer) -> str | None:
        replicas, forecast = self._replicas, offer.forecast
        node = forecast.node_for(replicas.pod, replicas.before, offer.node) if forecast else offer.node
        if hazard := hazard_of(self._context, replicas.pod, node, forecast):
            return hazard
        if forecast is None:
            return None
        if service := self._service_left(forecast):
            return f"Service {service} would no longer select it"
        if forecast.running < replicas.before.running:
            return (
                f"only {counted(forecast.running, 'replica')} would run, and {replicas.before.running:,} do without it"
            )
        if forecast.harms(replicas.before):
            return f"it would evict {counted(len(forecast.evicted), 'pod')}, and fewer would run in all"
        if self._must_help and not forecast.helps(replicas.before):
            return "its rollout would stall" if forecast.old_left else "no more replicas would run"
        return None

    def _service_left(self, forecast: Forecast) -> str | None:
        """A Service that selects the pod, and none of the new ones. It may select just one revision or one ordinal."""
        cluster, pod = self._context.cluster, self._replicas.pod
        written = self._replicas.workload.template.labels if self._replicas.workload else pod.labels
        kept = {each.name for new in forecast.placed for each in cluster.services_of(new)}
        lost = [each for each in cluster.services_of(pod) if each.name not in kept and each.selector.matches(written)]
        return lost[0].name if lost and forecast.placed else None
