"""A few of the random scenarios of tests/support/change_check.py, on the real controllers and kube-scheduler."""

from tests.support.change_check import check_seeds


def test_changes_first_fixes_and_drains_go_as_forecast(_shared_plane, tmp_path):
    """It has a control plane of its own, since its namespaces are never emptied."""
    tally, disagreements = check_seeds(range(12), tmp_path, _shared_plane.release)
    assert disagreements == []
    for what in (
        "unchanged manifests beside Pending pods",
        "changes that make something worse",
        "fix: kept its promise",
        "drains that are blocked",
    ):
        assert tally[what], what
