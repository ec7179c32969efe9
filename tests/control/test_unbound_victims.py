"""A victim that has a node only by assumption, since it still waits for its volume."""

import pytest

from kubenear.control.actions import Bind, Evict, Reject
from kubenear.model.release import RELEASES
from tests.control.test_scheduler import Harness
from tests.support.live import ours
from tests.support.objects import make, mounting, node


def preempted_while_waiting(release):
    live = Harness()
    live.core.cache.set_release(RELEASES[release])
    late = make("StorageClass", "late", provisioner="disk.example.com", volumeBindingMode="WaitForFirstConsumer")
    asked = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late", "resources": {"requests": {"storage": "1"}}}
    live.see(node("n", cpu="1"), late, make("PersistentVolumeClaim", "data", spec=asked))
    live.see(ours("low", cpu="1", volumes=mounting("data")))
    (binding,) = live.actions()
    live.see(ours("high", cpu="1", priority=5))
    return live, binding, live.actions()


@pytest.mark.parametrize(("release", "victims"), [("1.35", ["low"]), ("1.36", [])])
def test_it_is_deleted_only_by_the_releases_that_do_so(release, victims):
    _, _, actions = preempted_while_waiting(release)
    assert [each.victim.name for each in actions if isinstance(each, Evict)] == victims


def test_it_goes_back_to_the_queue_and_the_preemptor_takes_its_room():
    live, binding, actions = preempted_while_waiting("1.36")
    assert [each.pod.name for each in actions if isinstance(each, Bind)] == ["high"]
    assert "it was preempted before it was bound" in [each.message for each in actions if isinstance(each, Reject)]
    assert live.core.pre_bind_status(binding).failure
    assert live.outcomes(5) == [("low", "Unschedulable")]
