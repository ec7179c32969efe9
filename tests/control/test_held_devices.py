"""The room that is reserved for a starving group includes its devices."""

from tests.support.devices import allocated, claim, claiming, device_class, device_slice, gpus, wanting
from tests.support.fake_clock import FakeClockCluster
from tests.support.objects import node


def wanting_devices(name, count, **near):
    return claim(name, r=wanting(count)), claiming(name, name, schedulerName="kubenear", near=near)


def starving():
    """A group needs six of a node's eight devices, and three are in use."""
    busy = (
        allocated("x", "n", "gpu-0", "gpu-1", "gpu-2", users=["x"]),
        claiming("x", "x", on="n", near={"expected-runtime": "1000s"}),
    )
    del busy[0]["status"]["reservedFor"][0]["uid"]
    members = [
        each for rank in range(2) for each in wanting_devices(f"big-{rank}", 3, **{"group": "big", "group-size": "2"})
    ]
    objects = node("n"), device_class(), device_slice("n", gpus(8)), *busy, *members
    return FakeClockCluster(*objects, reserve_after_seconds=60).run_until(100)


def test_only_a_pod_that_ends_first_gets_a_device_that_is_held():
    live = starving().create(*wanting_devices("long", 1), *wanting_devices("short", 1, **{"expected-runtime": "10s"}))
    live.run_until(100)
    assert (live.nodes("long"), live.nodes("short")) == ([], ["n"])
    assert "Free room on 1 node is reserved for group default/big" in live.messages["long"]


def test_a_pod_that_was_kept_off_starts_when_the_group_has_gone():
    live = starving().create(*wanting_devices("long", 1)).run_until(100)
    assert live.nodes("long") == []
    assert live.finish("big-0").finish("big-1").run_until(120).nodes("long") == ["n"]
