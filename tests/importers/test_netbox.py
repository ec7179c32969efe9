"""The NetBox importer, on replies recorded from a real NetBox. `make netbox` runs one, and records them again."""

import json
import os
import time

import pytest
import yaml

from kubenear.importers import session
from kubenear.importers.netbox_roles import RoleKind, kind_of_role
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
        "web-3": ("east", "R3", "compute-leaf"),
        "vm-pinned": ("east", "Row-B-2", "tor-2"),
        "vm-rack": ("east", "R1", "tor-1a"),
        "vm-site": ("east", None, None),
    }
    assert "so no rack label: vm-empty, vm-site" in found.told and "or of a device: far-1" in found.told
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
        east, west = (imported("netbox", netbox.url, f"--site={site}").labels for site in ("east", "west"))
        assert "tor-w" not in east and "vm-pinned" in east and "vm-" not in west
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
        (spoiling("devices", lambda page: page["results"].clear()), "it counts 17 devices, but gave 5"),
        (spoiling("interfaces", lambda page: page.update(count=99)), "changed while they were read"),
        (lambda request: (500, b"") if "virtual" in request.path else recorded(request), "500 for virtual machines"),
        (spoiling("devices", lambda page: page["results"][0].update(id=1)), "changed while they were read"),
        (spoiling("devices", lambda page: page["results"][0].update(id=999)), "the answer is not whole"),
    ],
)
def test_less_than_the_whole_is_an_error(refused, answer, told):
    with serving(answer) as server:
        said = refused("netbox", server.url)
    assert told in said and "secret" not in said


def test_the_token_follows_no_redirect_to_another_server(refused):
    with serving(recorded) as other, serving(lambda asked: (302, b"", {"Location": other.url + asked.path})) as server:
        assert f"it points to {other.url}" in refused("netbox", server.url)
    assert not other.requests


def test_next_links_are_not_followed_since_a_proxy_may_have_changed_them(imported):
    def behind_a_proxy(request):
        reply = replay(request)
        return 200, reply | {"next": reply["next"] and reply["next"].replace(request.base, other.url)}

    with serving(recorded) as other, serving(behind_a_proxy) as server:
        assert_is_the_site(imported("netbox", server.url))
    assert not other.requests


def test_a_token_that_may_not_view_virtual_machines_gets_the_devices_and_a_warning(imported):
    with serving(lambda request: (403, {}) if "virtual" in request.path else recorded(request)) as server:
        found = imported("netbox", server.url)
    assert "may not view virtual machines" in found.told and "web-1" in found.labels and "vm-" not in found.labels


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            RoleKind.SWITCH,
            "Compute Leaf,Leaf (GPU),Server Leaf,GPU Spines,Leaf Node,Switch - Server,Compute Access,ToR",
        ),
        (RoleKind.HOST, "Core Server,Access Node,Storage Server,GPU,K8s Worker,Hypervisors,Leaf Host"),
        (RoleKind.OTHER, "Console Server,PDU,Storage,Monitor"),
    ],
)
def test_a_role_is_judged_by_its_surest_word(kind, names):
    assert {name: kind_of_role(name.lower().replace(" ", "-"), name) for name in names.split(",")} == dict.fromkeys(
        names.split(","), kind
    )


def test_switches_of_an_unknown_role_are_pointed_out(imported):
    def renamed(request):
        text = json.dumps(replay(request))
        return 200, text.replace("compute-leaf", "fabric-edge").replace("compute leaf", "fabric edge").encode()

    with serving(renamed) as server:
        assert "devices of role fabric-edge are taken as hosts" in imported("netbox", server.url).told


def test_credentials_come_from_nowhere_else_and_are_not_echoed(refused, monkeypatch):
    with serving(recorded) as server:
        assert "hunter2" not in refused("netbox", server.url.replace("//", "//admin:hunter2@"))
        monkeypatch.setenv("NETBOX_TOKEN", "hunter2\nmore")
        assert "hunter2" not in refused("netbox", server.url)
        monkeypatch.delenv("NETBOX_TOKEN")
        assert "set NETBOX_TOKEN" in refused("netbox", server.url)
    assert not server.requests
