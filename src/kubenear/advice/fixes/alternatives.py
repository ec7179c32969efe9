"""Remedies that are no patch: other nodes, a higher priority, pods or nodes taken away. And those that fail."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubenear.advice.causes.closest_nodes import SimilarNodes
from kubenear.advice.causes.inter_pod import is_older
from kubenear.advice.context import AdviceContext
from kubenear.advice.fixes.other_objects import after_one_leaves
from kubenear.advice.whatif.growth import add_nodes, daemons_of
from kubenear.advice.words import agree, amount, domain_noun, either, names, where
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread import SPREAD
from kubenear.engine.plugins.volume_binding.filtering import VOLUMES
from kubenear.engine.plugins.volume_zone import VOLUME_ZONES
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.sources import recreated
from kubenear.model.labels import HOSTNAME, ZONE, Labels
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS
from kubenear.results.placement import Alternative

_HIGHEST_PRIORITY = 10**9
_MOST_MODELS = 8
_VOLUME_STAGES = (VOLUMES, VOLUME_ZONES)


def _is_sibling(other: Pod, pod: Pod) -> bool:
    alike = other.owner == pod.owner if pod.owner else bool(pod.labels) and other.labels == pod.labels
    return alike and other.namespace == pod.namespace


class Alternatives:
    def __init__(self, context: AdviceContext, pod: Pod, similar_nodes: Sequence[SimilarNodes]) -> None:
        self._context, self._cluster, self._pod, self._similar_nodes = context, context.cluster, pod, similar_nodes
        self._companions = context.companions(pod)
        self.useless: list[str] = []

    def tried(self, preempts: bool, rollout_is_patched: bool) -> Iterator[Alternative]:
        if not rollout_is_patched and (node := after_one_leaves(self._context, self._pod)):
            yield Alternative(
                "let one old replica leave first (maxUnavailable: 1)", node, "one replica fewer serves meanwhile"
            )
        yield from self._dead_nodes()
        yield from self._restart()
        yield from self._more_nodes()
        yield from self._moved_volume()
        if not preempts:
            yield from self._priority()

    def _then(self) -> str | None:
        return self._context.decide(self._pod, self._companions).node

    def _dead_nodes(self) -> Iterator[Alternative]:
        dead = [
            node
            for node in self._cluster.nodes.nodes
            if any(each.condition in ("unreachable", "not-ready") for each in node.taints)
        ]
        if not dead:
            return
        with self._cluster.trial():
            for node in dead:
                for key in list(self._cluster.pods.by_node.get(node.name, ())):
                    self._cluster.set_pod(key, None)
                self._cluster.set_node(node.name, None)
            then = self._then()
        if then:
            which = f"the dead Node object {dead[0].name}" if len(dead) == 1 else f"the {len(dead):,} dead Node objects"
            yield Alternative(f"delete {which}", then, f"only if {agree(len(dead), 'it', 'they')} will not return")

    def _restart(self) -> Iterator[Alternative]:
        """Pods that must be together may have started where not all of them fit."""
        pod, cluster = self._pod, self._cluster
        term = next((each for each in pod.spec.pod_terms if not (each.anti or each.weight)), None)
        if term is None or self._companions:
            return
        started = [
            each
            for each in FilterFailures(self._context.engine, pod).matched_by(term)
            if term in each.spec.pod_terms and not each.terminating
        ]
        waiting = [
            each
            for each in self._context.pods
            if each.pending and each.key != pod.key and each.key not in cluster.pods.by_key
        ]
        members = [*(recreated(each, each.name) for each in started), pod]
        members += [each for each in waiting if each.namespace == pod.namespace and term in each.spec.pod_terms]
        key, best = term.topology_key, None
        homes = {cluster.nodes.labels_of(each.node).get(key) for each in started}
        with cluster.trial():
            for each in started:
                cluster.set_pod(each.key, None)
            feasible = FilterFailures(self._context.engine, pod).feasible() if started else []
            domains = Counter(node.labels[key] for node in feasible if node.labels.get(key) not in (None, *homes))
            for domain, _ in domains.most_common(3):
                best = best or self._all_in(members, key, domain)
        if best:
            domain, holds, node = best
            need = {
                name: units for name, units in FilterFailures(self._context.engine, pod).needs.items() if name != PODS
            }
            scarce = next((name for name in need if "/" in name), next(iter(need), None))
            held = (
                f", and meanwhile hold {amount(scarce, need[scarce] * len(started))} {scarce} for nothing"
                if scarce
                else ""
            )
            lose = f"{names(started)} {agree(len(started), 'loses its', 'lose their')} work"
            chose = f"they chose a {domain_noun(key)} that holds only {len(started):,}{held}"
            yield Alternative(
                f"restart the whole job in {domain}, which has room for {holds}", node, f"{lose}; {chose}"
            )

    def _all_in(self, members: list[Pod], key: str, domain: str) -> tuple[str, str, str] | None:
        """How many the domain holds, if that is all of them; and the pod's node."""
        spare = [recreated(self._pod, f"{self._pod.name}+{number}") for number in range(len(members))]
        pinned = [
            replace(each, spec=replace(each.spec, node_selector=Labels({**each.spec.node_selector, key: domain})))
            for each in (*members, *spare)
        ]
        with self._cluster.trial():
            nodes = {each.key: decision.node for each, decision in self._context.settle(pinned).decisions}
        node, holds = nodes[self._pod.key], sum(map(bool, nodes.values()))
        if not (node and all(nodes[each.key] for each in members)):
            return None
        return domain, f"{holds:,}{' or more' if holds == len(nodes) else ''}", node

    def _more_nodes(self) -> Iterator[Alternative]:
        spread = (each.subject for similar in self._similar_nodes for each in similar.failures if each.stage is SPREAD)
        beside = (each.topology_key for each in self._pod.spec.pod_terms if not (each.anti or each.weight))
        key = next((each for each in (*spread, *beside) if each != HOSTNAME), ZONE)
        models: dict[object, Node] = {}
        for number, similar in enumerate(each for each in self._similar_nodes if not each.control_plane):
            for node in similar.nodes:
                models.setdefault((number, node.labels.get(key)), node)
        tried = list(models.values())[:_MOST_MODELS]
        helping = [(model, then) for model in tried if (then := self._with_node(model, model))]
        for model, then in helping[:1]:
            place = f" in {model.labels[key]}" if key in model.labels else ""
            yield Alternative(f"add a node like {model.name}{place}", then, "one more node to pay for")
        vain = sorted(
            {node.labels[key] for node in tried if key in node.labels} - {node.labels.get(key) for node, _ in helping}
        )
        if helping and vain and len(tried) == len(models):
            self.useless.append(f"more nodes in {either(vain)}")
        elif tried and not (helping or self._companions):
            self.useless.append(
                "more nodes like the present ones" if len(tried) == len(models) else f"more nodes like {names(tried)}"
            )
        if not helping:
            yield from self._larger_node()

    def _larger_node(self) -> Iterator[Alternative]:
        """One that is like the nodes that are large enough, and stands where the pod has to be."""

        def only(similar: SimilarNodes, small: bool) -> bool:
            return all((each.stage is RESOURCES and each.even_when_empty) == small for each in similar.failures)

        place = next((each.nodes[0] for each in self._similar_nodes if only(each, small=True)), None)
        model = next((each.nodes[0] for each in self._similar_nodes if only(each, small=False) and each.failures), None)
        if place and model and (then := self._with_node(model, place)):
            needs = either([each.subject for each in FilterFailures(self._context.engine, self._pod).at(place)], "and")
            there = where(self._cluster, [place], [model])
            yield Alternative(
                f"add a node with the {needs} of {model.name} {'beside' if there == place.name else 'in'} {there}",
                then,
                "one more node to pay for",
            )

    def _with_node(self, model: Node, place: Node) -> str | None:
        with self._cluster.trial():
            (added,) = add_nodes(
                self._context, replace(place, allocatable=model.allocatable), 1, daemons_of(self._context, place)
            )
            then = self._then()
        return "the new node" if then == added.name else then

    def _moved_volume(self) -> Iterator[Alternative]:
        cluster, pod = self._cluster, self._pod
        if not any(
            each.failures and all(one.stage in _VOLUME_STAGES for one in each.failures) for each in self._similar_nodes
        ):
            return
        claims = filter(None, (cluster.storage.claims.get((pod.namespace, name)) for name in pod.claims))
        for volume in [
            cluster.storage.volumes[each.volume] for each in claims if each.volume in cluster.storage.volumes
        ]:
            with cluster.trial():
                cluster.change(replace(volume, affinity=None, labels=Labels()))
                then = self._then()
            if then and (node := cluster.nodes.get(then)):
                yield Alternative(
                    f"copy volume {volume.name} to {node.labels.get(ZONE, node.name)}",
                    then,
                    "the pod waits for the copy",
                )
                return

    def _at_priority(self, priority: int) -> tuple[str | None, Sequence[Pod]]:
        """The node that it would get, and its victims there."""
        pods = [
            replace(each, spec=replace(each.spec, priority=priority, preemption_policy=""))
            for each in (self._pod, *self._companions)
        ]
        decision = self._context.decide(pods[0], pods[1:], preempt=True)
        if eviction := decision.eviction:
            return eviction.node, eviction.victims
        return decision.node, ()

    def _priority(self) -> Iterator[Alternative]:
        pod = self._pod
        node, victims = self._at_priority(max(_HIGHEST_PRIORITY, pod.priority))
        if node is None:
            self.useless.append("a higher priority")
        elif any(is_older(each, pod) or _is_sibling(each, pod) for each in victims):
            self.useless.append("a higher priority (it would evict its own replicas)")
        elif self._companions:
            yield Alternative("give the group a higher priority", node, "it takes the room of other pods")
        elif not victims:
            yield Alternative("give it a higher priority", node, "it takes room that is held for a nominated pod")
        else:
            above = max(each.priority for each in victims)
            nearer, fewer = self._at_priority(max(above + 1, pod.priority))
            if nearer and fewer:
                how = "let it preempt" if above < pod.priority else f"give it a priority above {above:,}"
                yield Alternative(how, nearer, f"it evicts {names(fewer)}")
            else:
                yield Alternative("give it a much higher priority", node, f"it evicts {names(victims)}")
