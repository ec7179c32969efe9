"""The order in which pending pods that call each other are placed, and which of them are placed together.

A workload *follows* the workloads that it calls and, with `callers`, those that call it. It is placed after those that
it follows. Workloads that follow each other, directly or by way of others, are a *batch*, and are placed together.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from kubenear.engine.state.calls import names_of, usable_near, workload_of
from kubenear.engine.state.cluster import Cluster
from kubenear.model.calls import ObjectName
from kubenear.model.pod import Pod

_Graph = Mapping[ObjectName, Sequence[ObjectName]]


class CallOrder(NamedTuple):
    pods: list[Pod]
    batches: dict[str, tuple[Pod, ...]]
    """For each pod of a batch, by its key, all the pods of that batch. They follow one another in `pods`."""


class PendingCalls:
    """The calls among the workloads of some pending pods."""

    def __init__(self, cluster: Cluster, pods: Iterable[Pod]) -> None:
        self.pods: dict[ObjectName, list[Pod]] = {}
        self.workloads: dict[str, ObjectName] = {}
        """By the key of each pod."""
        self.weights: defaultdict[ObjectName, dict[ObjectName, float]] = defaultdict(dict)
        """Between each two workloads that are joined by calls, in whichever direction."""
        self.follows: defaultdict[ObjectName, list[ObjectName]] = defaultdict(list)
        self.needs: defaultdict[ObjectName, set[ObjectName]] = defaultdict(set)
        """The other workloads that a hard rule of each refers to: its max-distance, or a required affinity."""
        named: defaultdict[ObjectName, dict[ObjectName, None]] = defaultdict(dict)
        known: dict[Hashable, ObjectName] = {}
        for pod in pods:
            alike = (pod.namespace, pod.owner, pod.labels) if pod.owner else pod.key
            if alike not in known:
                known[alike] = workload_of(pod, cluster)
                for name in names_of(pod, cluster):
                    named[name][known[alike]] = None
            self.workloads[pod.key] = known[alike]
            self.pods.setdefault(known[alike], []).append(pod)
        self._near = {workload: usable_near(replicas[-1], cluster) for workload, replicas in self.pods.items()}
        for caller, near in self._near.items():
            for target, weight in near.made_from(caller.namespace) if near else ():
                for called in named[target]:
                    if called != caller:
                        self._add_call(caller, called, weight)
        self._add_affinities()

    def _add_affinities(self) -> None:
        """A workload that may be moved forwards must not pass one that its required affinity waits for."""
        workloads, movable = list(self.pods), set(self.weights)
        for position in reversed(range(len(workloads))):
            workload = workloads[position]
            if workload not in movable:
                continue
            for term in self.pods[workload][-1].spec.pod_terms:
                for other in workloads[:position] if term.is_required_affinity else ():
                    if term.selector and term.selector.matches(self.pods[other][-1].labels):
                        self.follows[workload].append(other)
                        self.needs[workload].add(other)
                        movable.add(other)

    def _add_call(self, caller: ObjectName, called: ObjectName, weight: float) -> None:
        for one, other in ((caller, called), (called, caller)):
            self.weights[one][other] = self.weights[one].get(other, 0.0) + weight
        self.follows[caller].append(called)
        of_caller, of_called = self._near[caller], self._near[called]
        if of_called and of_called.follows_callers:
            self.follows[called].append(caller)
        if of_caller and of_caller.max_distance is not None:
            self.needs[caller].add(called)

    def pods_in_order(self, workloads: Sequence[ObjectName]) -> list[Pod]:
        """Workload by workload. One pod of the second goes early, so that the first's replicas have one to be near."""
        order = self._heaviest_first(workloads)
        pods = [pod for workload in order for pod in self.pods[workload]]
        if len(order) > 1 and not self.needs[order[1]]:
            pods.insert(1, pods.pop(len(self.pods[order[0]])))
        return pods

    def _heaviest_first(self, workloads: Sequence[ObjectName]) -> list[ObjectName]:
        """Each next one has the heaviest calls with those before it.

        Hard rules see only the pods that are placed, so as far as can be a workload comes after those that it needs.
        """
        attached = dict.fromkeys(workloads, 0.0)
        heaviest = {each: max(self.weights[each].values(), default=0.0) for each in workloads}
        order = []
        while attached:
            free = [each for each in attached if self.needs[each].isdisjoint(attached)]
            chosen = max(free or attached, key=lambda each: (attached[each], heaviest[each]))
            order.append(chosen)
            del attached[chosen]
            for other, weight in self.weights[chosen].items():
                if other in attached:
                    attached[other] += weight
        return order


def in_call_order(cluster: Cluster, pending: list[Pod]) -> CallOrder:
    """`pending` is by falling priority. A pod is moved only forwards, and only among those of its priority."""
    priorities = {pod.priority for pod in pending if pod.network.near}
    if not priorities:
        return CallOrder(pending, {})
    order = CallOrder([], {})
    for priority, pods in groupby(pending, key=lambda pod: pod.priority):
        if priority in priorities:
            _add_one_priority(cluster, list(pods), order)
        else:
            order.pods.extend(pods)
    return order


def _add_one_priority(cluster: Cluster, pods: list[Pod], order: CallOrder) -> None:
    calls, added = PendingCalls(cluster, pods), set[str]()
    components = _Components(calls.follows)
    for pod in pods:
        own = calls.workloads[pod.key]
        for workloads in components.new_from(own):
            # A workload that is in no batch, and that nobody has waited for, keeps its pods' places.
            if workloads == [own]:
                continue
            for called in (each for name in workloads for each in calls.follows[name] if each not in workloads):
                _add_rest(calls.pods[called], added, order)
            waiting = [each for each in calls.pods_in_order(workloads) if each.key not in added]
            added.update(each.key for each in waiting)
            batch = tuple(each for each in waiting if len(workloads) > 1 and _may_be_in_batch(cluster, each))
            order.batches.update({each.key: batch for each in batch})
            order.pods.extend([*(each for each in waiting if each.key not in order.batches), *batch])
        for called in calls.follows[own]:
            _add_rest(calls.pods[called], added, order)
        _add_rest([pod], added, order)


def _add_rest(pods: list[Pod], added: set[str], order: CallOrder) -> None:
    """Pods of one workload are added in their order, so all have been if the last has."""
    if pods[-1].key not in added:
        order.pods.extend(pod for pod in pods if pod.key not in added)
        added.update(pod.key for pod in pods)


def _may_be_in_batch(cluster: Cluster, pod: Pod) -> bool:
    return pod.network.near is not None and not pod.nominated_node and not cluster.groups.size_for(pod)


class _Components:
    """The strongly connected components of a graph, by Tarjan's algorithm, found as they are asked for."""

    def __init__(self, graph: _Graph) -> None:
        self._graph = graph
        self._numbers: dict[ObjectName, int] = {}
        self._lowest: dict[ObjectName, int] = {}
        """For the vertices whose component is not complete, in the order in which they were met."""

    def new_from(self, start: ObjectName) -> Iterator[list[ObjectName]]:
        """Those that can be reached from `start` and have not been given yet. Each comes after all that it reaches."""
        path = [] if start in self._numbers else [self._enter(start)]
        while path:
            vertex, successors = path[-1]
            successor = next((each for each in successors if each not in self._numbers), None)
            if successor is not None:
                path.append(self._enter(successor))
                continue
            path.pop()
            for each in self._graph.get(vertex, ()):
                if each in self._lowest:
                    self._lowest[vertex] = min(self._lowest[vertex], self._lowest[each])
            if self._lowest[vertex] == self._numbers[vertex]:
                component = [self._lowest.popitem()[0]]
                while component[-1] != vertex:
                    component.append(self._lowest.popitem()[0])
                yield component[::-1]

    def _enter(self, vertex: ObjectName) -> tuple[ObjectName, Iterator[ObjectName]]:
        self._numbers[vertex] = self._lowest[vertex] = len(self._numbers)
        return vertex, iter(self._graph.get(vertex, ()))
