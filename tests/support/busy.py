"""The fuzzer's clusters with a whole queue at once: pods of every priority, old nominations, and a group."""

from tests.support.objects import RACK
from tests.support.scenarios import Scenario


class _Busy(Scenario):
    def __init__(self, seed, with_group):
        self._with_group = with_group
        super().__init__(seed)

    def _subjects(self):
        dice = self.dice
        pending = super()._subjects() + [self.pod(f"late-{n}", dice.choice(("low", "mid", None))) for n in range(3)]
        if self._with_group and dice.chance(0.4):
            pending += self._members()
        for each in pending:
            each["spec"].pop("schedulingGates", None)
            if dice.chance(0.3):
                each["status"] = {"nominatedNodeName": dice.choice(self.node_names)}
        return pending

    def _members(self):
        template = self.pod("member", self.dice.choice(("mid", "high")))
        template["spec"].pop("volumes", None)
        rules = {"group": "g", "group-size": "3", **self.dice.choice(({}, {"affinity": RACK}))}
        metadata = template["metadata"] | {"annotations": {f"scheduler.topology/{k}": v for k, v in rules.items()}}
        return [template | {"metadata": metadata | {"name": f"member-{number}"}} for number in range(3)]


def _held_alone(obj):
    """The host ports and the claims of a placed pod."""
    node = obj["kind"] == "Pod" and obj["spec"].get("nodeName")
    if not node:
        return []
    containers = obj["spec"]["containers"] + obj["spec"].get("initContainers", [])
    ports = [(node, port["containerPort"]) for each in containers for port in each.get("ports", ())]
    sources = (volume.get("persistentVolumeClaim") for volume in obj["spec"].get("volumes", ()))
    return ports + [source["claimName"] for source in sources if source]


def busy_cluster(seed, with_group=True):
    """The objects and the profile. There are no budgets and no terminating pods, which take a controller to play.

    No two placed pods share a host port or a claim. Where they do, kube-scheduler may evict one of them in vain.
    """
    scenario, objects, held = _Busy(seed, with_group), [], []
    for each in scenario.objects:
        if each["kind"] == "PodDisruptionBudget" or "deletionTimestamp" in each["metadata"]:
            continue
        with_it = held + _held_alone(each)
        if len(set(with_it)) == len(with_it):
            objects.append(each)
            held = with_it
    return objects + scenario.subjects, scenario.profile
