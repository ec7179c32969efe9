"""Victims counted by whole groups, under `kubenear run` with a real API server."""

from tests.cluster.test_groups import member, play_kubelet, racks
from tests.support.control_plane import until
from tests.support.live import event, node_of
from tests.support.objects import make


def test_a_preempting_group_breaks_the_fewest_groups_and_names_the_one_it_breaks(plane, start):
    hosts = {"w": "a-0 a-1 b-0", "x": "a-2 b-1 b-2", "y": "a-3 a-4 b-3", "z": "b-4 b-5 b-6"}
    plane.create(*racks(a=5, b=7), make("PriorityClass", "urgent", value=1000))
    residents = {}
    for group, names in hosts.items():
        for number, host in enumerate(names.split()):
            residents[f"{group}{number}"] = resident = member(f"{group}{number}", 3, group)
            resident["spec"]["nodeName"] = host
    plane.create(*residents.values())
    uid = plane.get(residents["z0"])["metadata"]["uid"]
    scheduler = start()
    urgent = [member(f"urgent{number}", 3, "urgent") for number in range(3)]
    for each in urgent:
        each["spec"]["priorityClassName"] = "urgent"
    plane.create(*urgent)

    def all_are_bound():
        living = play_kubelet(plane)
        return all(each["spec"].get("nodeName") for each in living) and {each["metadata"]["name"] for each in living}

    living = until(all_are_bound, "the urgent group to be bound")
    assert residents.keys() - living == {"z0", "z1", "z2"}
    assert [node_of(plane, each) for each in urgent] == hosts["z"].split()
    assert event(plane, {"metadata": {"uid": uid}}, "Preempted")["note"].endswith("which breaks group default/z")
    scheduler.logs("which breaks group default/z")
