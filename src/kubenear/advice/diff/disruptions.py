"""The drains and zone outages that a cluster survives without the files, and not with them."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.diff.owners import TopOwners
from kubenear.advice.whatif.domains import Domain
from kubenear.advice.whatif.drain import drain
from kubenear.advice.whatif.outage import Outages
from kubenear.advice.words import either
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.model.diagnostic import counted
from kubenear.model.labels import ZONE
from kubenear.model.pod import Pod
from kubenear.model.resources import Resources
from kubenear.results.diff import Note, Regression, RegressionKind
from kubenear.results.placement import Progress
from kubenear.results.whatif import Disruption, Move, PodOutcome

_MOST_DRAINS, _FEWEST_DRAINS = 50, 5
_POD_VISITS = 250_000
"""Each drain looks at every pod, so a large cluster gets fewer."""
_NODES_PER_WORKLOAD = 5
_WITHOUT_NODE = PodOutcome.PENDING, PodOutcome.STRANDED, PodOutcome.STUCK


class _Harm(NamedTuple):
    """What one drain or outage does to each workload, by its name."""

    blocked: dict[str, Move]
    unplaced: dict[str, Move]
    down: tuple[str, ...]
    nodes: tuple[str, ...] = ()

    @property
    def lacks_room(self) -> bool:
        return any(each.outcome is PodOutcome.PENDING for each in self.unplaced.values())


class _Side:
    """The cluster at rest, with the files or without them. Each drain and outage is simulated once."""

    def __init__(self, context: AdviceContext) -> None:
        self._context, self._owners = context, TopOwners(context)
        self.nodes_of: dict[str, set[str]] = {}
        for pod in context.cluster.pods.by_key.values():
            self.nodes_of.setdefault(self._owners.of(pod), set()).add(pod.node)
        self.drain: Callable[[str], _Harm] = cache(self._drain)
        self.outage: Callable[[str], _Harm] = cache(self._outage)

    def _drain(self, name: str) -> _Harm:
        node = self._context.cluster.nodes.get(name)
        return self._harm(drain(self._context, [node])) if node else _Harm({}, {}, ())

    def _outage(self, zone: str) -> _Harm:
        nodes = [node for node in self._context.cluster.nodes.nodes if node.labels.get(ZONE) == zone]
        return self._harm(Outages(self._context, [Domain(zone, nodes)]).simulate(0))

    def _harm(self, disruption: Disruption) -> _Harm:
        harm, placed = _Harm({}, {}, disruption.down, disruption.nodes), self._context.cluster.pods.by_key
        for move in disruption.pods:
            pod = placed[move.pod]
            if move.outcome is PodOutcome.BLOCKED:
                harm.blocked.setdefault(self._owners.of(pod), move)
            elif move.outcome in _WITHOUT_NODE and not (move.new_node or self._awaits_volume(pod)):
                harm.unplaced.setdefault(self._owners.of(pod), move)
        return harm

    def is_only_too_big(self, move: Move, lost: tuple[str, ...]) -> bool:
        """Whether a node that is left would take the pod if it asked for less. A group's member is never said to."""
        cluster = self._context.cluster
        pod = cluster.pods.by_key[move.pod]
        if move.outcome is not PodOutcome.PENDING or pod.network.may_have_size:
            return False
        with cluster.trial():
            cluster.set_pod(pod.key, None)
            small = replace(pod.as_pending(), spec=replace(pod.spec, resources=Resources()))
            return any(node.name not in lost for node in FilterFailures(self._context.engine, small).feasible())

    def _awaits_volume(self, pod: Pod) -> bool:
        """Which nodes will reach a volume is not known before it is provisioned."""
        claims = self._context.cluster.storage.claims
        return any((claim := claims.get((pod.namespace, name))) and not claim.volume for name in pod.claims)


class Disruptions:
    """A workload is reported only if no drain, or no outage, harms it in that way without the files.

    A rollout moves pods, so a harm that has merely gone to another node is nothing new. Nor is a shortage of room in a
    drain or an outage that was short of room already.
    """

    def __init__(self, without: AdviceContext, context: AdviceContext, progress: Progress | None) -> None:
        self._without, self._with = _Side(without), _Side(context)
        self._cluster, self._progress = context.cluster, progress
        self.notes: list[Note] = []

    def of_drains(self, changed: Collection[str], budget_pods: Iterable[Pod]) -> Iterator[Regression]:
        """Drain each node alone. In a large cluster, those with pods of changed workloads and budgets go first."""
        names = self._nodes_to_drain(changed, budget_pods)
        blocking: dict[str, list[str]] = {}
        for name in self._counting("Draining nodes", names):
            for workload in self._with.drain(name).blocked:
                blocking.setdefault(workload, []).append(name)
        for workload, nodes in blocking.items():
            if not any(workload in self._without.drain(each).blocked for each in self._places(workload, nodes)):
                detail = self._with.drain(nodes[0]).blocked[workload].detail
                yield Regression(
                    workload, RegressionKind.DRAIN, f"it would block a drain of {_one_of(nodes)}: {detail}"
                )
        harmed = self._newly_unplaced(names, self._without.drain, self._with.drain, blocking)
        for workload, nodes in harmed.items():
            if not any(workload in self._without.drain(each).unplaced for each in self._places(workload, nodes)):
                detail = self._with.drain(nodes[0]).unplaced[workload].detail
                summary = f"a drain of {_one_of(nodes)} would leave a pod of it without a node: {detail}"
                yield Regression(workload, RegressionKind.DRAIN, summary)

    def of_outages(self, changed: Collection[str]) -> Iterator[Regression]:
        """Fail each zone alone, if there are several."""
        zones = sorted({node.labels[ZONE] for node in self._cluster.nodes.nodes if ZONE in node.labels})
        if len(zones) < 2:
            return
        for zone in self._counting("Failing zones", zones):
            self._with.outage(zone)
        harmed = self._newly_unplaced(zones, self._without.outage, self._with.outage, ())
        for workload, lost in harmed.items():
            if not any(workload in self._without.outage(each).unplaced for each in zones):
                detail = self._with.outage(lost[0]).unplaced[workload].detail
                summary = f"an outage of zone {_one_of(lost)} would leave a pod of it without a node: {detail}"
                yield Regression(workload, RegressionKind.OUTAGE, summary)
        for workload in changed:
            lost = [zone for zone in zones if workload in self._with.outage(zone).down]
            is_news = lost and workload in self._without.nodes_of and workload not in harmed
            if is_news and not any(workload in self._without.outage(each).down for each in zones):
                self.notes.append(Note(workload, f"all its pods would be in zone {lost[0]}, and go down with it"))

    def _newly_unplaced(
        self, events: list[str], without: Callable[[str], _Harm], harm: Callable[[str], _Harm], skipped: Container[str]
    ) -> dict[str, list[str]]:
        """For each workload, the events that leave a pod of it without a node, and that had room for all before.

        A new workload has survived nothing yet. It counts only for lack of room, and only if no event lacked any.
        """
        found: dict[str, list[str]] = {}
        for event in events:
            for workload, move in harm(event).unplaced.items():
                if workload in skipped or without(event).lacks_room:
                    continue
                if workload in self._without.nodes_of or (
                    self._with.is_only_too_big(move, harm(event).nodes)
                    and not any(without(each).lacks_room for each in events)
                ):
                    found.setdefault(workload, []).append(event)
        return found

    def _places(self, workload: str, preferred: list[str]) -> list[str]:
        """The nodes that have the workload's pods without the files, or some of them in a large cluster."""
        nodes = sorted(self._without.nodes_of.get(workload, ()), key=lambda name: (name not in preferred, name))
        return nodes[: max(_NODES_PER_WORKLOAD, self._most_drains())]

    def _most_drains(self) -> int:
        return max(_FEWEST_DRAINS, min(_MOST_DRAINS, _POD_VISITS // max(1, len(self._cluster.pods.by_key))))

    def _nodes_to_drain(self, changed: Collection[str], budget_pods: Iterable[Pod]) -> list[str]:
        names, by_node, most = self._cluster.nodes.names, self._cluster.pods.by_node, self._most_drains()
        if len(names) <= most:
            return list(names) if len(names) > 1 else []
        first = {pod.node for pod in budget_pods}
        first |= {min(self._with.nodes_of[each]) for each in changed if each in self._with.nodes_of}
        fullest = sorted(names, key=lambda name: (name not in first, -len(by_node.get(name, ())), name))
        chosen = sorted(fullest[: max(most, len(first))])
        self.notes.append(Note("", f"drains were tried on {len(chosen):,} of {counted(len(names), 'node')}"))
        return chosen

    def _counting(self, description: str, names: list[str]) -> Iterator[str]:
        for done, name in enumerate(names):
            if self._progress:
                self._progress(description, done, len(names))
            yield name


def _one_of(names: list[str]) -> str:
    return either(names if len(names) <= 3 else [*names[:2], f"one of {len(names) - 2:,} others"])
