"""Objects as large as those of a production cluster, with all the fields that a scheduler has to receive and ignore."""

import hashlib
import random

from tests.support import objects
from tests.support.objects import HOST, PREFERRED, ZONE, expression

DRIVER, RACK_SIZE, REPLICAS, TEAMS = "disk.example.com", 40, 10, 50
_STARTED = "2025-01-01T00:00:00Z"


def _digest(text, length=64):
    return hashlib.sha256(str(text).encode()).hexdigest()[:length]


def _image(app):
    return f"images.example.com/team-{app % TEAMS}/app-{app}:v{app % 9}"


def node_name(number):
    return f"node-{number:05}"


def zone_of(number):
    return f"zone-{number // RACK_SIZE % 3}"


def node(number, cpu="32", **labels):
    """It has 40 labels, and has pulled 50 images."""
    features = {f"feature.example.com/flag-{flag}": "true" for flag in range(36)}
    made = objects.node(
        node_name(number),
        features | {"pool": "general"} | labels,
        zone=zone_of(number),
        rack=f"rack-{number // RACK_SIZE}",
        cpu=cpu,
        memory="128Gi",
    )
    pulled = [0, *random.Random(number).sample(range(1, 1000), 49)]
    made["status"]["images"] = [
        {"names": [_image(app), f"{_image(app).partition(':')[0]}@sha256:{_digest(app)}"], "sizeBytes": 2 * 10**8}
        for app in pulled
    ]
    return made


def csi_node(number):
    driver = {"name": DRIVER, "nodeID": node_name(number), "allocatable": {"count": 25}}
    return objects.make("CSINode", node_name(number), spec={"drivers": [driver]})


def storage_class(name="disk", provisioner=DRIVER):
    return objects.make("StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


def matrix(node_count):
    """Every pair of racks is listed."""
    racks = -(-node_count // RACK_SIZE)
    return objects.config_map(
        objects.matrix(*((f"rack-{a}", f"rack-{b}", 1 + (a + b) % 5) for a in range(racks) for b in range(a)))
    )


def _containers(app, cpu, token):
    main = objects.container("main", _image(app), cpu=cpu, memory=f"{256 + app % 7 * 128}Mi")
    probe = {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 5}
    main |= {
        "env": [{"name": f"OPTION_{number}", "value": _digest((app, number), 12)} for number in range(15)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }
    mounts = {"volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/token", "readOnly": True}]}
    return [main | mounts, objects.container("proxy", _image(0), cpu="10m", memory="64Mi") | mounts]


def pod(name, app, cpu, namespace="default", labels=None, claim=None, **spec):
    """A third of the apps prefer to be apart, and a third to be spread. Each pod's token volume has its own name."""
    token, peers = f"kube-api-access-{_digest(name, 5)}", {"labelSelector": {"matchLabels": {"app": f"app-{app}"}}}
    volumes = [{"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]
    spec["serviceAccountName"] = "default"
    if claim:
        volumes += objects.mounting(claim)
    if app % 3 == 1:
        spec["affinity"] = {
            "podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": peers | {"topologyKey": HOST}}]}
        }
    if app % 3 == 2:
        spec["topologySpreadConstraints"] = objects.spread_over(ZONE, f"app-{app}", whenUnsatisfiable="ScheduleAnyway")
    labels = {
        "app": f"app-{app}",
        "pod-template-hash": _digest(app, 9),
        "team": f"team-{app % TEAMS}",
        **(labels or {}),
    }
    made = objects.pod(
        name, labels, namespace=namespace, containers=_containers(app, cpu, token), volumes=volumes, **spec
    )
    return objects.owned(made, "ReplicaSet", f"app-{app}-{_digest(app, 9)}")


def running(made):
    """The pod with the status that a kubelet gives it."""
    conditions = ("PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready")
    statuses = [
        {
            "name": each["name"],
            "image": each["image"],
            "imageID": f"sha256:{_digest(each['image'])}",
            "containerID": f"containerd://{_digest((made['metadata']['name'], each['name']))}",
            "ready": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": _STARTED}},
            "resources": each["resources"],
        }
        for each in made["spec"]["containers"]
    ]
    listed = [{"type": each, "status": "True", "lastTransitionTime": _STARTED} for each in conditions]
    return made | {
        "status": {"phase": "Running", "startTime": _STARTED, "conditions": listed, "containerStatuses": statuses}
    }


def namespace_of(app):
    return f"team-{app % TEAMS}"


def host_of(app, replica, node_count):
    """Each node gets one pod for every `node_count` apps and every replica."""
    return node_name((app + 53 * replica) % node_count)


def budget(app, allowed=1):
    made = objects.budget(f"app-{app}", f"app-{app}", maxUnavailable=1)
    made["metadata"]["namespace"] = namespace_of(app)
    counts = {"currentHealthy": REPLICAS - 1 + allowed, "desiredHealthy": REPLICAS - 1, "expectedPods": REPLICAS}
    return made | {"status": {"disruptionsAllowed": allowed, "observedGeneration": 1, **counts}}


def bound_volume(name, number):
    """A volume in the zone of that node, and its claim."""
    volume, claim = objects.zonal_volume(name, zone_of(number))
    return volume | {"status": {"phase": "Bound"}}, claim | {"status": {"phase": "Bound"}}


def attachment(volume, node):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return objects.make("VolumeAttachment", f"attach-{volume}", spec=spec)


def local_volume(name, number):
    term = {"matchExpressions": [expression(HOST, "In", node_name(number))]}
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "100Gi"}}
    place = {"local": {"path": f"/disks/{name}"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return objects.make("PersistentVolume", name, spec=spec | place)


def waiting_claim(name, class_name):
    spec = {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"]}
    return objects.make("PersistentVolumeClaim", name, spec=spec | {"resources": {"requests": {"storage": "10Gi"}}})
