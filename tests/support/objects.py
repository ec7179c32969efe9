"""Kubernetes objects in few words."""

import copy
import json

from kubenear.manifests.kinds import find_kind

ZONE, RACK, SWITCH = "topology.kubernetes.io/zone", "node.topology/rack", "node.topology/switch"
HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def make(kind, name, namespace=None, labels=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": find_kind(kind).api_version, "kind": kind, "metadata": metadata, **fields}


def node(name, labels=None, *, zone=None, rack=None, cpu="4", memory="8Gi", pods="110", extra=None, **spec):
    places = {key: value for key, value in ((ZONE, zone), (RACK, rack)) if value}
    size = {"cpu": cpu, "memory": memory, "pods": pods, **(extra or {})}
    status = {"allocatable": size, "capacity": dict(size)}
    return make("Node", name, labels={HOST: name, **places, **(labels or {})}, spec=spec, status=status)


def container(name="app", image="app:1", limits=None, **requests):
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    return {"name": name, "image": image, "resources": resources}


def pod(name, labels=None, *, namespace=None, cpu=None, near=None, on=None, **spec):
    """`near` holds topology annotations without their prefix."""
    annotations = {f"scheduler.topology/{key}": value for key, value in (near or {}).items()}
    spec = {"containers": [container(cpu=cpu) if cpu else container()], **({"nodeName": on} if on else {}), **spec}
    return make("Pod", name, namespace, labels, annotations, spec=spec)


def owned(obj, kind, name):
    version = find_kind(kind).api_version
    reference = {"apiVersion": version, "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}
    obj["metadata"]["ownerReferences"] = [reference]
    return obj


def workload(kind, name, template=None, **spec):
    template = copy.deepcopy(template or pod(name))
    metadata = template["metadata"]
    del metadata["name"]
    labels = metadata.setdefault("labels", {"app": name})
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
    elif kind != "ReplicationController":
        spec.setdefault("selector", {"matchLabels": dict(labels)})
    namespace = metadata.pop("namespace", None)
    spec["template"] = {"metadata": metadata, "spec": template["spec"]}
    if kind == "CronJob":
        spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}}
    return make(kind, name, namespace, spec=spec)


def apart(app, key=HOST):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}


def spread_over(key, app, **fields):
    selector = {"matchLabels": {"app": app}}
    return [
        {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector} | fields
    ]


def taint(key, value=None, effect="NoSchedule"):
    return {"key": key, "effect": effect, **({"value": value} if value else {})}


def budget(name, app, **terms):
    return make("PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": app}}, **terms})


def zonal_volume(name, zone):
    """A volume that only one zone reaches, and the claim of the same name that is bound to it."""
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "zonal"}
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", zone)]}]}}
    disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "disk.example.com", "volumeHandle": name}}
    volume = common | disk | {"nodeAffinity": reach, "claimRef": {"namespace": "default", "name": name}}
    claim = common | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    return make("PersistentVolume", name, spec=volume), make(
        "PersistentVolumeClaim", name, annotations=done, spec=claim
    )


def mounting(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def required_nodes(*expressions):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}}


def matrix(*entries, version="v1", **fields):
    """Each entry is a source, a target, a distance and perhaps a metric."""
    distances = [dict(zip(("source", "target", "distance", "metric_type"), each, strict=False)) for each in entries]
    return {"version": version, **({"distances": distances} if distances else {}), **fields}


def config_map(document):
    text = document if isinstance(document, str) else json.dumps(document)
    return make("ConfigMap", "topology-matrix", "kube-system", data={"matrix.json": text})


def scheduler_config(*profiles, **fields):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return {**header, "profiles": list(profiles), **fields}


def as_list(objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}
