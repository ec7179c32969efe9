"""`run --dry-run` beside the real kube-scheduler."""

from tests.support.shadowing import PACKING, shadow


def test_it_finds_no_difference_from_a_scheduler_with_the_same_profile(plane, tmp_path):
    counts, log = shadow(plane, tmp_path, 120, seed=1)
    assert (counts["ranked_lower"], counts["infeasible"]) == (0, 0), log
    assert counts["same"] + counts["tie"] > 60
    assert "judged 121 bindings by default-scheduler: " in log


def test_it_reports_the_differences_from_a_scheduler_that_packs(plane, tmp_path):
    counts, log = shadow(plane, tmp_path, 120, seed=2, profile=PACKING)
    assert counts["ranked_lower"] > 0 and counts["infeasible"] == 0, log
    assert log.count("which ranks lower: it scores") == counts["ranked_lower"]
    assert "the differences come from NodeResourcesFit" in log
