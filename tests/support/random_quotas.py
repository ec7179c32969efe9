"""Seeded namespaces with LimitRanges, quotas and a node selector, and the claims and pods that are made in them."""

import random

from tests.support.objects import HOST, make, pod

CLASSES = [
    make("PriorityClass", "gold", value=100),
    make("PriorityClass", "usual", value=1, globalDefault=True),
    make("RuntimeClass", "sandbox", handler="s", overhead={"podFixed": {"cpu": "250m", "memory": "64Mi"}}),
]
_AMOUNTS = {"cpu": ["100m", "250m", "500m", "1", "2"], "memory": ["64Mi", "128Mi", "256Mi", "512Mi", "1Gi"]}
_FOR_PODS = {
    "cpu": "2",
    "requests.cpu": "3",
    "requests.memory": "1Gi",
    "limits.cpu": "4",
    "limits.memory": "2Gi",
    "pods": "4",
}
_FOR_ALL = {
    "count/pods": "5",
    "requests.example.com/gpu": "2",
    "requests.ephemeral-storage": "2Gi",
    "requests.storage": "6Gi",
    "persistentvolumeclaims": "2",
    "fast.storageclass.storage.k8s.io/requests.storage": "3Gi",
}


class NamespaceScenario:
    def __init__(self, seed):
        self.dice, self.namespace = random.Random(seed), f"seed-{seed}"
        selector = {"scheduler.alpha.kubernetes.io/node-selector": "pool=a, tier=web"} if self._chance(0.3) else None
        self.policies = [make("Namespace", self.namespace, annotations=selector)]
        if self._chance(0.6):
            self.policies.append(self._limit_range())
        self.policies += [self._quota(f"q{number}") for number in range(self.dice.randrange(3))]
        self.new = [*(self._claim(f"c{number}") for number in range(3)), *(self._pod(f"p{n}") for n in range(10))]

    def _chance(self, probability):
        return self.dice.random() < probability

    def _limit_range(self):
        items = []
        for kind in self.dice.sample(["Container", "Pod", "PersistentVolumeClaim"], self.dice.randint(1, 2)):
            item = {"type": kind}
            if kind == "PersistentVolumeClaim":
                items.append(item | {"min": {"storage": "2Gi"}, "max": {"storage": "3Gi"}})
                continue
            name = self.dice.choice(list(_AMOUNTS))
            ascending = [_AMOUNTS[name][index] for index in sorted(self.dice.choices(range(5), k=4))]
            for key, amount in zip(("min", "defaultRequest", "default", "max"), ascending, strict=True):
                if self._chance(0.45) and (kind == "Container" or key in ("min", "max")):
                    item[key] = {name: amount}
            if self._chance(0.3) and not ("min" in item and "max" in item):
                item["maxLimitRequestRatio"] = {name: self.dice.choice(["1", "2", "2500m"])}
            items.append(item)
        return make("LimitRange", "bounds", self.namespace, spec={"limits": items})

    def _quota(self, name):
        scope = self.dice.choice(
            [None] * 4 + ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "CrossNamespacePodAffinity"]
        )
        spec, items = {}, _FOR_PODS | _FOR_ALL
        if scope:
            spec, items = {"scopes": [scope]}, {"pods": "1"} if scope == "BestEffort" else _FOR_PODS
        if scope != "BestEffort" and self._chance(0.3):
            operator = self.dice.choice(["In", "NotIn", "Exists", "DoesNotExist"])
            values = {"values": [self.dice.choice(["gold", "usual"])]} if "In" in operator else {}
            expression = {"scopeName": "PriorityClass", "operator": operator, **values}
            spec, items = spec | {"scopeSelector": {"matchExpressions": [expression]}}, _FOR_PODS
        hard = dict(self.dice.sample(sorted(items.items()), min(len(items), self.dice.randint(1, 2))))
        return make("ResourceQuota", name, self.namespace, spec=spec | {"hard": hard})

    def _claim(self, name):
        size = {"requests": {"storage": f"{self.dice.randint(1, 4)}Gi"}}
        spec = {"accessModes": ["ReadWriteOnce"], "resources": size, "storageClassName": self.dice.choice(["fast", ""])}
        return make("PersistentVolumeClaim", name, self.namespace, spec=spec)

    def _container(self, name, **fields):
        requests, limits = {}, {}
        for resource, amounts in _AMOUNTS.items():
            low, high = sorted(self.dice.choices(range(4), k=2))
            if self._chance(0.75):
                requests[resource] = amounts[low]
            if self._chance(0.75):
                limits[resource] = amounts[high]
        if self._chance(0.15):
            requests, limits = {}, {}
        if self._chance(0.2):
            limits |= self.dice.choice([{"example.com/gpu": "1"}, {"ephemeral-storage": "1Gi"}])
        return {"name": name, "image": "app:1", "resources": {"requests": requests, "limits": limits}, **fields}

    def _pod(self, name):
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "x"}}, "namespaces": ["other"]}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}
        sidecar = {"restartPolicy": "Always"} if self._chance(0.5) else {}
        optional = {
            "initContainers": [self._container("init", **sidecar)],
            "activeDeadlineSeconds": 60,
            "priorityClassName": "gold",
            "runtimeClassName": "sandbox",
            "nodeSelector": {"pool": self.dice.choice("ab")},
            "affinity": {"podAffinity": preferred},
            "resources": {"requests": {"cpu": "6", "memory": "3Gi"}, "limits": {"cpu": "8", "memory": "4Gi"}},
        }
        spec = {key: value for key, value in optional.items() if self._chance(0.08 if key == "resources" else 0.25)}
        containers = [self._container(f"c{number}") for number in range(self.dice.randint(1, 2))]
        return pod(name, namespace=self.namespace, containers=containers, **spec)
