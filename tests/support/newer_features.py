"""Adding the fields of later releases to a random scenario. No API server that runs here accepts them all."""

from tests.support.random_storage import DRIVERS
from tests.support.scenarios import IMAGES, Dice

FEATURES = ("RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport", "VolumeBindMountOptions")
RESTART_ALL = [{"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}]


def with_newer_features(scenario, seed):
    """The same scenario, changed in place. It has dice of its own, so the rest of the scenario stays as it was."""
    dice = Dice(f"newer {seed}")
    for obj in scenario.objects + scenario.subjects:
        if obj["kind"] == "Node":
            obj["status"]["declaredFeatures"] = dice.several(FEATURES, 1, 3)
            obj["status"]["nodeInfo"] = {"kubeletVersion": dice.choice(("v1.36.2", "v1.37.0-eks-1"))}
        elif obj["kind"] == "CSIDriver" and obj["metadata"]["name"] in DRIVERS:
            obj["spec"]["preventPodSchedulingIfMissing"] = dice.chance(0.6)
        elif obj["kind"] == "Pod":
            _change_spec(dice, obj["spec"])
            if obj["spec"].get("nodeName") and dice.chance(0.2):
                _add_resize(dice, obj["status"])
    return scenario


def _change_spec(dice, spec):
    if dice.chance(0.15):
        spec["containers"][0]["restartPolicyRules"] = RESTART_ALL
    if dice.chance(0.1):
        spec["containers"][0]["volumeMounts"] = [
            {"name": "v0", "mountPath": "/plain"},
            {"name": "v0", "mountPath": "/data", "bindMountOptions": ["noexec"]},
        ]
    if spec.get("hostNetwork"):
        spec["hostUsers"] = dice.chance(0.5)
    if dice.chance(0.15):
        spec.setdefault("volumes", []).append({"name": "model", "image": {"reference": dice.choice(list(IMAGES))}})
    if dice.chance(0.1):
        spec.setdefault("tolerations", []).append({"key": "pool", "operator": dice.choice(("Gt", "Lt")), "value": "5"})


def _add_resize(dice, status):
    status["allocatedResources"] = {"cpu": dice.choice(("100m", "2500m"))}
    status["resources"] = {"requests": {"cpu": dice.choice(("100m", "2")), "memory": "1Gi"}}
