"""The descriptor of a plugin: all that the rest of kubenear knows about it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from kubenear.engine.framework.checks import Stage
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Scorer
from kubenear.engine.framework.reservation import Reservation
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import GroupKind
from kubenear.model.pod import Pod
from kubenear.model.profile import Arguments, PluginSchema, Profile


class Scoring(Struct, frozen=True, kw_only=True):
    """A plugin's score phase."""

    scorer: type[Scorer]
    weight: int
    title: str
    """What the score is about, as in "gains 12 from free resources"."""
    heading: str
    """Its column in `explain`'s table."""
    preference: str = ""
    """If it scores a wish of the pod's author, what `explain` calls that wish when distance outranks it."""
    shown_when_zero: bool = True
    """False if whether it runs at all depends on pods that may be long gone, so that a row of zeros is left out."""
    needs_pre_score: bool = False
    """Whether kube-scheduler's plugin fails when its preScore phase is switched off."""


def _no_kinds(pod: Pod, cluster: Cluster, profile: Profile) -> Iterable[GroupKind]:
    return ()


class Plugin(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    pre_filter: type[Filter] | None = None
    """It may reject the pod outright even where the filter is switched off.

    If it is not the filter's own class, its tests also rule nodes out, before those of any filter.
    """
    filter: type[Filter] | None = None
    later_filter: type[Filter] | None = None
    """It runs straight after `filter`, under the same name, for the few pods that it has a key for."""
    scoring: Scoring | None = None
    reserve: Callable[[Any, int], Sequence[Reservation]] | None = None
    """Given its filter and the row of the chosen node, the objects that the pod takes there."""
    stages: tuple[Stage, ...] = ()
    """Those of all the checks that its filters can make."""
    requeue_on: ClusterEvent = ClusterEvent.NONE
    """The events that can help a pod that it rejected. A change to a node that the pod failed on is taken to."""
    reads: Callable[[Pod, Cluster, Profile], Iterable[GroupKind]] = _no_kinds
    """The optional kinds that its filters need for a pod. The pod is rejected if one may not be listed."""
    arguments: Arguments[Any] | None = None
    needs_pre_filter: bool = False
    """Whether kube-scheduler's plugin fails when its preFilter phase is switched off."""
    is_upstream: bool = True
    """False for one that kube-scheduler lacks. Its filter runs after the others, and "*" does not disable it."""

    @property
    def schema(self) -> PluginSchema:
        return PluginSchema(
            name=self.name,
            has_pre_filter=self.pre_filter is not None,
            has_filter=self.filter is not None,
            weight=self.scoring.weight if self.scoring else None,
            needs_pre_filter=self.needs_pre_filter,
            needs_pre_score=self.scoring is not None and self.scoring.needs_pre_score,
            is_upstream=self.is_upstream,
            arguments=self.arguments,
        )
