"""`kubenear run` when the leader, the network or the API server fails."""

import signal

import pytest

from tests.support import faults
from tests.support.control_plane import until
from tests.support.live import QUICK_LEASE, bound, event, node_of, ours, waiting
from tests.support.objects import RACK, config_map, matrix, node, pod
from tests.support.proxy import LOSE_REPLY

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kubenear"
LEADS = 'leader_election_master_status{name="kubenear"}'


def test_only_the_leader_binds_and_it_hands_over_on_sigterm_with_the_last_good_matrix(plane, start):
    plane.create(node("n", rack="r2"), config_map(matrix(("r1", "r2", 3))))
    leader, standby = start(), start("--leader-elect-retry-period=200ms", until="standing by")
    plane.call("PUT", "/api/v1/namespaces/kube-system/configmaps/topology-matrix", config_map("{oops"))
    standby.logs("the last good one stays in force")
    plane.create(ours("first"))
    leader.logs("bound default/first")
    assert (standby.ask("/readyz")[0], standby.metric(LEADS), leader.metric(LEADS)) == (200, 0, 1)
    assert leader.stop() == 0
    plane.create(ours("second", near={"affinity": f"{RACK}=r1"}))
    assert bound(plane, pod("second"))["metadata"]["annotations"]["scheduler.topology/placed-distance"] == "3"
    assert "default/first" not in standby.log
    assert standby.stop() == 0
    spec = plane.call("GET", LEASE)["spec"]
    assert (spec["holderIdentity"], spec["leaseDurationSeconds"], spec["leaseTransitions"]) == ("", 1, 1)


def test_a_leader_frozen_past_its_lease_binds_nothing_on_waking_and_can_lead_again(plane, start):
    plane.create(node("n", cpu="1"))
    frozen, other = start(*QUICK_LEASE), start(*QUICK_LEASE, until="standing by")
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        plane.create(ours("a", cpu="1"), ours("b", cpu="1"))
        waiting(plane, pod("b"))
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    frozen.logs("lost the Lease")
    frozen.logs("standing by")
    assert "bound" not in frozen.log
    other.stop()
    plane.delete(pod("a"))
    assert node_of(plane, pod("b")) == "n"


def test_a_standby_writes_nothing_and_takes_over_without_listing_again(plane, proxy, start):
    plane.create(node("n", cpu="1"), ours("large", cpu="2"))
    requests = []
    proxy.fault = lambda method, path: requests.append((method, path))
    leader, standby = start(), start(through=proxy, until="standing by")
    waiting(plane, pod("large"))
    assert {method for method, _ in requests} == {"GET"}
    assert leader.stop() == 0
    plane.create(ours("small"))
    assert event(plane, pod("small"), "Scheduled")
    nodes = "/api/v1/nodes"
    until(lambda: requests.count(("GET", nodes)) == 1 + sum(path == nodes for path, _ in proxy.watched), "one list")
    assert "default/large" not in standby.log


def test_a_new_leader_decides_nothing_until_it_has_seen_the_last_ones_bindings(plane, proxy, start):
    plane.create(node("n", cpu="1"), ours("p", cpu="1", nodeSelector={"open": "yes"}))
    leader, bindings = start(), []
    proxy.fault = lambda _, path: bindings.append(path) if path.endswith("/binding") else None
    start(through=proxy, until="standing by")
    until(lambda: any(path == "/api/v1/pods" for path, _ in proxy.watched), "its watch")
    proxy.mute_watches("pods")
    plane.create(ours("unseen", cpu="1"))
    bound(plane, pod("unseen"))
    assert leader.stop() == 0
    plane.call("PATCH", "/api/v1/nodes/n", {"metadata": {"labels": {"open": "yes"}}})
    assert waiting(plane, pod("p"), "Insufficient cpu")
    assert not bindings


def test_a_quiet_watch_is_kept_and_one_that_misses_a_change_has_all_restarted(plane, proxy, start):
    plane.create(node("n"))
    scheduler = start(through=proxy)
    until(lambda: ("/api/v1/pods", 1) in proxy.watched, "a probe")
    long_watches = [path for path, seconds in proxy.watched if seconds >= 300]
    assert len(long_watches) == len(set(long_watches)) > 10
    proxy.mute_watches("pods")
    plane.create(ours("p"))
    assert node_of(plane, pod("p")) == "n"
    scheduler.logs("watching persistentvolumes again")


def test_while_its_watches_are_silent_it_binds_nothing_and_is_not_ready(plane, proxy, start):
    plane.create(node("n", cpu="1"), ours("p", cpu="1"))
    proxy.fault = lambda _, path: 403 if path.endswith("/binding") else None
    scheduler = start(through=proxy)
    waiting(plane, pod("p"), "binding to n failed")
    proxy.silent = True
    until(lambda: scheduler.ask("/readyz")[0] == 503, "it to notice")
    plane.create(pod("unseen", cpu="1", on="n"))
    proxy.fault = lambda *_: None
    assert (scheduler.ask("/healthz")[0], scheduler.metric("kubenear_cache_stale")) == (200, 1)
    proxy.silent = False
    assert waiting(plane, pod("p"), "Insufficient cpu")
    assert scheduler.ask("/readyz")[0] == 200


def test_after_a_real_410_it_lists_again_and_forgets_what_was_deleted_meanwhile(plane, proxy, start):
    plane.create(node("n", cpu="1"), pod("old", cpu="1", on="n"), ours("p", cpu="1"))
    scheduler = start("--leader-elect=false", through=proxy)
    waiting(plane, pod("p"))
    proxy.fault = lambda *_: 503
    until(lambda: proxy.cut_watches() or "watching pods: the API server answered 503" in scheduler.log, "the cut")
    plane.delete(pod("old"))
    plane.stop(plane.api_server)
    plane.start_api_server()
    proxy.fault = lambda *_: None
    assert node_of(plane, pod("p")) == "n"
    assert "listing pods again" in scheduler.log


@pytest.mark.parametrize(
    ("failures", "winner"),
    [([LOSE_REPLY], "a"), ([500, 429], "a"), ([403], "b"), ([500] * 5, "b")],
    ids=["a lost reply keeps the room", "so does a passing fault", "a refusal frees it", "so does giving up"],
)
def test_a_binding_that_fails(plane, proxy, start, failures, winner):
    left = list(failures)
    proxy.fault = lambda _, path: left.pop(0) if left and path.endswith("/a/binding") else None
    plane.create(node("n", cpu="1"), ours("a", cpu="1"), ours("b", cpu="1"))
    start(through=proxy)
    assert event(plane, pod(winner), "Scheduled")
    assert waiting(plane, pod("b" if winner == "a" else "a"), "Insufficient cpu")
    assert not left


def test_a_short_run_of_every_fault_leaves_nothing_wrong(plane, chart, tmp_path):
    outcome = faults.run(plane, chart, tmp_path, seed=1, count=300)
    assert outcome.findings == []
    assert outcome.bound > 200 and outcome.pending > 0 and outcome.injected > 20 and outcome.bound_with_claims > 10
