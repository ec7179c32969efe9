"""Which kind an object is read as, and which controller an owner reference means."""

import pytest

from kubenear.manifests.controllers.registry import CONTROLLERS, controller_of, owner_identity
from kubenear.manifests.kinds import KINDS, find_kind
from kubenear.model.groups import VOLCANO_JOB
from kubenear.model.identity import CSI_NODE, DEPLOYMENT, JOB, GroupKind, Identity
from kubenear.model.pod import Owner
from tests.support.objects import node, workload
from tests.support.offline import read


@pytest.mark.parametrize(
    ("name", "api_version", "expected"),
    [
        ("Deployment", "apps/v1", DEPLOYMENT),
        ("Deployment", "", DEPLOYMENT),
        ("Deployment", "v1", DEPLOYMENT),
        ("Deployment", "extensions/v1beta1", DEPLOYMENT),
        ("CSINode", "storage.k8s.io/v1beta1", CSI_NODE),
        ("CSINode", "storage/v1", CSI_NODE),
        ("Job", "batch.volcano.sh/v1alpha1", VOLCANO_JOB),
        ("Job", "batch.example.com/v1", None),
        ("Service", "serving.knative.dev/v1", None),
    ],
)
def test_only_a_custom_group_makes_a_namesake_another_kind(name, api_version, expected):
    assert find_kind(name, api_version) is KINDS.get(expected)


@pytest.mark.parametrize(
    "controller", [each for each in CONTROLLERS if not each.has_roles], ids=lambda each: each.plural
)
def test_the_pods_of_each_workload_kind_lead_back_to_its_controller(controller):
    inventory, findings = read([node("n"), workload(controller.kind.kind, "web")])
    (pod,) = inventory.pods
    assert not findings and controller_of(pod.owner) is (controller.owns or controller)


def test_an_owner_of_an_unlisted_custom_kind_keeps_its_group():
    owner = Owner("CloneSet", "web", group="apps.kruise.io")
    assert controller_of(owner) is None
    assert owner_identity(owner, "shop") == Identity(GroupKind("apps.kruise.io", "CloneSet"), "shop", "web")


def test_an_unlisted_namesake_of_a_built_in_owner_acts_as_that_one():
    assert controller_of(Owner("Job", "train", group="batch.example.com")).kind == JOB
