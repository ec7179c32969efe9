"""Pods as training controllers label them, other projects' PodGroups, and definitions that let a server store those."""

import json
from collections import Counter

from kubenear.manifests.kinds import find_kind
from tests.support.control_plane import until
from tests.support.live import ours
from tests.support.objects import HOST, RACK, node

UPSTREAM, COSCHEDULING = "scheduling.k8s.io/v1beta1", "scheduling.x-k8s.io/v1alpha1"
VOLCANO, KAI = "scheduling.volcano.sh/v1beta1", "scheduling.run.ai/v2alpha2"
KUEUE, LWS = "kueue.x-k8s.io/", "leaderworkerset.sigs.k8s.io/"


def racks(**sizes):
    """Nodes that hold one member each, named after their racks."""
    return [node(f"{rack}-{number}", rack=rack, cpu="1") for rack, size in sizes.items() for number in range(size)]


def racks_used(nodes):
    return Counter(name and name.partition("-")[0] for name in nodes)


def marked(name, labels=None, annotations=None, cpu="1", **options):
    pod = ours(name, labels, cpu=cpu, **options)
    pod["metadata"].setdefault("annotations", {}).update(annotations or {})
    return pod


def pod_group(version, name="g", kind="PodGroup", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def gang(project, count, size, name="g", **options):
    """`count` members of a gang of `size`, and the object that declares it, if the project has one."""
    labels, annotations, objects = {}, {}, []
    if project == "upstream":
        options["schedulingGroup"] = {"podGroupName": name}
        objects = [pod_group(UPSTREAM, name, schedulingPolicy={"gang": {"minCount": size}})]
    elif project == "upstream 1.35":
        options["workloadRef"] = {"name": name, "podGroup": "workers"}
        groups = [{"name": "workers", "policy": {"gang": {"minCount": size}}}]
        objects = [pod_group("scheduling.k8s.io/v1alpha1", name, "Workload", podGroups=groups)]
    elif project == "coscheduling":
        labels, objects = {"scheduling.x-k8s.io/pod-group": name}, [pod_group(COSCHEDULING, name, minMember=size)]
    elif project == "volcano":
        annotations, objects = {"scheduling.k8s.io/group-name": name}, [pod_group(VOLCANO, name, minMember=size)]
    elif project == "kai":
        annotations, objects = {"pod-group-name": name}, [pod_group(KAI, name, minMember=size)]
    else:
        labels, annotations = {f"{KUEUE}pod-group-name": name}, {f"{KUEUE}pod-group-total-count": str(size)}
    return [marked(f"{name}-{number}", labels, annotations, **options) for number in range(count)], objects


def pod_groups_of_each_kind():
    """With every field that is read, and a member of each."""
    for project in ("upstream", "upstream 1.35", "coscheduling", "volcano", "kai", "kueue"):
        pods, objects = gang(project, 1, 2)
        yield from (*pods, *objects)
    level = {"requiredTopologyLevel": RACK, "preferredTopologyLevel": HOST}
    subgroups = [{"name": "a", "minMember": 2, "topologyConstraint": level}]
    yield pod_group(KAI, minMember=1, topologyConstraint=level, subGroups=subgroups, minSubGroup=1)
    hard = {"networkTopology": {"mode": "hard"}, "subGroupPolicy": [{"minSubGroups": 1}]}
    yield pod_group(VOLCANO, minMember=3, minTaskMember={"ps": 1}, minResources={"cpu": "2"}, **hard)
    refused = {"resourceClaims": [{"name": "c"}], "parentCompositePodGroupName": "p"}
    yield pod_group(
        UPSTREAM, schedulingConstraints={"topology": [{"key": RACK}]}, disruptionMode={"all": {}}, **refused
    )


def replica_of_leader_worker_set(index, size, near, annotations=None):
    """All leaders belong to one StatefulSet, and each replica's workers to another."""
    pods = []
    for worker in range(size):
        labels = {f"{LWS}name": "llm", f"{LWS}group-index": str(index), f"{LWS}worker-index": str(worker)}
        owner, name = (f"llm-{index}", f"llm-{index}-{worker}") if worker else ("llm", f"llm-{index}")
        pod = marked(name, labels, {f"{LWS}size": str(size), **(annotations or {})}, near=near)
        reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner, "controller": True}
        pod["metadata"]["ownerReferences"] = [reference]
        pods.append(pod)
    return pods


class CustomKinds:
    """Defines kinds on a control plane, with no schema, and removes them with their objects afterwards."""

    def __init__(self, plane):
        self._plane, self._defined = plane, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._defined:
            self._plane.kubectl("delete", "customresourcedefinitions", *self._defined)

    def define(self, version, kind="PodGroup"):
        group, _, served = version.partition("/")
        plural = find_kind(kind, version).plural
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": served, "served": True, "storage": True, "schema": schema}],
        }
        metadata = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self._plane.call("POST", path, {"metadata": metadata, "spec": spec})
        self._defined.append(metadata["name"])
        until(
            lambda: not self._plane.kubectl("get", "--raw", f"/apis/{version}/{plural}", check=False).returncode, kind
        )

    def create(self, obj):
        self._plane.call("POST", self._collection(obj), obj)

    def patch(self, obj, **spec):
        resource = f"{find_kind(obj['kind'], obj['apiVersion']).plural}.{obj['apiVersion'].partition('/')[0]}"
        body = json.dumps({"spec": spec})
        self._plane.kubectl("patch", resource, obj["metadata"]["name"], "--type=merge", f"--patch={body}")

    def _collection(self, obj):
        return f"/apis/{obj['apiVersion']}/namespaces/default/{find_kind(obj['kind'], obj['apiVersion']).plural}"
