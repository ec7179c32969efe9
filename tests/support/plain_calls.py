"""The manual's rules for `near`, one node and one pod at a time, and random clusters to hold the engine against."""

from dataclasses import dataclass, field, replace

from tests.support.objects import HOST, RACK, SWITCH, ZONE, config_map, make, node, owned, pod
from tests.support.plain_topology import UNKNOWN, PlainTopology
from tests.support.random_network import random_labels, random_matrix

ROUTINGS = (
    {},
    {},
    {"trafficDistribution": "PreferSameZone"},
    {"trafficDistribution": "PreferClose"},
    {"trafficDistribution": "PreferSameNode"},
    {"internalTrafficPolicy": "Local", "trafficDistribution": "PreferSameZone"},
    {"clusterIP": "None", "trafficDistribution": "PreferSameZone"},
)


@dataclass
class App:
    """A Deployment or a StatefulSet with a Service of the same name."""

    kind: str
    namespace: str
    name: str
    service: dict | None
    calls: dict = field(default_factory=dict)
    """Weights by kind, namespace and name."""
    callers: bool = False
    level: str | None = None
    metric: str | None = None
    limit: float | None = None

    def annotations(self):
        items = [
            "/".join((kind, name) if namespace == self.namespace else (kind, namespace, name)) + f"={weight}"
            for (kind, namespace, name), weight in self.calls.items()
        ]
        if self.callers:
            items.append("callers")
        if not items:
            return {}
        rest = {"near-level": self.level, "metric": self.metric, "max-distance": self.limit}
        return {"near": " , ".join(items), **{key: str(value) for key, value in rest.items() if value is not None}}


@dataclass
class Replica:
    app: App
    name: str
    node: str | None
    terminating: bool = False

    @property
    def key(self):
        return f"{self.app.namespace}/{self.name}"

    def manifest(self):
        app = self.app
        labels = {"app": app.name, "pod-template-hash": "abc"} if app.kind == "deploy" else {"app": app.name}
        made = pod(self.name, labels, namespace=app.namespace, near=app.annotations(), on=self.node)
        if self.terminating:
            made["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        if app.kind == "deploy":
            return owned(made, "ReplicaSet", f"{app.name}-abc")
        return owned(made, "StatefulSet", app.name)


class RandomCalls:
    def __init__(self, dice):
        self.labels = {f"n{n}": {**each, HOST: f"n{n}"} for n, each in enumerate(random_labels(dice, 7))}
        self.matrix = random_matrix(dice) if dice.chance(0.6) else None
        self.topology = PlainTopology(self.labels, self.matrix)
        self.apps = []
        for namespace, name in (("one", "a"), ("one", "b"), ("two", "a"), ("two", "c")):
            service = dice.choice(ROUTINGS) if dice.chance(0.95) else None
            self.apps.append(App(dice.choice(("deploy", "sts")), namespace, name, service))
        for app in self.apps:
            self._add_rules(dice, app)
        self.placed = [self.replica(dice, f"p{n}") for n in range(dice.randint(3, 12))]
        app = dice.choice(self.apps)
        app.callers |= not app.calls
        self.subject = Replica(app, "new", None)

    def _add_rules(self, dice, app):
        for other in dice.sample(self.apps, dice.choice((0, 1, 1, 2, 2, 3))):
            kind = dice.choice(("svc", "svc", "svc", other.kind, other.kind, "deploy"))
            app.calls[kind, other.namespace, other.name] = dice.choice((1, 1, 0.25, 3, 40))
        app.callers = dice.chance(0.5)
        app.level = dice.choice((None, None, ZONE, RACK, SWITCH, HOST))
        app.metric = "ms" if self.matrix and dice.chance(0.2) else None
        app.limit = dice.choice((None, None, 0, 0.3, 1, 2, 6))

    def replica(self, dice, name):
        where = dice.choice(sorted(self.labels)) if dice.chance(0.98) else "gone"
        return Replica(dice.choice(self.apps), name, where, terminating=dice.chance(0.05))

    def objects(self):
        found = [node(name, labels) for name, labels in self.labels.items()]
        if self.matrix:
            found.append(config_map(self.matrix))
        for app in self.apps:
            if app.service is not None:
                spec = {"selector": {"app": app.name}, **app.service}
                found.append(make("Service", app.name, app.namespace, spec=spec))
        return found + [each.manifest() for each in (*self.placed, self.subject)]

    def _app(self, target):
        kind, namespace, name = target
        app = next(each for each in self.apps if (each.namespace, each.name) == (namespace, name))
        exists = app.service is not None if kind == "svc" else app.kind == kind
        return app if exists else None

    def _routed(self, source, target, pods):
        """The nodes of the pods that a call from `source` can reach. None if the target has no pod at all."""
        app = self._app(target)
        nodes = [each.node for each in pods if each.app is app and not each.terminating]
        if not nodes:
            return None
        service = app.service if target[0] == "svc" and "clusterIP" not in app.service else {}
        same_node = [each for each in nodes if each == source]
        if "internalTrafficPolicy" in service:
            return same_node
        if service.get("trafficDistribution") == "PreferSameNode" and same_node:
            return same_node
        zones = {each: self.labels.get(each, {}).get(ZONE) for each in (source, *nodes)}
        same_zone = [each for each in nodes if zones[each] == zones[source]]
        if "trafficDistribution" in service and same_zone and None not in zones.values():
            return same_zone
        return nodes

    def _distances(self, source, other, app):
        """The distance and the label distance, as this app measures them."""
        carried = [key for key in self.topology.levels if key != HOST]
        level = app.level or (carried[-1] if carried else SWITCH)
        one, two = (self.topology.domain(self.labels.get(each, {}), level) for each in (source, other))
        return self.topology.distance(one, two, app.metric or "hop_count"), self.topology.label_distance(one, two)

    def _calls_of(self, caller, pods, replicas_among, measured_by):
        """For each call to a target with pods: the target, the weight, and the two distances to each pod reached."""
        replicas = sum(each.app is caller.app and not each.terminating for each in replicas_among)
        for target, weight in caller.app.calls.items():
            routed = self._routed(caller.node, target, pods)
            if routed is not None:
                pairs = [self._distances(caller.node, each, measured_by) for each in routed]
                yield target, weight / replicas, pairs or [(UNKNOWN, UNKNOWN)]

    def rank(self, name):
        """The subject's weighted mean distance on the node, and that of the labels."""
        me, app = replace(self.subject, node=name), self.subject.app
        with_me = [*self.placed, me]
        calls = list(self._calls_of(me, self.placed, with_me, app))
        for caller in self.placed:
            if app.callers and not caller.terminating:
                calls += [each for each in self._calls_of(caller, with_me, with_me, app) if self._app(each[0]) is app]
        total = sum(weight for _, weight, _ in calls)
        return tuple(
            sum(weight * sum(pair[which] for pair in pairs) / len(pairs) / total for _, weight, pairs in calls)
            for which in (0, 1)
        )

    def allows(self, name):
        me, app = replace(self.subject, node=name), self.subject.app
        calls = self._calls_of(me, self.placed, [me], app)
        return app.limit is None or all(distance <= app.limit for _, _, pairs in calls for distance, _ in pairs)

    def total(self, pods):
        """The cost of the traffic whose distance is known, and the weight of the rest."""
        known = unknown = 0
        for caller in pods:
            if not caller.terminating:
                for _, weight, pairs in self._calls_of(caller, pods, pods, caller.app):
                    known += sum(weight * distance / len(pairs) for distance, _ in pairs if distance != UNKNOWN)
                    unknown += sum(weight / len(pairs) for distance, _ in pairs if distance == UNKNOWN)
        return known, unknown
