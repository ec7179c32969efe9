"""Scaling a workload up until a replica does not fit."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of
from kubenear.advice.context import AdviceContext
from kubenear.engine.framework.checks import StageRole
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.queries.binder import add_claim
from kubenear.engine.queries.filter_failures import FilterFailure, FilterFailures
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.sources import recreated
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim
from kubenear.results.placement import Cause, Progress

_BOUNDLESS = 10**7
"""No real cluster has room for so many replicas, but a node with no status has."""


class ScaleUp(Struct):
    """How many more replicas fit. With neither `runs_out` nor `cause`, the count is only a lower bound."""

    count: int
    runs_out: dict[str, int] = {}
    """For each thing that runs out, on how many nodes it does."""
    cause: Cause | None = None
    """Why the next replica does not fit, if they were placed one by one."""


def limit_name(failure: FilterFailure) -> str:
    """Name what a failure is about: the resource, or else the check."""
    return failure.subject if failure.stage is RESOURCES else failure.check.title


class NewReplicas:
    """The endless series of pods that scaling up would make. The cluster must be inside a trial when it is used."""

    def __init__(self, context: AdviceContext, subject: Workload | Pod, placed: list[Pod]) -> None:
        """`placed` are the subject's pods that already have a node."""
        self._context, self._subject, self._placed = context, subject, placed

    def __iter__(self) -> Iterator[Pod]:
        """Yield the pods, and add their claims to the cluster. They have no group size, so each is placed alone."""
        cluster = self._context.cluster
        for pod in self._made():
            name = f"{pod.name}+" if pod.key in cluster.pods.by_key else pod.name
            network = pod.network
            if network.may_have_size:
                network = replace(
                    network, group_size=None, size_is_auto=False, sized_by=None, declared_by=None, is_late=False
                )
            new = replace(pod, name=name, network=network, node="")
            for claim in ephemeral_claims(new):
                add_claim(cluster, self._context.sources.admission.claim(claim))
            yield new

    def place(self, most: int, progress: Progress | None = None) -> ScaleUp:
        """Place replicas, without preemption, until one does not fit or `most` have a node.

        Where the filters can tell the count outright, nothing is placed, and the count may exceed `most`.
        """
        engine = self._context.engine
        are_alike = not (isinstance(self._subject, Workload) and self._subject.roles)
        for done, pod in enumerate(islice(self, most)):
            if done == 0 and are_alike and (computed := self._computed(pod, most)):
                return computed
            if progress and done % 512 == 0:
                progress("Adding replicas", done, 0)
            decision = engine.decide(pod, preempt=False)
            if decision.node is None:
                return ScaleUp(done, self._runs_out(pod), cause_of(self._context, pod, decision.failure))
            engine.simulate(pod, decision)
        return ScaleUp(most)

    def _made(self) -> Iterator[Pod]:
        subject = self._subject
        if isinstance(subject, Pod):
            return (recreated(subject, f"{subject.name}+{number}") for number in count())
        return self._made_by_controller(subject)

    def _made_by_controller(self, workload: Workload) -> Iterator[Pod]:
        """Scale the workload up in growing steps, and add what its controller makes besides pods to the cluster."""
        cluster, known = self._context.cluster, list(self._placed)
        while True:
            scaled = replace(workload, replicas=2 * len(known) + 8)
            pods, objects = self._context.sources.make_pods(scaled, lambda _: [], known)
            known += pods
            for each in objects:
                if not isinstance(each, Claim):
                    cluster.change(each)
                elif (each.namespace, each.name) not in cluster.storage.claims:
                    add_claim(cluster, each)
            yield from pods

    def _computed(self, pod: Pod, most: int) -> ScaleUp | None:
        """Ask the filters how many such pods fit. Return None if they cannot tell, or if the answer is none."""
        if not self._context.cluster.nodes:
            return None
        headroom = FilterFailures(self._context.engine, pod).headroom()
        if headroom is None or headroom.replicas == 0:
            return None
        if headroom.replicas >= _BOUNDLESS:
            return ScaleUp(most)
        return ScaleUp(headroom.replicas, dict(headroom.runs_out.most_common()))

    def _runs_out(self, pod: Pod) -> dict[str, int]:
        """Count nodes by what stops the pod there, leaving out those that it could never use."""
        nodes: Counter[str] = Counter()
        for step in FilterFailures(self._context.engine, pod).steps():
            if step.failure.stage.role not in (StageRole.SELECTS, StageRole.EXCLUDES):
                nodes[limit_name(step.failure)] += len(step.failed)
        return dict(nodes.most_common())
