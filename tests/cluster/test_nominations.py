"""When a nominee that fits nowhere loses its nomination: in a plan, and under the real kube-scheduler."""

import pytest

from tests.support.live import waiting
from tests.support.objects import make, mounting, node, pod
from tests.support.offline import plan

NO_PREEMPTION = {"plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}
CLASSES = make("PriorityClass", "high", value=9), make("PriorityClass", "polite", value=9, preemptionPolicy="Never")
NOWHERE = {"nodeSelector": {"no": "where"}}


@pytest.mark.parametrize(
    ("spec", "profile", "kept"),
    [
        ({"priorityClassName": "high", **NOWHERE}, {}, False),
        ({"priorityClassName": "polite", **NOWHERE}, {}, True),
        ({"priorityClassName": "high", **NOWHERE}, NO_PREEMPTION, True),
        ({"priorityClassName": "high", "volumes": mounting("absent")}, {}, True),
    ],
    ids=["no candidate", "policy Never", "preemption off", "rejected in preFilter"],
)
def test_a_nomination_is_kept_or_lost_as_under_kube_scheduler(plane, spec, profile, kept):
    nominee = pod("nominee", cpu="3", **spec) | {"status": {"nominatedNodeName": "n"}}
    objects = [*CLASSES, node("n"), nominee]
    assert plan([*objects, pod("small", cpu="2")], profile=profile)["small"].node == (None if kept else "n")

    plane.create(*objects)
    scheduler = plane.start_scheduler(profile)
    try:
        # The condition and the nomination are written in one patch.
        waiting(plane, nominee)
        assert ("nominatedNodeName" in plane.get(nominee)["status"]) == kept
    finally:
        plane.stop(scheduler)
