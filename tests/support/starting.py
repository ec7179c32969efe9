"""Storage objects and NodePools in few words, and the JSON that commands give for them."""

import json

from tests.support.objects import expression, make, pod, taint, workload

DRIVER = "disk.example.com"
OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"


def storage_class(name="block", provisioner=DRIVER, mode="WaitForFirstConsumer"):
    return make("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode)


def claim(name="data", size="1Gi", mode="ReadWriteOnce", of_class="block", **spec):
    spec = {"accessModes": [mode], "storageClassName": of_class, "resources": {"requests": {"storage": size}}, **spec}
    return make("PersistentVolumeClaim", name, "default", spec=spec)


def volume(name, size="1Gi", mode="ReadWriteOnce", of_class="block", at=None, source=None, **spec):
    """`at` is the key and the value of the node label that it needs."""
    spec |= source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if at:
        term = {"matchExpressions": [expression(at[0], "In", at[1])]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    spec |= {"accessModes": [mode], "storageClassName": of_class, "capacity": {"storage": size}}
    return make("PersistentVolume", name, spec=spec)


def bound(name="data", mode="ReadWriteOnce", **fields):
    """A volume, and the claim that the binder gives it to."""
    return [volume(f"pv-{name}", mode=mode, **fields), claim(name, mode=mode, volumeName=f"pv-{name}")]


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def deployment(name="web", replicas=1, **spec):
    return workload("Deployment", name, pod(name, **spec), replicas=replicas)


def node_pool(name="batch", *requirements, labels=None, top=None, **node_spec):
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    node_spec = {"nodeClassRef": node_class, "requirements": list(requirements), **node_spec}
    return make(
        "NodePool", name, spec={"template": {"metadata": {"labels": labels or {}}, "spec": node_spec}, **(top or {})}
    )


def answer(kubenear, *command, objects=None):
    result = kubenear(*command, "-o", "json", objects=objects)
    assert result.exit_code in (0, 1), result.stderr
    return json.loads(result.stdout)


def rules(kubenear, objects, *flags):
    return [each["rule"] for each in answer(kubenear, "lint", *flags, objects=objects)["findings"]]


def told(explanation):
    """An explanation's cause, facts and notes as one text."""
    cause = explanation["cause"] or {"summary": "", "facts": []}
    return "\n".join([cause["summary"], *cause["facts"], *explanation["notes"]])


def node_pools_with_every_field():
    taints = {"taints": [taint("batch")], "startupTaints": [taint("cni")]}
    top = {"limits": {"cpu": "8"}, "weight": 5}
    pool = node_pool("batch", expression("cpus", "Gte", "4"), labels={"team": "ml"}, top=top, **taints)
    not_ready = {"type": "Ready", "status": "False", "reason": "NodeClassNotFound"}
    yield pool | {"status": {"resources": {"cpu": "4"}, "conditions": [not_ready]}}
    yield node_pool("static", top={"replicas": 2})
