"""The replay behind the figures for reservation."""

import pytest

from benchmarks.starvation import replay

HOSTS = {f"h{number}": ("block", "rack") for number in range(2)}
# A group of two arrives at 60 s. From then on, a small group takes each host as it comes free.
GROUPS = [(0, 1, 600, 900), (60, 2, 60, 60), *((300 * step, 1, 610, 3000) for step in range(1, 10))]


@pytest.mark.parametrize(("reserve_after", "minutes"), [(None, (3350 - 60) / 60), (120, 9)])
def test_a_reservation_ends_the_wait_of_a_group_that_small_ones_keep_passing(reserve_after, minutes):
    assert [waited for size, waited in replay(HOSTS, GROUPS, reserve_after) if size == 2] == [pytest.approx(minutes)]
