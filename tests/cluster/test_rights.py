"""`run` under an account that lacks rights, as after an upgrade that kept the old RBAC."""

import pytest

from kubenear.manifests.kinds import KINDS, Watched, watched_kinds
from tests.support.control_plane import until
from tests.support.live import Running, node_of, ours, waiting
from tests.support.objects import make, mounting, node, pod, zonal_volume

WATCHED = {kind.plural for kind in KINDS.values() if kind.watched is not Watched.NEVER}


class Account:
    """A service account that may bind and evict pods, and read what it is granted."""

    def __init__(self, plane, name):
        self._plane, self._name = plane, name
        plane.kubectl("create", "serviceaccount", name)
        plane.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount=default:{name}")
        self.token = plane.token_of(name, "default")
        self.kubeconfig = plane.write_kubeconfig(name, self.token)

    def grant(self, readable, only_listable=()):
        rules = [
            {"apiGroups": ["*"], "resources": sorted(readable), "verbs": ["list", "watch"]},
            {"apiGroups": ["*"], "resources": ["pods", *only_listable], "verbs": ["list"]},
            {"apiGroups": [""], "resources": ["pods/binding", "pods/status"], "verbs": ["create", "patch"]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]},
        ]
        role = {"metadata": {"name": self._name}, "rules": rules}
        self._plane.call("PUT", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{self._name}", role)


@pytest.fixture
def account(plane, tmp_path):
    return Account(plane, tmp_path.name.replace("_", "-"))


@pytest.fixture
def run(account, tmp_path):
    started = []

    def start(kubeconfig=account.kubeconfig):
        started.append(Running(kubeconfig, tmp_path / "log", "run", "--leader-elect=false"))
        started[0].logs("ready: ")
        return started[0]

    yield start
    assert started[0].stop() == 0 and "Traceback" not in started[0].log, started[0].log


def test_with_only_nodes_and_pods_readable_it_names_the_rest_and_binds_a_plain_pod(plane, account, run):
    account.grant({"nodes", "pods"})
    plane.create(node("n"), ours("p"))
    scheduler = run()
    assert node_of(plane, pod("p")) == "n"
    assert scheduler.ask("/readyz")[0] == 200
    for kind in watched_kinds(Watched.ALWAYS):
        is_served = kind.plural != "devicetaintrules"
        assert scheduler.log.count(f"may not list and watch {kind.plural},") == (kind.optional and is_served)
    assert "poddisruptionbudgets, so preemption is off" in scheduler.log


def test_forbidden_volumes_leave_preemption_on(plane, account, run):
    account.grant(WATCHED - {"persistentvolumes"})
    plane.create(make("PriorityClass", "urgent", value=9), node("n", cpu="1"), pod("low", cpu="1", on="n"))
    plane.create(ours("urgent", cpu="1", priorityClassName="urgent"))
    scheduler = run()
    scheduler.logs("evicted default/low")
    assert "preemption is off" not in scheduler.log


def test_forbidden_budgets_turn_preemption_off(plane, account, run):
    account.grant(WATCHED - {"poddisruptionbudgets"})
    plane.create(make("PriorityClass", "urgent", value=9), node("n", cpu="1"), pod("low", cpu="1", on="n"))
    plane.create(ours("urgent", cpu="1", priorityClassName="urgent"))
    run()
    waiting(plane, pod("urgent"), "Insufficient cpu")
    assert "nominatedNodeName" not in plane.get(pod("urgent"))["status"]


@pytest.mark.parametrize("only_listable", [(), ("persistentvolumes",)], ids=["no right", "no right to watch"])
def test_a_pod_that_needs_a_forbidden_kind_is_bound_once_the_right_is_granted(plane, account, run, only_listable):
    account.grant(WATCHED - {"persistentvolumes"}, only_listable)
    plane.create(node("n", zone="a"), *zonal_volume("data", "a"))
    scheduler = run()
    scheduler.logs("may not list and watch persistentvolumes")
    plane.create(ours("plain"), ours("stateful", volumes=mounting("data")))
    assert node_of(plane, pod("plain")) == "n"
    waiting(plane, pod("stateful"), "kubenear may not list PersistentVolume objects")
    account.grant(WATCHED)
    assert node_of(plane, pod("stateful")) == "n"
    assert "may now list and watch persistentvolumes" in scheduler.log


def test_a_right_that_is_taken_away_does_not_stop_the_binding(plane, proxy, account, run):
    account.grant(WATCHED)
    plane.create(node("n"))
    scheduler = run(plane.write_kubeconfig("proxied", account.token, proxy.url))
    account.grant(WATCHED - {"csinodes"})
    # The API server checks the right only when a watch starts.
    until(lambda: proxy.cut_watches() or "watching csinodes" in scheduler.log, "the cut")
    scheduler.logs("may not list and watch csinodes")
    plane.create(ours("p"))
    assert node_of(plane, pod("p")) == "n"


@pytest.mark.parametrize("status", [403, 404])
def test_a_kind_that_the_server_lacks_has_no_objects_whatever_the_rights(plane, proxy, run, status):
    faults = {"/apis/storage.k8s.io/v1": 404, "/apis/storage.k8s.io/v1/csinodes": status}
    proxy.fault = lambda method, path: faults.get(path)
    plane.create(node("n"), ours("p"))
    scheduler = run(plane.write_kubeconfig("lacking", plane.token, proxy.url))
    assert node_of(plane, pod("p")) == "n"
    assert proxy.faults and "may not list" not in scheduler.log
