"""The real controllers and kube-scheduler, with many scenarios at once, and a way to tell when each is at rest."""

import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from urllib.parse import quote

from tests.support.control_plane import ControlPlane, RefusedError, address, path_of, until
from tests.support.objects import budget, make, pod, workload
from tests.support.random_changes import SHARED, WORKLOAD_KINDS

_CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,disruption,resourcequota,persistentvolume-binder,"
    "horizontalpodautoscaling"
)
_KINDS = (
    *("Pod", "ReplicaSet", *WORKLOAD_KINDS),
    *("ResourceQuota", "PodDisruptionBudget", "HorizontalPodAutoscaler", "PersistentVolumeClaim"),
)
_MARKERS = "markers"
_QUIET_PASSES, _MOST_PASSES = 2, 150
_POLL_SECONDS = 0.2
_BINDING_POLL_SECONDS = 1.5
"""kube-scheduler looks once a second whether a pod's claims have been bound, and nothing shows that it waits."""


@contextmanager
def running_lab(release="1.34"):
    with ControlPlane(release) as plane:
        plane.start_scheduler(podMaxBackoffSeconds=1)
        # With one worker, a controller takes its objects in order, which `Lab.catch_up` relies on.
        workers = [f"--concurrent-{each}-syncs=1" for each in ("deployment", "replicaset", "statefulset", "daemonset")]
        plane.start(
            "kube-controller-manager",
            f"--kubeconfig={plane.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            *("--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=2000"),
            *("--horizontal-pod-autoscaler-sync-period=2s", "--pvclaimbinder-sync-period=2s", *workers),
            # A quota's status can lose a race with admission, and is then wrong until the next full count.
            "--resource-quota-sync-period=5s",
        )
        yield Lab(plane)


def is_ready(obj):
    return obj["status"].get("phase") == "Running" and not is_terminating(obj)


def is_terminating(obj):
    return "deletionTimestamp" in obj["metadata"]


def node_of(obj):
    return obj["spec"].get("nodeName")


def app_of(obj):
    return obj["metadata"].get("labels", {}).get("app")


def _has_condition(obj, kind):
    return any(each["type"] == kind for each in obj["status"].get("conditions", ()))


def _claims_of(obj):
    return {
        it["persistentVolumeClaim"]["claimName"]
        for it in obj["spec"].get("volumes", ())
        if "persistentVolumeClaim" in it
    }


class Lab:
    """It plays kubelets that are slower than the controllers, and that attach a disk to one node at a time."""

    def __init__(self, plane):
        self.plane, self._count, self._placed_at_waking = plane, 0, {}
        self._last_pass, self.restless = 0, {}
        """The objects of each namespace that has not come to rest."""
        self.objects = {}
        """As they were last listed, by namespace and kind."""
        self.preempted = defaultdict(list)
        """By namespace, the pods that kube-scheduler has evicted."""
        nowhere = pod("marker", {"app": "marker"}, nodeSelector={"no": "node"})
        self._markers = [workload(kind, "marker", nowhere, replicas=0) for kind in ("Deployment", "StatefulSet")]
        self._markers += [workload("ReplicaSet", "set", pod("set", {"app": "set"}), replicas=0)]
        self._markers += [workload("DaemonSet", "marker", nowhere), budget("marker", "none", minAvailable=0)]
        for each in self._markers:
            each["metadata"]["namespace"] = _MARKERS
        plane.create(make("Namespace", _MARKERS), *SHARED, *self._markers)

    def catch_up(self):
        """Wait until each controller, and then the scheduler, has dealt with an object that was changed just now."""
        self._count += 1
        for each in self._markers:
            field = "minAvailable" if each["kind"] == "PodDisruptionBudget" else "minReadySeconds"
            self.plane.call("PATCH", address(each), {"spec": {field: 1 + self._count % 2}})
        for each in self._markers:
            until(lambda each=each: _is_observed(self.plane.get(each)), f"the {each['kind']} controller", 300)
        last = pod(f"marker-{self._count}", namespace=_MARKERS, nodeSelector={"no": "node"})
        self.plane.call("POST", path_of("Pod", _MARKERS), last)
        until(lambda: _has_condition(self.plane.get(last), "PodScheduled"), "kube-scheduler", 300)
        self.plane.delete(last)

    def come_to_rest(self, namespaces, when_idle=lambda namespace: False):
        """Play the kubelets until nothing more happens. `when_idle` may act too, and says whether it has."""
        seen, quiet, claims_changed = {}, dict.fromkeys(namespaces, 0), {}
        for _ in range(_MOST_PASSES):
            if not quiet:
                return
            time.sleep(max(0, self._last_pass + _POLL_SECONDS - time.monotonic()))
            self._last_pass = time.monotonic()
            for namespace in quiet.keys() & seen.keys():
                self._retry_refused(namespace)
            self.catch_up()
            self._list(quiet, namespaces)
            for namespace in list(quiet):
                objects = self.objects[namespace]
                state, earlier = _state(objects), seen.get(namespace)
                seen[namespace] = state
                if earlier and state["PersistentVolumeClaim"] != earlier["PersistentVolumeClaim"]:
                    claims_changed[namespace] = time.monotonic()
                may_be_binding = time.monotonic() - claims_changed.get(namespace, 0) < _BINDING_POLL_SECONDS
                is_busy = state != earlier or may_be_binding or not _has_caught_up(objects)
                if is_busy or self._play_kubelets(namespace) or self._wake_sleepers(namespace) or when_idle(namespace):
                    quiet[namespace] = 0
                elif quiet[namespace] + 1 < _QUIET_PASSES:
                    quiet[namespace] += 1
                else:
                    del quiet[namespace]
        self.restless |= {namespace: self.objects[namespace] for namespace in quiet}

    def pods(self, namespace, app=None):
        return [each for each in self.objects[namespace]["Pod"] if app in (None, app_of(each))]

    def _list(self, wanted, namespaces):
        others = ",".join(f"metadata.namespace!={each}" for each in (_MARKERS, *namespaces) if each not in wanted)
        for namespace in wanted:
            self.objects[namespace] = defaultdict(list)
        for kind in _KINDS:
            for each in self.plane.call("GET", f"{path_of(kind)}?fieldSelector={quote(others)}")["items"]:
                self.objects[each["metadata"]["namespace"]][kind].append(each | {"kind": kind})

    def _wake_sleepers(self, namespace):
        """kube-scheduler 1.34 takes five minutes to try a pod again when another whose anti-affinity kept it out goes.

        A new pod is tried at once, so the sleeper is deleted for its controller to make again. Return whether any is.
        """
        pods = self.pods(namespace)
        placed = {each["metadata"]["uid"] for each in pods if node_of(each)}
        sleepers = [each for each in pods if not node_of(each) and "existing pods anti-affinity" in str(each["status"])]
        if not sleepers or self._placed_at_waking.get(namespace) == placed:
            return False
        self._placed_at_waking[namespace] = placed
        for each in sleepers:
            self.plane.delete(each)
        return True

    def _retry_refused(self, namespace):
        """A controller that a quota has refused waits ever longer to try again, unless its object is touched."""
        objects = self.objects[namespace]
        if objects["ResourceQuota"]:
            short = [it for it in objects["ReplicaSet"] if it["status"]["replicas"] < it["spec"]["replicas"]]
            for each in (*short, *objects["StatefulSet"], *objects["DaemonSet"]):
                self.plane.call("PATCH", address(each), {"metadata": {"annotations": {"touched": str(self._count)}}})

    def _play_kubelets(self, namespace):
        """Stop the pods that are terminating or, if there is none, start those that can. Return whether any has."""
        pods = self.pods(namespace)
        if leaving := [each for each in pods if is_terminating(each)]:
            for each in leaving:
                if any(it.get("reason") == "PreemptionByScheduler" for it in each["status"].get("conditions", ())):
                    self.preempted[namespace].append(each)
                with suppress(RefusedError):
                    self.plane.call("DELETE", address(each), _deletion_of(each))
            return True
        attached = {claim: node_of(each) for each in pods if is_ready(each) for claim in _claims_of(each)}
        has_started = False
        for each in pods:
            node = node_of(each)
            if node and not is_ready(each) and all(attached.setdefault(it, node) == node for it in _claims_of(each)):
                now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
                status = {"phase": "Running", "startTime": now, "conditions": [ready]}
                with suppress(RefusedError):
                    self.plane.call("PATCH", f"{address(each)}/status", {"status": status})
                has_started = True
        return has_started


def _deletion_of(obj):
    return {"gracePeriodSeconds": 0, "preconditions": {"uid": obj["metadata"]["uid"]}}


def _is_observed(obj):
    return obj["status"].get("observedGeneration") == obj["metadata"]["generation"]


def _state(objects):
    """What changes for as long as anything is going on."""
    state = {kind: [(each["spec"], each["status"]) for each in objects[kind]] for kind in _KINDS}
    state["HorizontalPodAutoscaler"] = None
    state["Pod"] = [
        (
            each["metadata"]["uid"],
            node_of(each),
            is_ready(each),
            is_terminating(each),
            each["status"].get("nominatedNodeName"),
        )
        for each in objects["Pod"]
    ]
    return state


def _has_caught_up(objects):
    """Whether the components for which `catch_up` does not wait have seen the present state."""
    pods = objects["Pod"]
    if not all(node_of(each) or _has_condition(each, "PodScheduled") for each in pods):
        return False
    if any(each["status"].get("used", {}).get("pods") != str(len(pods)) for each in objects["ResourceQuota"]):
        return False
    if any(
        it["spec"].get("volumeName") and it["status"]["phase"] != "Bound" for it in objects["PersistentVolumeClaim"]
    ):
        return False
    for bounds in (each["spec"] for each in objects["HorizontalPodAutoscaler"]):
        reference = bounds["scaleTargetRef"]
        (target,) = (each for each in objects[reference["kind"]] if each["metadata"]["name"] == reference["name"])
        if not bounds["minReplicas"] <= target["spec"]["replicas"] <= bounds["maxReplicas"]:
            return False
    return True
