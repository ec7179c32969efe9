"""The order of a group's members, and the ring that they form."""

from itertools import combinations, groupby, pairwise, permutations

import pytest

from kubenear.model.ranks import Ranks
from tests.support.objects import HOST, RACK, ZONE, config_map, matrix, node, owned, pod, workload
from tests.support.offline import inventory_of, nodes_of, plan, whole_plan
from tests.support.random_fabrics import entries, fabric
from tests.support.random_groups import Host, Instance, Member
from tests.support.scenarios import Dice
from tests.support.small_groups import filled, members, racks, racks_by_rank

COMPLETION = "batch.kubernetes.io/job-completion-index"
KUBEFLOW, LWS, JOBSET = "training.kubeflow.org/", "leaderworkerset.sigs.k8s.io/", "jobset.sigs.k8s.io/"


def ranks_of(pods, rank_by=(), size=None):
    found = Ranks(inventory_of(pods).pods, rank_by).numbers(size)
    return {key.partition("/")[2]: rank for key, rank in found.items()}


@pytest.mark.parametrize("seed", range(60))
def test_ranks_enter_each_zone_rack_and_host_once(seed):
    case = fabric(seed)
    result = whole_plan([*case.objects, *case.members])
    placed = {each.pod.partition("/")[2]: each.node for each in result.pods}
    walk = [case.labels[placed[name]] for name in case.in_rank_order]
    for key in (ZONE, RACK, HOST):
        used = len({labels[key] for labels in walk})
        assert entries(walk, key) == used
        assert result.groups[0].ring_crossings[key] == (used if used > 1 else 0)


@pytest.mark.parametrize("seed", range(12))
def test_of_up_to_eight_racks_the_ring_is_the_shortest(seed):
    dice, names = Dice(seed), "abcdefgh"[: 4 + seed % 5]
    far = {frozenset(pair): dice.randint(1, 50) for pair in combinations(names, 2)}
    document = config_map(matrix(*((*sorted(pair), distance, "ms") for pair, distance in far.items())))
    walk = racks_by_rank([document, *racks(**dict.fromkeys(names, 2)), *members(2 * len(names))])

    def length(ring):
        return sum(far[frozenset(hop)] for hop in pairwise((*ring, ring[0])))

    assert length([name for name, _ in groupby(walk)]) == min(length(("a", *rest)) for rest in permutations(names[1:]))


def test_many_racks_on_a_circle_are_visited_around_it():
    names = Dice(1).sample("abcdefghijklmnopqrst", 20)
    links = [(one, other, 1) for one, other in pairwise((*names, names[0]))]
    walk = racks_by_rank([config_map(matrix(*links)), *racks(**dict.fromkeys(names, 1)), *members(20)])
    assert {frozenset(hop) for hop in pairwise(walk + walk[0])} == {frozenset(link[:2]) for link in links}


def test_a_group_without_an_affinity_is_in_rank_order_too():
    nodes = [node(f"n{number}", rack="ab"[number % 2], cpu="1") for number in range(6)]
    assert whole_plan([*nodes, *members(6, near={"affinity": None})]).groups[0].ring_crossings[RACK] == 2


def test_a_leader_that_cannot_swap_begins_the_walk():
    group = members(6)
    group[0]["spec"]["nodeSelector"] = {HOST: "b-1"}
    assert racks_by_rank([*racks(a=2, b=2, c=2), *group]) == "bbccaa"


def test_members_with_claims_of_their_own_are_in_rank_order():
    hosts = [Host(f"n{n}", {HOST: f"n{n}", RACK: "ab"[n % 2]}, 1, 0, 1) for n in range(4)]
    case = Instance(hosts, [Member(f"m{n}", "worker", disk=True) for n in range(4)], None)
    assert whole_plan(case.objects()).groups[0].ring_crossings[RACK] == 2


def test_a_preempting_group_is_nominated_in_rank_order():
    nodes = [node(f"n{number}", rack="ab"[number % 2], cpu="1") for number in range(6)]
    result = whole_plan([*filled(nodes), *members(6, priority=5)])
    assert [each.preemption.node for each in result.pods] == ["n0", "n2", "n4", "n1", "n3", "n5"]
    assert all(each.preemption.victims == (f"default/on-{each.preemption.node}",) for each in result.pods)


@pytest.mark.parametrize("lost", [(1,), (6,), (0, 5), (3, 6), (4, 1), (3, 4), (7, 0, 2), (0, 1, 2, 3)])
def test_replacements_go_beside_their_neighbours_in_rank(lost):
    group = members(8)
    for rank, member in enumerate(group):
        if rank not in lost:
            member["spec"]["nodeName"] = f"{'ba'[rank // 4]}-{rank % 4}"
    placed = nodes_of(plan([*racks(a=4, b=4), *reversed(group)]))
    assert {name: found[0] for name, found in placed.items()} == {f"g{rank}": "ba"[rank // 4] for rank in lost}


def test_a_replacement_prefers_its_neighbours_rack_to_a_higher_score():
    group = members(4)
    for rank, host in ((0, "a-0"), (1, "a-1"), (2, "b-0")):
        group[rank]["spec"]["nodeName"] = host
    assert nodes_of(plan([*racks(a=2, b=2), node("a-9", rack="a", cpu="64"), *group])) == {"g3": "b-1"}


@pytest.mark.parametrize(
    "labels",
    [{"ray.io/node-type": "head"}, {f"{KUBEFLOW}job-role": "launcher"}, {f"{LWS}worker-index": "0"}],
)
@pytest.mark.parametrize("cpu", ["1", "900m"])
def test_when_only_some_fit_the_leader_goes_first_and_then_the_lowest_ranks(labels, cpu):
    (leader,) = members(3, 1, labels=labels, cpu=cpu)
    leader["metadata"]["name"] = "zz99"
    placed = nodes_of(plan([*racks(a=3), *reversed(members(3, 12)), leader]))
    assert {name for name, found in placed.items() if found} == {"zz99", "g0", "g1"}


def test_a_large_leader_goes_first_unless_the_group_would_then_be_too_small():
    def placed(size):
        (head,) = members(size, 1, cpu="3")
        head["metadata"]["name"] = "head"
        found = nodes_of(plan([node("n", rack="a"), *members(size, 4), head]))
        return sorted(name for name in found if found[name])

    assert placed(2) == ["g0", "head"]
    assert placed(3) == ["g0", "g1", "g2", "g3"]


def test_a_job_is_ranked_by_its_completion_index():
    template = pod("t", cpu="1", near={"group-size": "12", "affinity": RACK})
    job = workload("Job", "t", template, parallelism=12, completions=12, completionMode="Indexed")
    assert racks_by_rank([*racks(a=4, b=4, c=4), job]) == "aaaabbbbcccc"


@pytest.mark.parametrize(
    ("labels", "rank_by", "size", "expected"),
    [
        ([{COMPLETION: "10"}, {COMPLETION: "9"}], (), 2, [10, 9]),
        ([{"apps.kubernetes.io/pod-index": each} for each in "765"], (), 3, [2, 1, 0]),
        ([{"apps.kubernetes.io/pod-index": each} for each in "501"], (), 3, [5, 0, 1]),
        ([{f"{JOBSET}job-index": job, COMPLETION: index} for job, index in ("11", "01", "00")], (), 4, [3, 1, 0]),
        (
            [
                {f"{KUBEFLOW}replica-type": kind, f"{KUBEFLOW}replica-index": n}
                for kind, n in [("worker", "1"), ("master", "0")]
            ],
            (),
            3,
            [2, 0],
        ),
        (
            [{"stage": stage, "shard": shard} for stage, shard in ("10", "01", "11", "00")],
            ("stage", "shard"),
            4,
            [2, 1, 3, 0],
        ),
        ([{"at": each} for each in ("100", "20", "3")], ("at",), 2, [2, 1, 0]),
        ([{"at": each} for each in ("s10", "s9", "r")], ("at",), 3, [2, 1, 0]),
        ([{"at": each} for each in "101"], ("at",), 9, [1, 0, 2]),
    ],
)
def test_labels_give_ranks_and_a_missing_member_moves_none(labels, rank_by, size, expected):
    found = ranks_of([pod(f"p{'abcd'[index]}", each) for index, each in enumerate(labels)], rank_by, size)
    assert [found[name] for name in sorted(found)] == expected


@pytest.mark.parametrize(
    ("names", "size", "expected"),
    [
        (["a-10", "b-9", "c-8"], 3, [2, 1, 0]),
        (["w1", "w2", "w4"], 4, [0, 1, 3]),
        (["ps-0", "ps-1", "worker-0", "x-launcher"], 4, [1, 2, 3, 0]),
        (["c", "a", "b"], 3, [2, 0, 1]),
    ],
)
def test_without_labels_the_number_that_ends_the_name_counts_and_then_the_name(names, size, expected):
    found = ranks_of(list(map(pod, names)), size=size)
    assert [found[name] for name in names] == expected


def test_a_generated_suffix_is_no_number():
    pods = inventory_of([owned(pod(f"web-{suffix}"), "Job", "web") for suffix in ("x7k29", "b2zq4")]).pods
    assert not Ranks(pods, ()).are_numbered


def test_a_jobsets_replicated_jobs_follow_each_other_as_it_lists_them():
    def member(role, overall, job, index):
        labels = {"replicatedjob-name": role, "job-global-index": str(overall), "job-index": str(job)}
        return pod(f"{role}-{job}-{index}", {COMPLETION: str(index)} | {JOBSET + key: labels[key] for key in labels})

    pods = [member("zeta", 0, 0, 0), *(member("alpha", 1 + job, job, index) for job in (0, 1) for index in (0, 1))]
    assert ranks_of(pods, size=5) == {"zeta-0-0": 0, "alpha-0-0": 1, "alpha-0-1": 2, "alpha-1-0": 3, "alpha-1-1": 4}
