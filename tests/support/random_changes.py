"""Seeded scenarios for `diff`: a few nodes, a namespace with workloads and policies, and a change to its manifests."""

import copy
import random

from tests.support.objects import (
    HOST,
    ZONE,
    apart,
    budget,
    container,
    make,
    mounting,
    node,
    pod,
    spread_over,
    workload,
    zonal_volume,
)

SCENARIO = "example.com/scenario"
"""The label that keeps each scenario's pods on its own nodes."""
SHARED = [make("PriorityClass", "high", value=1000)]
WORKLOAD_KINDS = "Deployment", "StatefulSet", "DaemonSet"
NEW_IMAGE = "app:2"
"""Every changed template has it, which tells the new pods from the old."""
_DISK = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


class ChangeScenario:
    """`surroundings` and `before` are in the cluster, and `after` are the same manifests after the change."""

    def __init__(self, seed):
        self.seed, self.name, self._random = seed, f"s{seed}", random.Random(seed)
        self.nodes = [self._node(index) for index in range(self._random.choice((2, 3, 3, 4)))]
        self.surroundings = [make("Namespace", self.name), *self.nodes]
        self._has_defaults = self._chance(0.25)
        workloads = [
            self._workload("main"),
            *(self._workload(name, 3) for name in ("side", "third")[: self._pick(1, 2)]),
        ]
        autoscalers = self._autoscalers(workloads[0])
        self.policies = [*self._limit_ranges(), *self._quotas(workloads)]
        self.before = [*workloads, *autoscalers, *self._budgets(workloads)]
        if self._chance(0.3):
            spec = {"containers": [container(memory="1Ti")], "nodeSelector": {SCENARIO: self.name}}
            self.surroundings.append(pod("too-big", namespace=self.name, **spec))
        self.after = copy.deepcopy(self.before)
        self.change = self._change(self.after[0], self.after[len(workloads)] if autoscalers else None)
        self.drained = self._pick(*self.nodes)["metadata"]["name"]

    def _chance(self, probability):
        return self._random.random() < probability

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _node(self, index):
        labels = {SCENARIO: self.name} | ({"disk": "ssd"} if self._chance(0.5) else {})
        millis = self._pick(2000, 3000, 4000) + 70 * index
        return node(f"{self.name}-n{index}", labels, zone="ab"[index % 2], cpu=f"{millis}m")

    def _template(self, name, kind):
        sizes = (100, 300, 800) if kind == "DaemonSet" else (300, 500, 1000, 1000, 1500, 2200)
        is_defaulted = self._has_defaults and self._chance(0.4)
        spec = {
            "containers": [container() if is_defaulted else container(cpu=f"{self._pick(*sizes)}m")],
            "nodeSelector": {SCENARIO: self.name} | ({"disk": "ssd"} if self._chance(0.12) else {}),
        }
        rule = self._pick("apart", "spread", "port", *[None] * 5)
        if rule == "port":
            spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8000 + len(name)}]
        elif rule == "apart" and kind != "DaemonSet":
            spec["affinity"] = apart(name)
        elif rule == "spread" and kind != "DaemonSet":
            spec["topologySpreadConstraints"] = spread_over(self._pick(ZONE, HOST), name)
        return pod(name, {"app": name}, **spec)

    def _workload(self, name, most=5):
        kind = self._pick(*["Deployment"] * 4, "StatefulSet", "StatefulSet", "DaemonSet")
        template, spec = self._template(name, kind), self._strategy(kind)
        if kind != "DaemonSet":
            spec["replicas"] = self._random.randint(1, most)
        if kind == "StatefulSet":
            spec |= {"serviceName": name, "podManagementPolicy": self._pick("OrderedReady", "Parallel")}
            if self._chance(0.4):
                spec["volumeClaimTemplates"] = [self._claim_template(name, spec["replicas"] + self._pick(0, 1, 3))]
        if kind == "Deployment" and self._chance(0.12):
            spec["replicas"], template["spec"]["volumes"] = 1, mounting(self._bound_claim(name))
        made = workload(kind, name, template, **spec)
        made["metadata"]["namespace"] = self.name
        return made

    def _strategy(self, kind):
        if kind == "StatefulSet":
            partition = {"rollingUpdate": {"partition": 1}}
            return {"updateStrategy": self._pick({}, {}, {}, {}, partition, {"type": "OnDelete"})}
        if kind == "DaemonSet":
            surge, unavailable = self._pick((0, 1), (0, 1), (0, "50%"), (1, 0))
            return {"updateStrategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}
        surge, unavailable = self._pick(("25%", "25%"), ("25%", "25%"), (1, 0), (0, 1), (1, 1), ("100%", "50%"))
        rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
        return {"strategy": {"type": "Recreate"} if self._chance(0.15) else rolling}

    def _volume(self, name, storage_class):
        volume, claim = zonal_volume(f"{self.name}-{name}", self._pick("a", "b"))
        volume["spec"]["storageClassName"] = claim["spec"]["storageClassName"] = storage_class
        for each in (volume, claim):
            each.pop("status", None)
        volume["spec"].pop("claimRef", None)
        self.surroundings.append(volume)
        return claim

    def _bound_claim(self, name):
        claim = self._volume(name, "")
        claim["metadata"] = {"name": claim["metadata"]["name"], "namespace": self.name}
        self.surroundings.append(claim)
        return claim["metadata"]["name"]

    def _claim_template(self, name, volumes):
        storage_class = f"{self.name}-{name}"
        fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        self.surroundings.append(make("StorageClass", storage_class, **fields))
        for index in range(volumes):
            self._volume(f"{name}-{index}", storage_class)
        return {"metadata": {"name": "data"}, "spec": _DISK | {"storageClassName": storage_class}}

    def _limit_ranges(self):
        if not self._has_defaults:
            return []
        limits = {"type": "Container", "defaultRequest": {"cpu": "700m"}, "min": {"cpu": self._pick("50m", "400m")}}
        return [make("LimitRange", "bounds", self.name, spec={"limits": [limits]})]

    def _quotas(self, workloads):
        """Each counts pods too, which shows when its status has caught up."""
        if not self._chance(0.4):
            return []
        pods = [each["spec"].get("replicas", len(self.nodes)) for each in workloads]
        hard = {"pods": str(sum(pods) + self._pick(0, 1, 20, 20))}
        if self._chance(0.7):
            used = sum(count * _millis(each) for count, each in zip(pods, workloads, strict=True))
            hard["requests.cpu"] = f"{used + self._pick(0, 400, 1000, 2500)}m"
        return [make("ResourceQuota", "team", self.name, spec={"hard": hard})]

    def _autoscalers(self, target):
        if target["kind"] == "DaemonSet" or "volumes" in target["spec"]["template"]["spec"] or not self._chance(0.2):
            return []
        least = target["spec"].pop("replicas")
        reference = {"apiVersion": "apps/v1", "kind": target["kind"], "name": "main"}
        spec = {"scaleTargetRef": reference, "minReplicas": least, "maxReplicas": least + 2}
        return [make("HorizontalPodAutoscaler", "main", self.name, spec=spec)]

    def _budgets(self, workloads):
        found = []
        for name in (each["metadata"]["name"] for each in workloads if self._chance(0.5)):
            key, value = self._pick("minAvailable", "maxUnavailable"), self._pick(1, 1, 2, "50%")
            found.append(budget(name, name, **{key: value}))
            found[-1]["metadata"]["namespace"] = self.name
        return found

    def _change(self, main, autoscaler):
        change = self._pick("image", "template", "template", "template", "replicas", "both", "new")
        spec = main["spec"]
        if change == "new":
            self.after.append(self._workload("added"))
            self._maybe_raise_priority(self.after[-1])
            return change
        if main["kind"] == "DaemonSet" or (autoscaler and change == "both"):
            change = "image" if change == "image" else "template"
        if change in ("template", "both"):
            volumes = spec["template"]["spec"].get("volumes")
            spec["template"]["spec"] = self._template("main", main["kind"])["spec"]
            spec["template"]["spec"] |= {"volumes": volumes} if volumes else {}
            self._maybe_raise_priority(main)
        if change != "replicas":
            spec["template"]["spec"]["containers"][0]["image"] = NEW_IMAGE
        if change in ("replicas", "both"):
            least = self._random.randint(1, 7)
            if autoscaler:
                autoscaler["spec"] |= {"minReplicas": least, "maxReplicas": least + self._pick(0, 2)}
            else:
                spec["replicas"] = least
        return change

    def _maybe_raise_priority(self, obj):
        if self._chance(0.25):
            obj["spec"]["template"]["spec"]["priorityClassName"] = "high"


def _millis(obj):
    resources = obj["spec"]["template"]["spec"]["containers"][0]["resources"]
    return int(resources.get("requests", {"cpu": "700m"})["cpu"].removesuffix("m"))
