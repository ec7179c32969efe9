"""The input and output of the functions that each try one alternative."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.edits import Cost
from kubenear.advice.fixes.forecast import Forecast
from kubenear.advice.fixes.hazards import hazard_of
from kubenear.advice.fixes.presenting import stall_cost, with_forecast
from kubenear.advice.fixes.replicas import Replicas
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.results.placement import Alternative


class Finding(NamedTuple):
    """What came of trying one kind of remedy. It is empty if there is nothing to tell the user."""

    alternative: Alternative | None = None
    useless: str | None = None
    """A phrase that names what was tried and does not help."""
    cost: float = Cost.DISRUPT


class AlternativeContext(Struct, frozen=True):
    """A pod that gets no node, and how each node fails it."""

    advice: AdviceContext
    pod: Pod
    companions: list[Pod]
    """The other pending members of its group."""
    similar_nodes: Sequence[SimilarNodes]
    replicas: Replicas

    @property
    def cluster(self) -> Cluster:
        """The cluster that the pod is to run in."""
        return self.advice.cluster

    def decided_node(self) -> str | None:
        """Return the node that the pod gets, without preemption, in the cluster as it now is."""
        return self.advice.decide(self.pod, self.companions).node

    def failures(self) -> FilterFailures:
        """Run the pod's filters on the cluster as it now is."""
        return FilterFailures(self.advice.engine, self.pod)

    def found(self, summary: str, node: str, gives_up: str, cost: float, forecast: Forecast | None = None) -> Finding:
        """An alternative with the whole workload's forecast, by default that for the cluster as it now is.

        The finding is empty if that shows the alternative not to be safe.
        """
        alternative, replicas = Alternative(summary, node, gives_up), self.replicas
        if not replicas.can_forecast:
            return Finding(alternative, cost=cost)
        forecast = forecast or replicas.with_same_template(has_rivals=False)
        if forecast.harms(replicas.before) or hazard_of(self.advice, self.pod, node, forecast):
            return Finding()
        return Finding(with_forecast(alternative, replicas, forecast), cost=cost + stall_cost(forecast))
