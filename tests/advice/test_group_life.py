"""Half-placed, stranded and patient groups in `explain`, `topology check` and `whatif`."""

import json

import pytest

from tests.support.live import ours
from tests.support.objects import RACK, node, owned, pod, workload

TIGHT = {"group-size": "3", "max-distance": "0"}


def racks(**sizes):
    return [node(f"{rack}{number}", rack=rack, cpu="1") for rack, size in sizes.items() for number in range(size)]


def member(name, on=None, near=TIGHT):
    return owned(ours(name, cpu="1", near=near, on=on), "Job", "train")


def job(**near):
    return workload("Job", "train", ours("train", cpu="1", near={"group-size": "3"} | near), parallelism=3)


PLACED = [member("t0", "a0"), member("t1", "a1")]


@pytest.fixture
def ask(kubenear):
    def run(command, *objects):
        result = kubenear(*command.split(), "-o", "json", objects=objects)
        text = " ".join(kubenear(*command.split(), objects=objects).stdout.split())
        return json.loads(result.stdout) | {"status": result.exit_code, "text": text}

    return run


def test_explain_offers_the_restart_first_and_only_if_all_would_fit(ask):
    answer = ask("explain t2", *racks(a=2, b=3), *PLACED, member("t2"))
    assert answer["alternatives"][0]["summary"] == "restart the group in b"
    assert "Group default/train has 2 of 3 members placed, holding 2 cpu on a0, a1." in answer["notes"]
    answer = ask("explain t2", *racks(a=2, b=2), *PLACED, member("t2"))
    assert "restart the group in" not in answer["text"]
    assert "restarting the group" in answer["will_not_help"]


def test_explain_says_that_run_would_wait_for_a_patient_group(ask):
    near = {"group-size": "2", "affinity": RACK, "patience": "10m"}
    busy, members = [pod("x", cpu="1", on="a0"), pod("y", cpu="1", on="b0")], [member(n, near=near) for n in "pq"]
    answer = ask("explain p", *racks(a=2, b=2), *busy, *members)
    assert "room at diameter 0, until its patience of 10m ends" in answer["text"]
    assert "patience" not in ask("explain p", *racks(a=2, b=2), busy[0], *members)["text"]


@pytest.mark.parametrize(
    ("objects", "rule", "said"),
    [
        ([*racks(a=2, b=3), member("t2")], "stranded-group", "restart the group, since all of it fits in b"),
        ([*racks(a=2, b=2), member("t2")], "stranded-group", "there is no place for t2"),
        ([*racks(a=3), member("t2")], "half-placed-group", "the others fit, and have yet to be scheduled"),
        (racks(a=3), "half-placed-group", "1 more pod is needed, and none is pending"),
    ],
)
def test_check_finds_groups_that_run_with_too_few_members(ask, objects, rule, said):
    answer = ask("topology check", *PLACED, *objects)
    (finding,) = answer["findings"]
    assert (answer["status"], finding["rule"]) == (1, rule)
    assert finding["message"].endswith(said)


def test_check_passes_whole_waiting_and_finishing_groups(ask):
    done = member("t2", "a2") | {"status": {"phase": "Succeeded"}}
    for members in ([*PLACED, member("t2", "a2")], [member("t0"), member("t1")], [*PLACED, done]):
        assert ask("topology check", *racks(a=3), *members)["findings"] == []


def test_a_drain_that_widens_a_group_is_a_finding_and_one_that_only_interrupts_it_says_so(ask):
    answer = ask("whatif drain a0", *racks(a=3, b=1), job(affinity=RACK))
    (group,) = answer["scenarios"][0]["groups"]
    assert (answer["status"], group["diameter_before"], group["diameter_after"]) == (1, 0, 1)
    assert "interrupts 1 group, and its diameter grows" in answer["text"]
    answer = ask("whatif drain a0", *racks(a=4), job(affinity=RACK))
    assert (answer["status"], "Draining a0 interrupts 1 group." in answer["text"]) == (0, True)


@pytest.mark.parametrize("command", ["whatif drain a0", "whatif outage kubernetes.io/hostname=a0"])
def test_a_group_that_is_left_short_is_told_where_it_would_fit(ask, command):
    answer = ask(command, *racks(a=3, b=3), *PLACED, member("t2", "a2"))
    (group,) = answer["scenarios"][0]["groups"]
    assert (answer["status"], group["placed_after"], group["restart_in"]) == (1, 2, "b")
    assert "is left with 2 of the 3 that it needs; restarted, all of it would fit in b" in answer["text"]


def test_explain_does_not_hide_that_run_may_hold_the_room_of_a_pod_that_fits(ask):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Kept off."}
    small = ours("small", cpu="1") | {"status": {"conditions": [condition]}}
    waiting = [member(f"t{number}") for number in range(3)]
    assert "It last said: Kept off." in ask("explain small", *racks(a=2), small, *waiting)["text"]
    assert "--reserve-after" not in ask("explain small", *racks(a=2), small)["text"]
