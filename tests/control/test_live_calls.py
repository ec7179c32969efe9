"""`near` in the live scheduler's state machine, and in the extender's."""

from msgspec.structs import replace

from benchmarks import calls as benchmark
from kubenear.control.cache import pod_identity
from kubenear.control.extender import ExtenderCore
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import find_kind
from kubenear.model.identity import POD, Identity
from tests.engine.calls.test_batches import random_graph
from tests.support.fake_clock import FakeClockCluster
from tests.support.live import ours
from tests.support.objects import ZONE, make, node, owned, pod
from tests.support.plain_calls import RandomCalls
from tests.support.scenarios import Dice


def nodes():
    return [node(name, zone=name[0], cpu="2") for name in ("a1", "b1", "c1")]


def service(name, **spec):
    return make("Service", name, "default", spec={"selector": {"app": name}, **spec})


def mine(name, app=None, **options):
    return ours(name, {"app": app or name}, namespace="default", **options)


def test_an_app_whose_pods_arrive_one_after_another_is_placed_as_plan_places_it():
    graph = random_graph(Dice(2), 7)
    names = graph["services"]
    around = [*benchmark.nodes_for(3), *map(service, names)]
    pods = [mine(name, cpu="1", near=benchmark.near_of(graph, name)) for name in names]
    planned = benchmark.placed([*around, *pods])
    live = FakeClockCluster(*around)
    for each in pods:
        live.create(each).run_until(live.now + 0.3)
        assert live.nodes("s") == []
    live.run_until(live.now + 1)
    assert {f"default/{name}": live.pod(name).node for name in names} == planned


def test_a_pod_waits_a_second_for_a_target_that_another_scheduler_places_and_no_longer():
    live = FakeClockCluster(*nodes(), service("db"), mine("web", near={"near": "svc/db"})).run_until(0.5)
    live.create(mine("db", on="c1"), mine("lonely", near={"near": "svc/nothing"})).run_until(1.5)
    assert (live.nodes("web"), live.nodes("lonely")) == (["c1"], ["a1"])


def test_a_stream_of_arrivals_holds_nobody_for_more_than_five_seconds():
    live = FakeClockCluster(*nodes())
    for number in range(10):
        live.create(mine(f"p{number}", near={"near": "svc/nothing"})).run_until(live.now + 0.5)
    assert live.nodes("p0") and not live.nodes("p1")


def test_a_further_replica_and_one_whose_target_runs_do_not_wait():
    replicas = [
        owned(mine(f"r{n}", near={"near": "svc/nothing"}, on=on), "ReplicaSet", "r")
        for n, on in enumerate(("a1", None))
    ]
    live = FakeClockCluster(
        *nodes(), service("db"), mine("db", on="c1"), mine("web", near={"near": "svc/db"}), *replicas
    )
    live.run_until(0)
    assert (live.nodes("web"), len(live.nodes("r"))) == (["c1"], 2)


def test_a_member_of_a_batch_that_fits_nowhere_says_why_and_one_that_is_deleted_is_left_out():
    pods = [mine("web", near={"near": "svc/db,svc/log"}), mine("db", cpu="9", near={"near": "callers"})]
    live = FakeClockCluster(*nodes(), service("db"), service("log"), *pods, mine("log", near={"near": "callers"}))
    live.run_until(0.5).finish("log").run_until(3)
    assert live.nodes("web") and "Insufficient cpu" in live.messages["db"]


def waiting_far_from_its_database(**routing):
    web = mine("web", near={"near": "svc/db", "max-distance": "0"}, nodeSelector={ZONE: "a"})
    live = FakeClockCluster(*nodes(), service("db", **routing), mine("db-0", "db", on="b1"), web).run_until(1)
    assert "exceeded the pod's max topology distance" in live.messages["web"]
    return live


def test_a_targets_move_wakes_the_pod():
    live = waiting_far_from_its_database()
    live.create(mine("db-1", "db", on="a1")).run_until(20)
    assert live.nodes("web") == []
    assert live.finish("db-0").run_until(21).nodes("web") == ["a1"]


def test_a_targets_arrival_in_its_zone_wakes_the_pod_and_so_does_a_change_of_routing():
    live = waiting_far_from_its_database(trafficDistribution="PreferSameZone")
    assert live.create(mine("db-1", "db", on="a1")).run_until(2).nodes("web") == ["a1"]
    live = waiting_far_from_its_database().create(mine("db-1", "db", on="a1")).run_until(2)
    assert live.create(service("db", trafficDistribution="PreferSameZone")).run_until(3).nodes("web") == ["a1"]


def tell(core, *objects):
    """Returns the value of the last."""
    for each in objects:
        each["metadata"]["uid"] = each["metadata"]["name"]
        entry = ServedReader().read(find_kind(each["kind"]), each)[0]
        core.observe(entry.identity, entry.value)
    return entry.value


def test_the_extender_waits_for_a_target_in_flight_and_retries_a_pod_whose_target_moves():
    core, names = ExtenderCore(None), ["a1", "b1", "c1"]
    db = tell(core, *nodes(), service("db"), pod("db", {"app": "db"}, namespace="default", near={"near": "callers"}))
    web = tell(core, pod("web", namespace="default", near={"near": "svc/db", "max-distance": "0"}))
    assert core.filter(db, names, [], 0) == {} and core.awaited(web, 0).pod == db
    core.observe(pod_identity(db), replace(db, node="b1"))
    assert core.awaited(web, 0) is None and core.filter(web, names, [], 0).keys() == {"a1", "c1"}
    assert core.filter(web, ["a1"], [], 0).keys() == {"a1"}
    core.to_retry()
    tell(core, pod("unrelated", namespace="default", on="a1"))
    assert core.to_retry() == []
    core.observe(pod_identity(db), None)
    assert [each.name for each in core.to_retry()] == ["web"]


def test_the_extender_spares_the_victim_that_keeps_a_preemptor_within_its_limit():
    core = ExtenderCore(None)
    tell(core, *nodes(), service("db", trafficDistribution="PreferSameZone"), mine("filler", on="b1"))
    tell(core, mine("db-0", "db", on="a1"), mine("db-1", "db", on="b1"))
    web = tell(core, pod("web", namespace="default", near={"near": "svc/db", "max-distance": "0"}))
    assert core.preempt(web, {"a1": ["db-0"], "b1": ["filler"]}) == ["b1"]


def test_after_random_changes_no_pod_sleeps_that_its_limit_would_now_admit():
    woken = 0
    for seed in range(250):
        dice = Dice(seed)
        case = RandomCalls(dice)
        case.matrix, case.subject.app.limit = None, 0
        for app in case.apps:
            app.metric = None
        objects = case.objects()
        objects[-1]["spec"]["schedulerName"] = "kubenear"
        live = FakeClockCluster(*objects[:-1])
        live.create(objects[-1])
        for step in range(6):
            while (actions := live.core.decide(20 * step + 2)) is not None:
                assert not any(getattr(each, "error", None) for each in actions), seed
            is_bound = case.subject.key in live.core.cache.assumed
            assert is_bound == any(map(case.allows, case.labels)), seed
            if is_bound:
                woken += step > 0
                break
            if case.placed and dice.chance(0.5):
                gone = case.placed.pop(dice.randrange(len(case.placed)))
                live.core.observe(Identity(POD, gone.app.namespace, gone.name), None, 20 * step + 3)
            else:
                case.placed.append(case.replica(dice, f"later{step}"))
                live.create(case.placed[-1].manifest())
    assert woken >= 15
