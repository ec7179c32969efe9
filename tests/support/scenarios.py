"""Seeded random clusters, with pods to place on them one after another, that the API server accepts."""

import copy
import random

from tests.support.objects import HOST, PREFERRED, RACK, REQUIRED, ZONE, expression, make, node, owned
from tests.support.random_storage import RandomStorage

THEMES = ("nodes", "pods", "preemption", "volumes", "everything", "rivalry", "crowding")
# In the last two, room is plentiful and other pods are in the way: to be evicted, or to be placed around.
_ALSO_ABOUT = {("rivalry", "preemption"), ("rivalry", "volumes"), ("crowding", "pods")}
NAMESPACES = {"default": {}, "red": {"team": "red"}, "blue": {"team": "blue"}}
NODE_LABELS = {
    ZONE: ("a", "b", "c"),
    RACK: ("r1", "r2", "r3", "r4"),
    "disk": ("ssd", "hdd", ""),
    "gen": ("1", "2", "007", "10", "x"),
}
POD_LABELS = {"app": ("web", "db", "cache"), "track": ("old", "new")}
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
IMAGES = {"small:1": 30 << 20, "mid:latest": 400 << 20, "host:5000/big:latest": 2500 << 20}
PRIORITIES = {"low": -5, "mid": 10, "high": 1000, "top": 2000}
GPU, PAGES = "example.com/gpu", "hugepages-2Mi"


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def several(self, options, least=1, most=2):
        options = list(options)
        return self.sample(options, min(len(options), self.randint(least, most)))

    def repeat(self, make_one, least=1, most=2):
        return [make_one() for _ in range(self.randint(least, most))]


class Scenario:
    """`objects` exist first. `subjects` then arrive one by one, by falling priority."""

    def __init__(self, seed):
        self.dice = dice = Dice(seed)
        self.theme = THEMES[seed % len(THEMES)]
        self.node_names = [f"n{number}" for number in range(dice.randint(2, 8))]
        self._started = dice.sample(range(3600), 200)
        self.storage = RandomStorage(dice, self.node_names) if self._about("volumes") else None
        self.objects = [make("Namespace", name, labels=labels) for name, labels in NAMESPACES.items()]
        if self._about("preemption"):
            self.objects += self._priority_classes() + dice.repeat(self._budget, 0, 3)
        if self._about("pods"):
            self.objects += self._spread_selectors()
        self.objects += map(self.node, self.node_names)
        crowd = len(self.node_names) * {"preemption": 6, "rivalry": 4, "crowding": 4}.get(self.theme, 2)
        placed = [self.placed_pod(f"old-{number}") for number in range(dice.randint(crowd // 3, crowd))]
        self.profile = self._profile() if dice.chance(0.4) else {}
        # A nominee stays one only while node affinity keeps it pending and preemption leaves it be.
        plugins = str(self.profile.get("plugins"))
        if self._about("preemption") and "NodeAffinity" not in plugins and "DefaultPreemption" not in plugins:
            placed += [self._nominee(number) for number in range(dice.choice((0, 0, 1, 2)))]
        self.subjects = self._subjects()
        self.objects += (self.storage.objects if self.storage else []) + placed

    def _about(self, theme):
        return self.theme in (theme, "everything") or (self.theme, theme) in _ALSO_ABOUT

    def _often(self, theme, probability):
        """With that probability under the theme, and now and then under any other."""
        return self.dice.chance(probability if self.theme == theme else probability / 4)

    def node(self, name):
        dice = self.dice
        labels = {key: dice.choice(values) for key, values in NODE_LABELS.items() if dice.chance(0.87)}
        extra = {GPU: dice.choice("0124"), "ephemeral-storage": dice.choice(("1Gi", "50Gi")), PAGES: "1Gi"}
        made = node(
            name,
            labels,
            cpu=dice.choice(("2", "3", "3900m") if self.theme == "preemption" else ("2", "3900m", "4", "8")),
            memory=dice.choice(("4Gi", "7999999Ki", "16G")),
            pods=dice.choice(("3", "110", "110", "110")),
            extra={key: value for key, value in extra.items() if dice.chance(0.6)},
            taints=[
                {"key": key, "value": dice.choice(("", "x", "y")), "effect": dice.choice((*EFFECTS, EFFECTS[1]))}
                for key in ("pool", "slow", "node.kubernetes.io/not-ready")
                if self._often("nodes", 0.22)
            ],
            unschedulable=self._often("nodes", 0.1),
        )
        if dice.chance(0.06):
            made["metadata"]["labels"][HOST] = "twin"
        if dice.chance(0.05):
            del made["metadata"]["labels"][HOST]
        if dice.chance(0.04):
            del made["status"]["allocatable"][dice.choice(("cpu", "memory"))]
        made["status"]["images"] = [{"names": [each], "sizeBytes": IMAGES[each]} for each in dice.several(IMAGES, 0, 2)]
        return made

    def placed_pod(self, name):
        dice, second = self.dice, self._started.pop()
        made = self.pod(name, dice.choice(("low", "low", "mid", None, "high")), placed=True)
        made["spec"]["nodeName"] = dice.choice([*self.node_names * 8, "gone"])
        phase = dice.choice(["Running"] * 20 + ["Succeeded"])
        made["status"] = {"phase": phase, "startTime": f"2025-01-01T00:{second // 60:02}:{second % 60:02}Z"}
        if dice.chance(0.06):
            made["metadata"]["deletionTimestamp"] = "2025-01-02T00:00:00Z"
        if dice.chance(0.08):
            given = {"cpu": dice.choice(("50m", "1700m"))}
            state = {"name": "c0", "image": "x", "imageID": "", "ready": True, "restartCount": 0}
            made["status"]["containerStatuses"] = [state | {"resources": {"requests": given}}]
            if dice.chance(0.4):
                made["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
        return made

    def _nominee(self, number):
        """It fits nowhere and may not preempt, so it keeps its nomination."""
        made = self.pod(f"nominee-{number}", self.dice.choice(("polite", "polite-top")), placed=True)
        made["spec"]["nodeSelector"] = {"no": "where"}
        made["spec"].pop("volumes", None)
        return made | {"status": {"nominatedNodeName": self.dice.choice(self.node_names)}}

    def _subjects(self):
        subjects = []
        for priority in sorted(
            self.dice.choices(("top", "high", "polite"), (2, 4, 1), k=2), key=lambda each: each != "top"
        ):
            first = self.pod(f"new-{len(subjects)}", priority)
            for _ in range(self.dice.choice((1, 2, 4))):
                subjects.append(copy.deepcopy(first))
                subjects[-1]["metadata"]["name"] = f"new-{len(subjects) - 1}"
        return subjects

    def pod(self, name, priority=None, placed=False):
        if self.theme in ("rivalry", "crowding"):
            return self._rival(name, priority, placed)
        dice, namespace = self.dice, self.dice.choice(("default", "default", "default", "red", "blue"))
        labels = {key: dice.choice(values) for key, values in POD_LABELS.items() if dice.chance(0.85)}
        spec = self._containers() | ({} if placed else self._node_rules())
        if priority and self._about("preemption"):
            spec["priorityClassName"] = priority
        for side in ("podAffinity", "podAntiAffinity"):
            if self._often("pods", 0.3 if placed else 0.45) or (self.theme == "preemption" and dice.chance(0.15)):
                spec.setdefault("affinity", {})[side] = self._pod_terms()
        if not placed and (self._often("pods", 0.5) or (self.theme == "preemption" and dice.chance(0.25))):
            spec["topologySpreadConstraints"] = self._spread(with_selectors=True)
        if self.storage and dice.chance(0.8 if self.theme == "volumes" else 0.3):
            spec["volumes"] = self.storage.volumes(name, namespace, placed)
        made = make("Pod", name, namespace, labels, spec=spec)
        return owned(made, dice.choice(("ReplicaSet", "StatefulSet")), "set") if dice.chance(0.4) else made

    def _rival(self, name, priority, placed):
        dice, hard = self.dice, self.theme == "rivalry"
        labels = {"app": dice.choice(POD_LABELS["app"][:2]), "track": dice.choice(POD_LABELS["track"])}
        spec = {"containers": [{"name": "c0", "image": "rare:1", "resources": {"requests": {"cpu": "100m"}}}]}
        if dice.chance(0.3 * hard):
            spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        for side, probability in (("podAffinity", 0.25 if hard else 0.5), ("podAntiAffinity", 0.6)):
            if dice.chance(probability / (1 + placed)):
                terms = self._pod_terms()
                if not hard and dice.chance(0.8):
                    terms.pop(REQUIRED, None)
                spec.setdefault("affinity", {})[side] = terms
        if not placed and dice.chance(0.7):
            spec["topologySpreadConstraints"] = self._spread(with_selectors=True)
        if priority and hard:
            spec["priorityClassName"] = priority
        if hard and dice.chance(0.25):
            spec["volumes"] = self.storage.volumes(name, "default", placed)
        return owned(make("Pod", name, "default", labels, spec=spec), "ReplicaSet", "set")

    def _container(self, name):
        dice, large = self.dice, self.theme == "preemption"
        amounts = {
            "cpu": dice.choice(("500m", "1", "1500m") if large else ("0", "100m", "0.25", "333333u", "1")),
            "memory": dice.choice(("0", "100Mi", "1G", "1.5Gi", "1e8")),
        }
        amounts = {key: value for key, value in amounts.items() if dice.chance(0.8)}
        resources = {dice.choice(("requests", "requests", "limits")): amounts}
        if self._often("nodes", 0.15):
            resource, amount = dice.choice(((GPU, "1"), (GPU, "2"), ("ephemeral-storage", "2Gi"), (PAGES, "512Mi")))
            if resource != PAGES or amounts:
                resources.setdefault("limits", {})[resource] = amount
        return {
            "name": name,
            "image": dice.choice(("small:1", "mid", "host:5000/big", "rare:1")),
            "resources": resources,
        }

    def _containers(self):
        dice = self.dice
        spec = {"containers": [self._container(f"c{number}") for number in range(dice.choice((1, 1, 2)))]}
        if dice.chance(0.25):
            spec["initContainers"] = [
                self._container(f"i{number}") | ({"restartPolicy": "Always"} if dice.chance(0.5) else {})
                for number in range(dice.randint(1, 3))
            ]
        everything = spec["containers"] + spec.get("initContainers", [])
        if dice.chance(0.2):
            address = dice.choice(({}, {}, {"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, {"hostIP": "::"}))
            port = {"containerPort": 80, "protocol": dice.choice(("TCP", "TCP", "UDP")), **address}
            spec["hostNetwork"] = dice.chance(0.3)
            dice.choice(everything)["ports"] = [port if spec["hostNetwork"] else port | {"hostPort": 80}]
        if dice.chance(0.12) and not any(PAGES in each["resources"].get("limits", {}) for each in everything):
            roomy = dice.choice(
                ({"cpu": "7500m"}, {"memory": "7.5Gi"})
                if len(everything) > 1
                else ({"cpu": "1500m"}, {"memory": "2Gi"})
            )
            spec["resources"] = {dice.choice(("requests", "limits")): roomy}
        if dice.chance(0.1):
            spec["runtimeClassName"] = "sandbox"
            if not any(each["kind"] == "RuntimeClass" for each in self.objects):
                overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
                scheduling = {"tolerations": [{"key": "slow", "operator": "Exists"}]}
                self.objects.insert(
                    0, make("RuntimeClass", "sandbox", handler="x", overhead=overhead, scheduling=scheduling)
                )
        return spec

    def _node_term(self):
        dice, term = self.dice, {}
        if dice.chance(0.85):
            term["matchExpressions"] = dice.repeat(self._node_expression)
        if dice.chance(0.25):
            named = expression("metadata.name", dice.choice(("In", "In", "NotIn")), dice.choice(self.node_names))
            term["matchFields"] = [named]
            if dice.chance(0.15):
                term["matchFields"].append(expression("metadata.name", "In", dice.choice([*self.node_names, "gone"])))
        return term

    def _node_expression(self):
        dice = self.dice
        key, operator = (
            dice.choice(list(NODE_LABELS)),
            dice.choice(("In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")),
        )
        if operator in ("Gt", "Lt"):
            return expression("gen", operator, dice.choice(["1", "2", "7", "09"] * 5 + ["x"]))
        return expression(key, operator, *(dice.several(NODE_LABELS[key], 1, 3) if "In" in operator else ()))

    def _node_affinity(self):
        dice, affinity = self.dice, {}
        if dice.chance(0.55):
            affinity[REQUIRED] = {"nodeSelectorTerms": dice.repeat(self._node_term, 1, 3)}
        if dice.chance(0.7):
            affinity[PREFERRED] = dice.repeat(
                lambda: {"weight": dice.randint(1, 100), "preference": self._node_term()}, 1, 3
            )
        return affinity

    def _toleration(self):
        dice = self.dice
        key = dice.choice(("pool", "slow", "", "node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready"))
        how = {"operator": "Exists"} if not key or dice.chance(0.5) else {"value": dice.choice(("", "x", "y"))}
        return {"key": key, "effect": dice.choice(("", *EFFECTS)), **how}

    def _node_rules(self):
        dice, spec = self.dice, {}
        if self._often("nodes", 0.25):
            key = dice.choice(list(NODE_LABELS))
            spec["nodeSelector"] = {key: dice.choice(NODE_LABELS[key])}
        if self._often("nodes", 0.8):
            spec["affinity"] = {"nodeAffinity": self._node_affinity()}
        if self._often("nodes", 0.7):
            spec["tolerations"] = dice.repeat(self._toleration, 1, 3)
        return spec

    def _selector(self, key="app", values=POD_LABELS["app"]):
        dice = self.dice
        operator = dice.choice(("In", "NotIn", "Exists", "DoesNotExist"))
        by_expression = {
            "matchExpressions": [expression(key, operator, *(dice.several(values) if "In" in operator else ()))]
        }
        return dice.choices(({"matchLabels": {key: dice.choice(values)}}, by_expression, {}), (6, 4, 1))[0]

    def _pod_term(self):
        dice = self.dice
        term = {"topologyKey": dice.choice((HOST, HOST, ZONE, RACK, "disk"))}
        if dice.chance(0.95):
            term["labelSelector"] = self._selector()
            if dice.chance(0.2):
                term[dice.choice(("matchLabelKeys", "mismatchLabelKeys"))] = ["track"]
        if dice.chance(0.2):
            term["namespaces"] = dice.several(NAMESPACES)
        if dice.chance(0.25):
            term["namespaceSelector"] = self._selector("team", ("red", "blue"))
        return term

    def _pod_terms(self):
        dice, terms = self.dice, {}
        if dice.chance(0.55):
            terms[REQUIRED] = dice.repeat(self._pod_term, 1, dice.choice((1, 2)))
        if dice.chance(0.6):
            terms[PREFERRED] = dice.repeat(
                lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": self._pod_term()}
            )
        return terms

    def _spread(self, with_selectors):
        dice, constraints = self.dice, []
        pairs = [(key, action) for key in (HOST, ZONE, RACK, "disk") for action in ("DoNotSchedule", "ScheduleAnyway")]
        for key, action in dice.several(pairs, 1, 3):
            constraint = {"topologyKey": key, "whenUnsatisfiable": action, "maxSkew": dice.choice((1, 1, 2, 5))}
            for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                if dice.chance(0.35):
                    constraint[policy] = dice.choice(("Honor", "Ignore"))
            if action == "DoNotSchedule" and dice.chance(0.25):
                constraint["minDomains"] = dice.randint(1, 5)
            if with_selectors and dice.chance(0.95):
                constraint["labelSelector"] = self._selector()
                if dice.chance(0.2):
                    constraint["matchLabelKeys"] = ["track"]
            constraints.append(constraint)
        return constraints

    def _priority_classes(self):
        classes = [make("PriorityClass", name, value=value) for name, value in PRIORITIES.items()]
        for name, like in (("polite", "high"), ("polite-top", "top")):
            classes.append(make("PriorityClass", name, value=PRIORITIES[like], preemptionPolicy="Never"))
        return classes

    def _budget(self):
        dice = self.dice
        status = {
            "disruptionsAllowed": dice.choice((0, 0, 1, 2)),
            "currentHealthy": 3,
            "desiredHealthy": 1,
            "expectedPods": 3,
        }
        if dice.chance(0.3):
            status["disruptedPods"] = {f"old-{dice.randint(0, 5)}": "2025-01-01T00:00:00Z"}
        spec = {"minAvailable": 1, "selector": self._selector()}
        return make("PodDisruptionBudget", f"budget-{dice.getrandbits(40)}", "default", spec=spec, status=status)

    def _spread_selectors(self):
        dice, sets = self.dice, []
        for key in dice.several(POD_LABELS, 0, 2):
            spec = {"clusterIP": "None", "selector": {key: dice.choice(POD_LABELS[key])}}
            sets.append(make("Service", key, "default", spec=spec))
        for kind in dice.several(("ReplicaSet", "StatefulSet"), 0, 2):
            labels = {"app": dice.choice(POD_LABELS["app"])}
            template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "x"}]}}
            sets.append(
                make(
                    kind,
                    "set",
                    "default",
                    spec={"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
                )
            )
        return sets

    def _profile(self):
        dice, arguments = self.dice, {}
        resources = ("cpu", "memory", "ephemeral-storage", GPU, PAGES)
        if dice.chance(0.7):
            weighted = [{"name": name, "weight": dice.randint(1, 5)} for name in dice.several(resources, 1, 4)]
            strategy = {
                "type": dice.choice(("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")),
                "resources": weighted,
            }
            if strategy["type"] == "RequestedToCapacityRatio":
                shape = [
                    {"utilization": x, "score": dice.randint(0, 10)} for x in sorted(dice.several(range(101), 1, 4))
                ]
                strategy["requestedToCapacityRatio"] = {"shape": shape}
            ignored = dice.choice(
                ({}, {}, {"ignoredResources": [GPU, "cpu"]}, {"ignoredResourceGroups": ["example.com"]})
            )
            arguments["NodeResourcesFit"] = {"scoringStrategy": strategy, **ignored}
        if dice.chance(0.4):
            arguments["NodeResourcesBalancedAllocation"] = {
                "resources": [{"name": name, "weight": 1} for name in dice.several(resources, 1, 4)]
            }
        if dice.chance(0.25) and '"x"' not in str(added := self._node_affinity()).replace("'", '"'):
            arguments["NodeAffinity"] = {"addedAffinity": added}
        if dice.chance(0.4):
            arguments["PodTopologySpread"] = {
                "defaultingType": "List",
                "defaultConstraints": self._spread(with_selectors=False),
            }
        if dice.chance(0.4):
            weight, ignore = dice.choice((0, 1, 50)), dice.chance(0.4)
            arguments["InterPodAffinity"] = {
                "hardPodAffinityWeight": weight,
                "ignorePreferredTermsOfExistingPods": ignore,
            }
        return {
            "plugins": self._plugins(),
            "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
        }

    def _plugins(self):
        dice, plugins = self.dice, {}
        both = ("TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity")
        able = {
            "score": (*both, "ImageLocality", "NodeResourcesBalancedAllocation"),
            "filter": (*both, "NodePorts", "NodeUnschedulable", "VolumeZone", "VolumeRestrictions"),
            "multiPoint": (
                *both,
                "NodePorts",
                "ImageLocality",
                "DefaultPreemption",
                "VolumeZone",
                "VolumeRestrictions",
            ),
        }
        for point in dice.several(able, 0, 2):
            enabled = [{"name": name, "weight": dice.choice((0, 1, 7))} for name in dice.several(able[point], 0, 2)]
            disabled = ["*"] if point == "score" and dice.chance(0.2) else dice.several(able[point], 0, 2)
            plugins[point] = {"enabled": enabled, "disabled": [{"name": name} for name in disabled]}
        # kube-scheduler cannot filter or score with a plugin whose earlier phase is off.
        off = [each["name"] for each in plugins.get("multiPoint", {}).get("disabled", ())]
        for point in plugins.keys() - {"multiPoint"}:
            plugins[point]["enabled"] = [each for each in plugins[point]["enabled"] if each["name"] not in off]
        return plugins
