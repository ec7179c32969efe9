"""The NetBox importer, on replies recorded from a real NetBox. `make netbox` runs one, and records them again."""

import json
import os
import time

import pytest
import yaml

from kubenear.importers import session
from tests.support import netbox_site
from tests.support.certificates import Authority
from tests.support.netbox import NetBox
from tests.support.netbox_site import replay
from tests.support.objects import RACK, SWITCH, ZONE
from tests.support.servers import serving

TOKEN = "nbt_key.secretsecret"


@pytest.fixture(autouse=True)
def _token(monkeypatch, _quick_and_direct):
    monkeypatch.setenv("NETBOX_TOKEN", TOKEN)


def recorded(request):
    return 200, replay(request)


def spoiling(kind, spoil):
    """`spoil` changes the second page of that list."""

    def answer(request):
        reply = replay(request)
        if kind in request.path and request.query.get("offset") == "5":
            spoil(reply)
        return 200, reply

    return answer


def assert_is_the_site(found):
    labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in yaml.safe_load_all(found.labels)}
    assert {name: tuple(map(each.get, (ZONE, RACK, SWITCH))) for name, each in labels.items()} == {
        "db-1.example.com": ("east", "R1", "tor-1a"),
        "web-1": ("east", "R1", "tor-1a"),
        "web-2": ("east", "Row-B-2", "tor-2"),
        "far-1": ("west", "R1", "tor-w"),
        "spare": ("west", "R1", None),
    }
    assert found.distance("east/R1", "Row-B-2") == 4, "through the patch panel"
    assert found.distance("east/R1", "west/R1") == 5, "not through the management switch"
    assert found.distance("tor-2", "tor-w") == 3, "not along the planned cable"
    assert (
        "skipped 1 host with no name" in found.told and "no cable to a switch, so no switch label: spare" in found.told
    )


@pytest.mark.skipif(not os.environ.get("KUBENEAR_REAL_NETBOX"), reason="`make netbox` runs it")
def test_a_real_netbox(imported, refused, monkeypatch):
    with NetBox() as netbox:
        assert "it answered 403" in refused("netbox", netbox.url)
        monkeypatch.setenv("NETBOX_TOKEN", netbox.token)
        assert "it shows no device" in refused("netbox", netbox.url)
        netbox_site.populate(netbox.url, netbox.token)
        assert_is_the_site(direct := imported("netbox", netbox.url))
        assert "far-1" not in imported("netbox", netbox.url, "--site=east").labels
        with serving(netbox_site.recorder(netbox.url, pages := [])) as proxy:
            assert imported("netbox", proxy.url).text == direct.text
    netbox_site.RECORDING.write_text("".join(f"{json.dumps(page, separators=(',', ':'))}\n" for page in pages))


def test_the_recorded_site_is_read_page_by_page_over_tls(imported, refused, tmp_path):
    authority = Authority(tmp_path)
    with serving(recorded, authority.issue("server")) as server:
        assert "--ca-file" in refused("netbox", server.url)
        assert not server.requests
        assert_is_the_site(imported("netbox", f"{server.url}/api/", "--ca-file", authority.certificate))
    assert len(server.requests) > 6
    assert {each.headers["Authorization"] for each in server.requests} == {f"Bearer {TOKEN}"}


def test_an_old_token_from_a_file_is_sent_as_one(imported, tmp_path):
    (tmp_path / "token").write_text("0123abcd\n")
    with serving(recorded) as server:
        imported("netbox", server.url, "--token-file", tmp_path / "token")
    assert server.requests[0].headers["Authorization"] == "Token 0123abcd"


def test_the_roles_that_forward_can_be_named(imported, refused):
    with serving(recorded) as server:
        assert imported("netbox", server.url, "--switch-role=tor-switch").distance("tor-2", "tor-w") is None
        assert "did you mean spine?" in refused("netbox", server.url, "--switch-role=spines")


def test_passing_faults_are_ridden_out(imported, monkeypatch):
    monkeypatch.setattr(session, "TIMEOUT_SECONDS", 0.5)
    faults = [lambda: (503, b""), lambda: (429, b"", {"Retry-After": "0"}), lambda: time.sleep(1) or (200, b"")]
    with serving(lambda request: faults.pop()() if faults else recorded(request)) as server:
        assert_is_the_site(imported("netbox", server.url))


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (
            lambda request: (403, {"detail": f"{request.headers['Authorization']} has expired"}),
            "403 for devices: Bearer [hidden] has expired",
        ),
        (lambda _: (502, b"<html>"), "it answered 502"),
        (lambda _: (200, b"<html>Log in</html>"), "its reply is not NetBox's list"),
        (lambda _: (200, b'{"count": 1', {"Content-Length": 99}), "cannot be reached"),
        (lambda _: (200, {"count": None, "next": None, "results": []}), "its reply is not NetBox's list"),
        (lambda _: (200, {"count": 0, "next": None, "results": []}), "it shows no device"),
        (spoiling("devices", lambda page: page.update(next=None)), "it counts 15 devices, but gave 10"),
        (spoiling("interfaces", lambda page: page["results"].pop()), "interfaces, but gave"),
        (spoiling("devices", lambda page: page["results"][0].update(id=1)), "changed while they were read"),
        (spoiling("devices", lambda page: page["results"][0].update(id=999)), "the answer is not whole"),
    ],
)
def test_less_than_the_whole_is_an_error(refused, answer, told):
    with serving(answer) as server:
        said = refused("netbox", server.url)
    assert told in said and "secret" not in said


def test_the_token_follows_no_redirect_or_link_to_another_server(refused):
    with serving(recorded) as other:
        redirecting = lambda request: (302, b"", {"Location": other.url + request.path})  # noqa: E731
        for answer in (
            redirecting,
            spoiling("devices", lambda page: page.update(next=f"{other.url}/api/dcim/devices/")),
        ):
            with serving(answer) as server:
                assert f"it points to {other.url}" in refused("netbox", server.url)
    assert not other.requests


def test_credentials_come_from_nowhere_else_and_are_not_echoed(refused, monkeypatch):
    with serving(recorded) as server:
        assert "hunter2" not in refused("netbox", server.url.replace("//", "//admin:hunter2@"))
        monkeypatch.setenv("NETBOX_TOKEN", "hunter2\nmore")
        assert "hunter2" not in refused("netbox", server.url)
        monkeypatch.delenv("NETBOX_TOKEN")
        assert "set NETBOX_TOKEN" in refused("netbox", server.url)
    assert not server.requests
