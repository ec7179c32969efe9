"""`near` on the real control plane: `run` with the real controllers, and the extender inside kube-scheduler."""

import pytest
import yaml

from tests.cluster.test_rights import Account
from tests.conftest import ROOT
from tests.support.control_plane import address, until
from tests.support.live import Running, bound, node_of, ours, waiting
from tests.support.objects import HOST, ZONE, make, node, pod, workload

NODES = [node(name, zone=name[0], cpu=cpu) for name, cpu in (("a1", "1"), ("b1", "1"), ("c1", "2"))]


@pytest.fixture
def service(plane):
    made = []

    def create(name, **spec):
        made.append(make("Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}], **spec}))
        plane.create(made[-1])
        return made[-1]

    yield create
    plane.kubectl("delete", "services", "--ignore-not-found", *(each["metadata"]["name"] for each in made))


def test_run_places_deployments_that_arrive_together_on_the_node_that_holds_both(plane, controllers, start, service):
    plane.create(*NODES)
    service("db")
    scheduler = start()
    rules = {"web": "svc/db=4", "db": "callers"}
    small = {"weight": 100, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}}
    wish = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [small]}}
    for name, near in rules.items():
        template = ours(name, cpu="1", near={"near": near, "near-level": HOST}, affinity=wish)
        plane.create(workload("Deployment", name, template))
    until(lambda: sum("nodeName" in each["spec"] for each in plane.pods().values()) == 2, "both bindings")
    for each in plane.pods().values():
        assert each["spec"]["nodeName"] == "c1"
        assert each["metadata"]["annotations"]["scheduler.topology/placed-distance"] == "0"
    until(lambda: scheduler.metric("kubenear_placed_distance_count") == 2, "the metric")
    assert scheduler.metric('kubenear_call_weight{distance="known"}') == 4


def test_run_follows_a_services_routing_and_counts_the_pod_that_a_move_leaves_behind(plane, start, service):
    plane.create(*NODES, pod("db-0", {"app": "db"}, on="a1"), pod("db-1", {"app": "db"}, on="b1"))
    db, scheduler = service("db"), start()
    plane.create(ours("web", near={"near": "svc/db=3", "max-distance": "0"}, nodeSelector={ZONE: "b"}))
    waiting(plane, pod("web"), "exceeded the pod's max topology distance")
    plane.call("PATCH", address(db), {"spec": {"trafficDistribution": "PreferClose"}})
    assert node_of(plane, pod("web")) == "b1"
    assert (scheduler.metric("kubenear_call_cost"), scheduler.metric("kubenear_pods_breaking_rules")) == (0, 0)
    plane.delete(pod("db-1"))
    until(lambda: scheduler.metric("kubenear_pods_breaking_rules") == 1, "the broken rule")
    assert scheduler.metric("kubenear_call_cost") == 3


def test_the_extender_holds_only_pods_that_need_services_until_it_may_list_them(plane, service, tmp_path):
    account, old_rights = Account(plane, "old-extender"), {"nodes", "pods", "configmaps", "topologymatrices"}
    account.grant(old_rights)
    plane.create(*NODES, pod("db-0", {"app": "db"}, on="b1"))
    service("db")
    extender = Running(account.kubeconfig, tmp_path / "log", "extender")
    extender.logs("ready: ")
    config = yaml.safe_load((ROOT / "deploy/kube-scheduler-config.yaml").read_text())
    del config["clientConnection"]
    config["extenders"][0]["urlPrefix"] = extender.url
    kube_scheduler = plane.start_scheduler(**config)
    try:
        plane.create(pod("web", near={"near": "svc/db"}), pod("anchored", near={"affinity": f"{ZONE}=a"}))
        assert node_of(plane, pod("anchored")) == "a1"
        waiting(plane, pod("web"), "kubenear may not list Service objects")
        account.grant(old_rights | {"services"})
        assert bound(plane, pod("web"))["spec"]["nodeName"] == "b1"
    finally:
        plane.stop(kube_scheduler)
        assert extender.stop() == 0 and "Traceback" not in extender.log, extender.log
