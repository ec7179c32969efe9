"""The part of NetworkTopology that serves `near`: which nodes make a pod's calls shortest, and the limit on them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial, reduce

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Floats, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.distance_checks import MAX_DISTANCE, NO_KNOWN_DISTANCE, TOO_FAR
from kubenear.engine.framework.extensions import DistanceFilter, Key
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.calls import PlacedCallers, Target, names_of, usable_near, workload_of
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.model.calls import NearCalls, ObjectName, Scope
from kubenear.model.identity import POD, SERVICE, GroupKind
from kubenear.model.network import PREFIX, plain_number
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.topology.domains import NOWHERE
from kubenear.topology.graph import UNKNOWN
from kubenear.topology.routing import LABEL_DISTANCE, Endpoints, IncomingCalls, known_or_not

_IN_GROUP = f"{PREFIX}near: the pod is in a group that is placed whole; drop near, or take the pod out of the group"


class CallFilter(DistanceFilter):
    measures = True
    rebuild_after = 512
    also_requeue_on = ClusterEvent.SELECTOR

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        # NetworkTopologyFilter rejects a pod whose annotations are at fault.
        near = usable_near(pod, cluster) if pod.network.near else None
        if near is None:
            return None
        called = tuple((Target.named(name, cluster), weight) for name, weight in near.made_from(pod.namespace))
        in_group = bool(cluster.groups.size_for(pod))
        if not near.follows_callers:
            return near, called, in_group, (), None, 0
        own = tuple(Target.named(name, cluster) for name in names_of(pod, cluster))
        workload = workload_of(pod, cluster)
        if workload.kind == POD.kind:
            # A bare pod has no other replicas, and its name is not in its signature.
            workload = workload._replace(name="")
        return near, called, in_group, own, workload, cluster.spread_selectors_version

    def __init__(
        self,
        cluster: Cluster,
        near: NearCalls,
        called: tuple[tuple[Target, float], ...],
        in_group: bool,
        own: tuple[Target, ...],
        workload: ObjectName | None,
        _selectors_version: int,
    ) -> None:
        """With `callers`, `own` are the targets that the pod is one of, and selectors say whose replica a pod is."""
        super().__init__(cluster)
        self._called, self._own, self._workload = dict(called), own, workload
        self._limit = None if near.max_distance is None else round(near.max_distance, 9)
        self._limited = [] if self._limit is None else list(self._called)
        # A pod that arrives nearby takes the calls that went to far ones.
        self.helped_by_arrivals = any(target.routing.depends_on_caller for target in self._limited)
        per_node = any(Scope.NODE in target.routing.scopes for target in (*self._called, *own))
        self._sites = cluster.lasting(PlacedCallers).all_sites(near, per_node)
        self._ranking: tuple[Floats, Floats] | None = None
        """For each site, the mean distance and the mean label distance. It is worked out when it is needed."""
        if in_group:
            self.rejection = PreFilterRejection(RejectionCode.BAD_ANNOTATION, _IN_GROUP)

    def rebuild(self) -> None:
        self._endpoints = {target: self._endpoints_of(target) for target in self._called}
        self._own_calls: tuple[Floats, float] | None = None
        self._incoming: dict[Target, tuple[IncomingCalls, Floats]] | None = None
        """For each of its own targets that is called, the calls, and how many pods it has at each site."""
        self._calling: set[ObjectName] = set()
        """The workloads that make those calls."""
        self._ranking = None
        self.retest()

    def _site_counts(self, target: Target) -> Counter[int]:
        return Counter(self._site_of(pod) for pod in target.placed_pods(self.cluster))

    def _site_of(self, pod: Pod) -> int:
        return self._sites.of_row(self.nodes.rows.get(pod.node))

    def _endpoints_of(self, target: Target) -> Endpoints:
        endpoints = Endpoints(self._sites, target.routing)
        for site, count in self._site_counts(target).items():
            endpoints.add(site, count)
        return endpoints

    def follow(self, changes: list[PodChange]) -> None:
        for target in self._called:
            own = [(pod, sign) for pod, _, sign in changes if target.has(pod)]
            if not own:
                continue
            if any(sign < 0 for _, sign in own):
                self._endpoints[target] = self._endpoints_of(target)
            else:
                for pod, _ in own:
                    self._endpoints[target].add(self._site_of(pod))
            self._own_calls = self._ranking = None
            self.retest()
        if self._workload:
            self._follow_callers(changes)

    def _follow_callers(self, changes: list[PodChange]) -> None:
        self._ranking = None
        for pod, _, sign in changes:
            if self._incoming is None:
                return
            if self._changes_incoming_calls(pod):
                self._incoming = None
                return
            for target, (_, counts) in self._incoming.items():
                if target.has(pod):
                    counts[self._site_of(pod)] += sign

    def _changes_incoming_calls(self, pod: Pod) -> bool:
        """Whether it makes one of them, or shares them as a replica of a workload that does."""
        near = pod.network.near
        if near is None:
            return False
        called = {call.target for call in near.made_from(pod.namespace)}
        return any(target.name in called for target in self._own) or workload_of(pod, self.cluster) in self._calling

    def _incoming_calls(self) -> dict[Target, tuple[IncomingCalls, Floats]]:
        if self._incoming is None:
            self._incoming, self._calling = {}, set()
            for target in self._own:
                weights: defaultdict[int, float] = defaultdict(float)
                for call in self.cluster.lasting(PlacedCallers).shared_calls_to(target.name, self._workload):
                    weights[self._site_of(call.caller)] += call.weight
                    self._calling.add(call.workload)
                if weights:
                    counts = np.zeros(len(self._sites))
                    for site, count in self._site_counts(target).items():
                        counts[site] = count
                    self._incoming[target] = IncomingCalls(self._sites, target.routing, weights), counts
        return self._incoming

    def _sum_of_own_calls(self) -> tuple[Floats, float]:
        """Their weighted figures and their weight, before they are shared among the replicas."""
        if self._own_calls is None:
            cost, total = np.zeros((4, len(self._sites))), 0.0
            for target, weight in self._called.items():
                if self._endpoints[target].count:
                    cost += weight * self._endpoints[target].mean()
                    total += weight
            self._own_calls = cost, total
        return self._own_calls

    def _ranked(self) -> tuple[Floats, Floats]:
        if self._ranking is None:
            cost, weight = self._sum_of_own_calls()
            if self._workload and self._incoming_calls():
                replicas = self.cluster.lasting(PlacedCallers).replica_count(self._workload) + 1
                cost, weight = cost / replicas, weight / replicas
                for calls, counts in self._incoming_calls().values():
                    cost += calls.with_one_more_pod(counts)
                    weight += calls.weight
            mean = cost / weight if weight else cost
            self._ranking = known_or_not(mean), known_or_not(mean, LABEL_DISTANCE)
        return self._ranking

    def distance(self, row: int) -> float | None:
        found = self._ranked()[0].item(self._sites.of_row(row))
        return None if found == UNKNOWN else plain_number(found)

    def distances(self) -> Floats:
        return self._ranked()[0].take(self._sites.of_node)

    def nearest(self, rows: Rows) -> Rows:
        sites = self._sites.of_node.take(rows)
        for figures in self._ranked():
            values = figures.take(sites)
            keep = (values == values.min()).nonzero()[0]
            rows, sites = rows.take(keep), sites.take(keep)
        return rows

    def tests(self, view: View) -> list[Values]:
        return self._tests_for(self._limited, view)

    def monotone_tests(self, view: View) -> list[Values]:
        return self._tests_for([target for target in self._limited if not target.routing.depends_on_caller], view)

    def _tests_for(self, targets: list[Target], view: View) -> list[Values]:
        if not targets or self._limit is None:
            return []
        at = view.pick(self._sites.of_node)
        each = [self._endpoints[target].farthest(at, view.change(_count_of, target)) for target in targets]
        farthest = reduce(np.maximum, each)
        return [farthest != UNKNOWN, farthest <= self._limit]

    def checks(self) -> list[Check]:
        if not self._limited:
            return []
        return [
            Check(MAX_DISTANCE, NO_KNOWN_DISTANCE, partial(self._limit_detail, unknown=True)),
            Check(MAX_DISTANCE, TOO_FAR, partial(self._limit_detail, unknown=False)),
        ]

    def farthest(self, row: int) -> float | None:
        """The least max-distance that the node would pass. None if it is unknown."""
        site = self._sites.of_row(row)
        found = max((float(each.farthest(site)) for each in self._endpoints.values()), default=0.0)
        return None if found == UNKNOWN else plain_number(found)

    def concerns(self, pod: Pod) -> bool:
        return any(target.has(pod) for target in self._limited)

    def _limit_detail(self, row: int, unknown: bool) -> str:
        """About the targets that the node fails for an unknown distance, or else about those that are too far."""
        assert self._limit is not None
        site, level, details = self._sites.of_row(row), self._sites.level, []
        domain, distances = self._sites.domains.item(site), known_or_not(self._sites.figures(site))
        if domain == NOWHERE:
            return f"is in no domain of {level.key}"
        for target in self._limited:
            endpoints = self._endpoints[target]
            reached = set(endpoints.reached_from(site))
            pods = [pod for pod in target.placed_pods(self.cluster) if self._site_of(pod) in reached]
            if not pods:
                if unknown and endpoints.count:
                    details.append(f"has no pod of {target.name}, whose internalTrafficPolicy is Local")
                continue
            pod = max(pods, key=lambda each: distances[self._site_of(each)])
            distance, place = distances.item(self._site_of(pod)), f"{pod.name} on {pod.node}"
            if unknown and distance == UNKNOWN:
                details.append(f"no distance is known from {level.name(domain)} to {place}")
            elif not unknown and self._limit < distance < UNKNOWN:
                far, most = plain_number(distance), plain_number(self._limit)
                details.append(f"{level.name(domain)} is {far} from {place}, the limit is {most}")
        return "; ".join(details)


def _count_of(pod: Pod, target: Target) -> int:
    return int(target.has(pod))


def _reads(pod: Pod, cluster: Cluster, profile: Profile) -> Iterable[GroupKind]:
    """A caller may name the pod by way of any Service."""
    near = pod.network.near
    if near and (near.follows_callers or any(call.target.kind == SERVICE.kind for call in near.calls)):
        return (SERVICE,)
    return ()


def with_calls(network: Plugin) -> Plugin:
    """NetworkTopology, with this filter after its own."""
    return replace(
        network,
        later_filter=CallFilter,
        requeue_on=network.requeue_on | ClusterEvent.POD_ARRIVAL,
        reads=_reads,
    )
