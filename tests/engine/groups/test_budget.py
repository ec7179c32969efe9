"""What a group is told when the steps for its whole decision run out."""

import pytest

from kubenear.engine.groups import decision
from kubenear.engine.groups.decision import decide_group
from kubenear.engine.groups.membership import groups_among
from kubenear.engine.groups.solver.step_limit import TooMuchWorkError, WorkLimit
from tests.engine.groups.test_groups import filled, members, message, racks, victims
from tests.support.exact_groups import judge
from tests.support.offline import engine_for
from tests.support.random_groups import instance


@pytest.mark.parametrize("steps", [0, 100, 300, 1000, 3000])
@pytest.mark.parametrize("family", ["matrices", "mixed"])
def test_no_budget_makes_a_group_break_a_rule_or_claim_a_false_proof(monkeypatch, family, steps):
    monkeypatch.setattr(decision, "_STEPS", steps)
    for seed in range(8):
        verdict = judge(family, seed)
        assert set(verdict.faults) <= (set() if verdict.proven else {"refused, though it fits"})


def test_a_message_claims_no_more_than_its_steps_have_shown(monkeypatch):
    objects, found = [*racks(a=3, b=2), *members(6, near={"max-distance": "0"})], set()
    for steps in range(0, 600, 10):
        monkeypatch.setattr(decision, "_STEPS", steps)
        found.add(message(objects).removeprefix("needs 6 within distance 0"))
    gave_up = ", and may fit, but the search gave up before it found a way or proved that there is none."
    assert gave_up in found
    assert any("the whole cluster has room for 5" in each for each in found)
    for each in found - {gave_up}:
        assert "holds 3" in each or "holds at least" in each
        assert "no distance" not in each or "room for 5" in each


def test_preemption_has_steps_of_its_own_and_says_when_they_run_out(monkeypatch):
    objects = [*filled(racks(a=2)), *members(2, priority=9)]
    monkeypatch.setattr(decision, "_STEPS_WITHOUT_EVICTIONS", 0)
    assert victims(objects) == ["on-a-0", "on-a-1"]
    monkeypatch.setattr(decision, "_STEPS", 0)
    assert message(objects).endswith("preemption: the search gave up.")


def test_a_work_limit_abandons_a_decision_or_leaves_it_as_it_is():
    engine, pods = engine_for([*filled(racks(a=2, b=2)), *members(3, priority=9)])
    group = groups_among(engine.cluster, [each for each in pods.values() if each.pending])["default/g0"]
    whole, before = WorkLimit(10**6), dict(engine.cluster.pods.by_key)
    expected, needed = decide_group(engine, group, limit=whole), 10**6 - whole.left
    for steps in range(0, needed, needed // 20):
        with pytest.raises(TooMuchWorkError):
            decide_group(engine, group, limit=WorkLimit(steps))
        assert engine.cluster.pods.by_key == before
    assert decide_group(engine, group, limit=WorkLimit(needed)) == expected


def test_packings_that_are_kept_save_work_and_change_no_decision_at_any_budget(monkeypatch):
    memo, saved = {}, 0
    unlike = [*racks(a=2, b=2), *members(3)[:1], *members(3, cpu="600m")[1:]]
    for steps in (10**6, 3000, 1000, 300):
        monkeypatch.setattr(decision, "_STEPS", steps)
        for objects in (unlike, *(instance("mixed", seed).objects() for seed in range(20))):
            engine, pods = engine_for(objects)
            group, *_ = groups_among(engine.cluster, [each for each in pods.values() if each.pending]).values()
            plain, keeping = WorkLimit(10**7), WorkLimit(10**7, memo)
            decided = [decide_group(engine, group, limit=limit) for limit in (plain, keeping)]
            first, second = ([(each.node, each.message, one.proof) for _, each in one.decisions] for one in decided)
            assert first == second
            saved += keeping.left - plain.left
    assert saved > 0
