"""Leader election and the order of writes, with a clock that the test moves."""

from kubenear.control.lease import Candidate, Timing
from kubenear.control.write_queue import WriteQueue


def held(renewed):
    return {"holderIdentity": "other", "leaseDurationSeconds": 15, "renewTime": renewed, "leaseTransitions": 4}


def test_a_lease_runs_from_when_we_saw_it_change_whatever_time_it_states():
    us = Candidate("us", Timing())
    assert [us.bid(held("1999"), now, "now") for now in (100, 114.9)] == [None, None]
    assert [us.bid(held("2999"), now, "now") for now in (115, 129.9)] == [None, None]
    bid = us.bid(held("2999"), 130, "now")
    assert (bid["holderIdentity"], bid["leaseTransitions"], bid["acquireTime"]) == ("us", 5, "now")
    assert us.bid(bid, 132, "later") == bid | {"renewTime": "later"}


def test_a_deleted_lease_is_still_its_holders():
    us = Candidate("us", Timing())
    us.bid(held("1999"), 0, "now")
    assert us.bid(None, 14, "now") is None
    assert us.bid(None, 15, "now")["holderIdentity"] == "us"


def test_leading_counts_from_the_request_and_any_gap_starts_a_new_term():
    us = Candidate("us", Timing())
    us.won(asked_at=0, now=4)
    us.won(asked_at=6, now=9)
    assert (us.term, us.leads_until) == (1, 16)
    us.won(asked_at=15, now=17)
    assert us.term == 2
    us.bid(held("1999"), 18, "now")
    assert us.leads_until < 18


def test_bindings_go_first_until_events_are_overdue_and_a_newer_condition_replaces_an_unsent_one():
    write_queue = WriteQueue()
    write_queue.urgent.extend(["binding"] * 100)
    write_queue.reports.put("p", "old condition", 0)
    write_queue.reports.put("p", "new condition", 1)
    for number in range(10):
        write_queue.events.put(number, "event", 0)
    assert {write_queue.pop(1.9) for _ in range(20)} == {"binding"}
    assert [each for each in (write_queue.pop(2) for _ in range(20)) if each != "binding"] == ["new condition"]
    assert [write_queue.pop(10) for _ in range(11)].count("event") == 10
