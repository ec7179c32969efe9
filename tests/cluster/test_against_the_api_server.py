"""What the reader's tests take Kubernetes to do, asked of Kubernetes."""

import json

import pytest

from tests.support.bad_specs import BAD_SPECS, SCALARS
from tests.support.control_plane import RefusedError, path_of, until
from tests.support.objects import container, make, pod
from tests.support.offline import inventory_of

DRY_RUN = path_of("Pod", "default") + "?dryRun=All&fieldValidation=Strict"


def test_the_server_rejects_every_bad_spec_and_takes_a_plain_one(plane):
    assert plane.call("POST", DRY_RUN, pod("p"))["metadata"]["name"] == "p"
    for spec, _, _ in BAD_SPECS:
        with pytest.raises(RefusedError):
            plane.call("POST", DRY_RUN, pod("p", **spec))


def test_kubectl_reads_unquoted_scalars_as_listed(plane):
    text = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nscalars:\n" + "".join(f"- {each}\n" for each in SCALARS)
    printed = plane.kubectl("create", "--dry-run=client", "--validate=false", "-f", "-", "-o", "json", stdin=text)
    assert json.loads(printed.stdout)["scalars"] == list(SCALARS.values())


def test_a_pod_from_a_file_is_admitted_as_the_server_admits_it(plane):
    limits = [{"type": "Container", "max": {"cpu": "2"}, "min": {"memory": "8Mi"}, "defaultRequest": {"cpu": "300m"}}]
    scheduling = {"nodeSelector": {"sandbox": "yes"}}
    policies = [
        make("LimitRange", "defaults", spec={"limits": limits}),
        make("PriorityClass", "usual", value=7, globalDefault=True, preemptionPolicy="Never"),
        make("RuntimeClass", "box", handler="x", overhead={"podFixed": {"cpu": "10m"}}, scheduling=scheduling),
    ]
    containers = [container("bare"), container("limited", limits={"cpu": "1", "memory": "1Gi"})]
    written = pod("p", containers=containers, initContainers=[container("init")], runtimeClassName="box")
    plane.create(*policies)

    def once_all_are_known():
        try:
            admitted = plane.call("POST", DRY_RUN, written)
        except RefusedError:
            return None
        return admitted["spec"]["priority"] and admitted["spec"]["containers"][0]["resources"] and admitted

    theirs = inventory_of([until(once_all_are_known, "admission")]).pods[0].spec
    ours = inventory_of([*policies, written]).pods[0].spec
    for field in ("resources", "node_selector", "tolerations", "priority", "preemption_policy"):
        assert getattr(ours, field) == getattr(theirs, field)
