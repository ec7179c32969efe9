"""kubectl and kubenear make the same of each kubeconfig: the same user, the same route, and the same files saved."""

import asyncio
import json
import sys
import tempfile

import pytest

from kubenear.kube.client import connect
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError
from tests.support.kubeconfig_cases import CASES
from tests.support.kubeconfig_lab import PROXY_VARIABLES, REVIEWS, Lab


def user_in(review):
    """Each client gets tokens and certificates of its own, so their ids are left out."""
    user = review["status"]["userInfo"]
    user.get("extra", {}).pop("authentication.kubernetes.io/credential-id", None)
    return user


def ask_kubectl(lab):
    """The user that the server sees, or None; and what was said on standard error."""
    done = lab.kubectl("create", "--raw", REVIEWS, "-f", "-", input="{}")
    return user_in(json.loads(done.stdout)) if done.returncode == 0 else None, done.stderr


def ask_kubenear(lab, monkeypatch, capfd):
    async def review():
        async with connect(ClusterAccess(as_user=lab.as_user, as_groups=lab.as_groups)) as client:
            return user_in(await client.call("POST", REVIEWS, body={}))

    for name in PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in lab.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", str(lab.temporary))
    monkeypatch.chdir(lab.temporary)
    user = None
    try:
        user = asyncio.run(review())
    except ClusterError as error:
        print(error, file=sys.stderr)
    return user, capfd.readouterr().err


@pytest.mark.parametrize("name", CASES)
def test_kubectl_and_kubenear_agree(plane, name, tmp_path, monkeypatch, capfd, caplog):
    with Lab(plane, tmp_path / "kubectl") as lab:
        CASES[name](lab)
        their_user, they_said = ask_kubectl(lab)
        their_traces = lab.traces()
    with Lab(plane, tmp_path / "kubenear") as lab:
        expected = CASES[name](lab)
        user, said = ask_kubenear(lab, monkeypatch, capfd)
        traces = lab.traces()

    assert (user, traces) == (their_user, their_traces), (said, they_said)
    assert (user and user["username"]) == expected.user, said
    assert {key: traces.get(key) for key in expected.traces} == expected.traces
    assert expected.says in said
    assert expected.says in they_said
    for secret in ("s3cret", plane.token):
        assert secret not in said + caplog.text


@pytest.mark.parametrize("fields", [{"interactiveMode": None}, {"apiVersion": "client.authentication.k8s.io/v1alpha1"}])
def test_older_plugins_that_kubectl_refuses_are_still_run(plane, fields, tmp_path, monkeypatch, capfd):
    with Lab(plane, tmp_path) as lab:
        lab.write(lab.plugin(**fields))
        assert ask_kubectl(lab)[0] is None
        assert ask_kubenear(lab, monkeypatch, capfd)[0]["username"] == "admin"


def test_the_command_has_only_the_rights_of_the_user_that_it_impersonates(plane, kubenear):
    def plan(*flags):
        return kubenear("plan", "--kubeconfig", plane.kubeconfig, "--as=ann", *flags)

    refused = plan("--as-group=visitors")
    assert refused.exit_code == 2
    assert 'User "ann" cannot list' in refused.stderr
    assert plan("--as-group=visitors", "--as-group=system:masters").exit_code == 0
