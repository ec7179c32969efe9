"""Snapshots of clusters in which workloads already run, without a server."""

import copy
import json

from kubenear.manifests.kinds import find_kind
from kubenear.manifests.snapshot import Recorder
from tests.support.objects import make, owned


def running(obj, *nodes, revision="v1", ready=True):
    """The workload, a Deployment's ReplicaSet, and a pod on each of the nodes. A node of None leaves it Pending."""
    kind, name, namespace = obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace")
    template, made, owner = copy.deepcopy(obj["spec"]["template"]), [obj], (kind, name)
    labels = template["metadata"]["labels"]
    if kind == "Deployment":
        labels["pod-template-hash"], owner = revision, ("ReplicaSet", f"{name}-{revision}")
        spec = {"replicas": len(nodes), "selector": {"matchLabels": labels}, "template": template}
        made.append(owned(make(*owner, namespace, labels, spec=spec), kind, name))
    elif kind != "ReplicaSet":
        labels["controller-revision-hash"] = revision
    for index, node in enumerate(nodes):
        spec = template["spec"] | ({"nodeName": node} if node else {})
        conditions = [{"type": "Ready", "status": str(ready)}]
        started = {"phase": "Running", "conditions": conditions, "startTime": f"2026-01-01T00:00:{index:02}Z"}
        status = started if node else {"phase": "Pending"}
        made.append(owned(make("Pod", f"{owner[1]}-{index}", namespace, labels, spec=spec, status=status), *owner))
    return made


def snapshot_of(objects):
    """The text that `kubenear snapshot` would write for a cluster with these objects."""
    recorder, entries = Recorder(), []
    for each in copy.deepcopy(objects):
        kind = find_kind(each["kind"], each["apiVersion"])
        each["metadata"]["uid"] = f"uid-{each['metadata']['name']}"
        if kind.namespaced:
            each["metadata"].setdefault("namespace", "default")
        entries.append(recorder.read(kind, json.loads(json.dumps(each)))[0])
    return recorder.snapshot(entries, [], "2026-01-01T12:00:00Z").decode()
