"""How many more replicas fit, what then runs out, and how many new nodes a target takes."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of
from kubenear.advice.context import AdviceContext
from kubenear.advice.whatif.growth import add_nodes, daemons_of
from kubenear.engine.framework.checks import StageRole
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import ephemeral_claims
from kubenear.manifests.controllers.registry import is_daemon
from kubenear.manifests.sources import recreated
from kubenear.model.diagnostic import InputError
from kubenear.model.identity import POD, Identity
from kubenear.model.inventory import ClusterObject
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim
from kubenear.results.placement import Cause, Progress
from kubenear.results.whatif import CapacityForecast, Growth

_MOST_TRIED, _MOST_TRIED_ON_SKETCHES = 100_000, 2_000
_BOUNDLESS = 10**7
"""No real cluster has room for so many. A node with no status has."""


class _Filling(Struct):
    count: int
    runs_out: dict[str, int] = {}
    cause: Cause | None = None


class _Replicas:
    """The pods that scaling up would make, without end. Members of a group are placed one by one."""

    def __init__(self, context: AdviceContext, subject: Workload | Pod, placed: list[Pod]) -> None:
        self._context, self._subject, self._placed = context, subject, placed

    def _batches(self) -> Iterator[tuple[list[Pod], list[ClusterObject]]]:
        subject, sources = self._subject, self._context.sources
        if isinstance(subject, Pod):
            yield from (([recreated(subject, f"{subject.name}+{number}")], []) for number in count())
        assert isinstance(subject, Workload)
        known = list(self._placed)
        while True:
            pods, objects = sources.make_pods(replace(subject, replicas=2 * len(known) + 8), lambda _: [], known)
            known += pods
            yield pods, objects

    def __iter__(self) -> Iterator[Pod]:
        cluster = self._context.cluster
        for pods, objects in self._batches():
            for each in objects:
                if not (isinstance(each, Claim) and (each.namespace, each.name) in cluster.storage.claims):
                    cluster.change(each)
            for pod in pods:
                name = f"{pod.name}+" if pod.key in cluster.pods.by_key else pod.name
                network = replace(pod.network, group_size=None) if pod.network.group_size else pod.network
                new = replace(pod, name=name, network=network, node="")
                for claim in ephemeral_claims(new):
                    cluster.change(self._context.sources.admission.claim(claim))
                yield new

    def fill(self, most: int, progress: Progress | None = None) -> _Filling:
        """Place them until one does not fit, or there are `most`. Nobody is evicted."""
        engine = self._context.engine
        for done, pod in enumerate(islice(self, most)):
            headroom = FilterFailures(engine, pod).headroom() if done == 0 and len(engine.cluster.nodes) else None
            if headroom and headroom.replicas >= _BOUNDLESS:
                return _Filling(most)
            if headroom and headroom.replicas:
                return _Filling(headroom.replicas, dict(headroom.runs_out.most_common()))
            if progress and done % 512 == 0:
                progress("Adding replicas", done, 0)
            decision = engine.decide(pod, preempt=False)
            if decision.node is None:
                return _Filling(done, self._limits(pod), cause_of(self._context, pod, decision.failure))
            engine.simulate(pod, decision)
        return _Filling(most)

    def _limits(self, pod: Pod) -> dict[str, int]:
        found: Counter[str] = Counter()
        for step in FilterFailures(self._context.engine, pod).steps():
            check = step.failure.check
            if check.stage.role not in (StageRole.SELECTS, StageRole.EXCLUDES):
                found[check.subject if check.stage is RESOURCES else check.title] += len(step.failed)
        return dict(found.most_common())


def capacity(
    context: AdviceContext, subject: Workload | Pod, target: int | None, model: Node | None, progress: Progress | None
) -> CapacityForecast:
    """Other workloads' pending pods are placed first. The subject's own are among the more."""
    cluster = context.cluster
    if isinstance(subject, Workload) and subject.controller.one_per_node:
        raise InputError(
            f"a {subject.kind} has one pod on each node, and no number of replicas; `plan` says which of them fit"
        )
    own = {pod.key for pod in (context.family(subject) if isinstance(subject, Workload) else [subject])}
    context.settle((pod for pod in context.pods if pod.key not in own), progress)
    placed = [cluster.pods.by_key[key] for key in sorted(own) if key in cluster.pods.by_key]
    for key in own - cluster.pods.by_key.keys():
        cluster.set_pod(key, None)
    replicas, sketched = (
        _Replicas(context, subject, placed),
        any(each.allocatable is None for each in cluster.nodes.nodes),
    )
    target = (subject.replicas if isinstance(subject, Workload) else 1) if target is None else target
    most = max(_MOST_TRIED_ON_SKETCHES if sketched else _MOST_TRIED, target - len(placed))
    with cluster.trial():
        filling = replicas.fill(most, progress)
    return CapacityForecast(
        workload=str(
            subject.identity if isinstance(subject, Workload) else Identity(POD, subject.namespace, subject.name)
        ),
        placed=len(placed),
        more=filling.count,
        exact=bool(filling.runs_out or filling.cause),
        runs_out=filling.runs_out,
        cause=filling.cause,
        target=target,
        growth=_growth(context, replicas, model, target - len(placed), filling.count) if model else None,
    )


def _growth(context: AdviceContext, replicas: _Replicas, model: Node, wanted: int, fitting: int) -> Growth:
    daemons = daemons_of(context, model)
    names = tuple(
        sorted(
            f"{pod.namespace}/{pod.owner.name if pod.owner and is_daemon(pod.owner) else pod.name}" for pod in daemons
        )
    )

    def filled(nodes: int) -> _Filling:
        with context.cluster.trial():
            add_nodes(context, model, nodes, daemons)
            return replicas.fill(wanted)

    # Double until it is enough, and then halve the difference. A node that helps at all takes at least one pod.
    too_few, enough, reached = -1, 0, fitting
    while reached < wanted:
        too_few, enough = enough, max(1, 2 * enough)
        filling, before = filled(enough), reached
        reached = filling.count
        if reached < wanted and (enough >= wanted or (reached <= before and enough >= 8)):
            return Growth(model.name, None, names, _why_not(context, replicas, model, daemons) or filling.cause)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if filled(middle).count >= wanted else (middle, enough)
    return Growth(model.name, enough, names, None)


def _why_not(context: AdviceContext, replicas: _Replicas, model: Node, daemons: list[Pod]) -> Cause | None:
    with context.cluster.trial():
        nodes = add_nodes(context, model, 1, daemons)
        failures = FilterFailures(context.engine, next(iter(replicas)))
        for each in [] if failures.rejection else failures.at(nodes[0]):
            what = each.subject if each.stage is RESOURCES else each.check.title
            return Cause(each.stage.kind, f"a new one fails on {what} ({failures.detail(each, nodes[0])})")
    return None
