"""Whole objects that the API server refuses, each with the field to blame and a near miss that it accepts."""

from tests.support.objects import budget, container, make, node, pod, taint, workload


def app(kind="Deployment", template=None, **spec):
    made = workload(kind, "app")
    made["spec"]["template"]["spec"] |= template or {}
    return made | {"spec": made["spec"] | spec}


def nightly(**job_spec):
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": app("Job", **job_spec)["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec}


def limited(own, whole):
    return pod("p", containers=[container() | {"resources": {"limits": own}}], resources={"limits": whole})


def scaler(least, most, version="v2"):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return make("HorizontalPodAutoscaler", "app", spec=spec) | {"apiVersion": f"autoscaling/{version}"}


def claim(**spec):
    return make("PersistentVolumeClaim", "data", spec=spec)


def bounded(**item):
    return make("LimitRange", "bounds", spec={"limits": [{"type": "Container", **item}]})


def with_disks(**spec):
    return app("StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}])


def without(obj, key):
    return {name: value for name, value in obj.items() if name != key}


OWN = {"matchLabels": {"app": "app"}}
BUDGET = budget("b", "app", maxUnavailable=1)
ONCE, SIZE = {"accessModes": ["ReadWriteOnce"]}, {"resources": {"requests": {"storage": "1Gi"}}}
SECOND = container() | {"name": "second"}

REFUSED = [
    ("spec.preemptionPolicy", pod("p", preemptionPolicy="Never"), pod("p", preemptionPolicy="PreemptLowerPriority")),
    ("spec.priority", pod("p", priority=7), pod("p", priority=0)),
    ("spec.overhead", pod("p", overhead={"cpu": "1"}), pod("p")),
    *(("spec.selector", app(kind, selector={}), app(kind)) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
    ("spec.selector", app("ReplicaSet", selector={"matchLabels": {}}), app("ReplicaSet")),
    (
        "spec.selector",
        app("Job", selector={"matchLabels": {"app": "other"}}),
        app("Job", selector=OWN, manualSelector=True),
    ),
    ("spec.selector", app("Job", selector=OWN), app("Job", selector={"matchLabels": {"job-name": "app"}})),
    ("spec.selector", app("Job", selector={"matchLabels": {"controller-uid": "old"}}), app("Job", selector={})),
    ("spec.selector", app("Job", selector={"matchLabels": {"app": "other"}}, manualSelector=True), app("Job")),
    ("spec.manualSelector", app("Job", manualSelector=True), app("Job", manualSelector=False)),
    ("spec.jobTemplate.spec.selector", nightly(selector=OWN), nightly()),
    ("spec.completionMode", app("Job", completionMode="Indexed", parallelism=2), app("Job", completionMode="Indexed")),
    ("spec.completionMode", app("Job", completionMode="indexed"), app("Job", completionMode="NonIndexed")),
    ("spec.backoffLimitPerIndex", app("Job", backoffLimitPerIndex=1), app("Job", backoffLimit=1)),
    (
        "spec.jobTemplate.spec.completionMode",
        nightly(completionMode="Indexed", parallelism=2),
        nightly(completionMode="Indexed", parallelism=2, completions=2),
    ),
    (
        "spec.podManagementPolicy",
        app("StatefulSet", podManagementPolicy="parallel"),
        app("StatefulSet", podManagementPolicy="Parallel"),
    ),
    ("spec.template.spec.restartPolicy", app(template={"restartPolicy": "Never"}), app()),
    ("spec.template.spec.restartPolicy", app("Job", {"restartPolicy": None}), app("Job")),
    (
        "spec.template.spec.activeDeadlineSeconds",
        app(template={"activeDeadlineSeconds": 9}),
        app("Job", {"activeDeadlineSeconds": 9}),
    ),
    (
        "spec.containers[0].resources.limits.cpu",
        pod(
            "p",
            containers=[container() | {"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "3"}}}],
            resources={"limits": {"cpu": "2"}},
        ),
        limited({"cpu": "2"}, {"cpu": "2"}),
    ),
    ("spec.resources.limits.memory", limited({"memory": "2Gi"}, {"memory": "1Gi"}), limited({}, {"memory": "1Gi"})),
    ("spec.containers[1].name", pod("p", containers=[SECOND, SECOND]), pod("p", containers=[container(), SECOND])),
    (
        "spec.taints[1]",
        node("n", taints=[taint("a"), taint("a") | {"value": "x"}]),
        node("n", taints=[taint("a"), taint("a") | {"effect": "NoExecute"}]),
    ),
    ("apiVersion", app() | {"apiVersion": "extensions/v1beta1"}, app()),
    ("apiVersion", app() | {"apiVersion": "v1"}, app()),
    ("apiVersion", without(app(), "apiVersion"), app()),
    ("apiVersion", nightly() | {"apiVersion": "batch/v1beta1"}, nightly()),
    ("apiVersion", BUDGET | {"apiVersion": "policy/v1beta1"}, BUDGET),
    ("apiVersion", scaler(1, 2, "v2beta2"), scaler(1, 2, "v1")),
    ("apiVersion", make("PriorityClass", "c", value=1) | {"apiVersion": "scheduling.k8s.io/v1beta1"}, pod("p")),
    ("spec.volumeClaimTemplates[0].spec.accessModes", with_disks(**SIZE), with_disks(**SIZE, **ONCE)),
    ("spec.limits[0].max.cpu", bounded(min={"cpu": 2}, max={"cpu": 1}), bounded(min={"cpu": 1}, max={"cpu": 1})),
    (
        "spec.limits[0].default.memory",
        bounded(defaultRequest={"memory": "1Gi"}, default={"memory": "1G"}),
        bounded(defaultRequest={"memory": "1G"}, default={"memory": "1Gi"}),
    ),
    ("spec.maxReplicas", scaler(3, 2), scaler(2, 2)),
    ("value", make("PriorityClass", "c", value=1_000_000_001), make("PriorityClass", "c", value=1_000_000_000)),
    ("metadata.name", make("PriorityClass", "system-ours", value=1), make("PriorityClass", "ours", value=1)),
    ("spec.accessModes", claim(**SIZE), claim(**SIZE, **ONCE)),
    ("spec.accessModes", claim(**SIZE, accessModes=["ReadWriteOncePod", "ReadWriteOnce"]), claim(**SIZE, **ONCE)),
    ("spec.resources.requests.storage", claim(**ONCE), claim(**SIZE, **ONCE)),
]
