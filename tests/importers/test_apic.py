"""The APIC importer, against a server written from the API's description. No real APIC was available."""

import json

import pytest

from kubenear.importers import apic_client
from tests.support.certificates import Authority
from tests.support.servers import serving

PASSWORD = "correct horse"
NODES = {1: "controller", 101: "leaf", 102: "leaf", 103: "leaf", 104: "leaf", 201: "spine", 301: "leaf", 401: "spine"}


def row(kind, **attributes):
    return {kind: {"attributes": {name: str(value) for name, value in attributes.items()}}}


def heard(node, port, name, about="Linux"):
    return row(
        "lldpAdjEp", dn=f"topology/pod-1/node-{node}/sys/lldp/inst/if-[{port}]/adj-1", sysName=name, sysDesc=about
    )


ROWS = {
    "fabricNode": [
        row(
            "fabricNode",
            dn=f"topology/pod-1/node-{n}",
            id=n,
            name=f"{role}{n}",
            role=role,
            fabricSt="inactive" if n == 104 else "active",
        )
        for n, role in NODES.items()
    ],
    "fabricLink": [
        *(
            row("fabricLink", n1=one, n2=other, linkState="ok")
            for one, other in ((101, 201), (201, 101), (102, 201), (103, 101), (301, 401))
        ),
        *(
            row("fabricLink", n1=one, n2=other, linkState="ok")
            for one, other in ((1, 103), (1, 301), (104, 103), (104, 301))
        ),
        row("fabricLink", n1=103, n2=201, linkState="down"),
    ],
    "lldpAdjEp": [
        *(
            heard(node, f"eth1/{host}", f"host-{host}")
            for node, host in ((101, 1), (102, 1), (102, 2), (103, 3), (301, 4))
        ),
        heard(103, "eth1/49", "spine201", "topology/pod-1/node-201"),
        *(heard(node, "mgmt0", "oob") for node in (103, 301)),
        *(heard(node, "eth1/9", "ipn", "Cisco Nexus Operating System") for node in (201, 401)),
        heard(101, "eth1/9", "legacy", "Cisco Nexus Operating System"),
    ],
}


class Apic:
    def __init__(self, lifetime=600, uses=99):
        self.lifetime, self.uses, self.tokens = lifetime, uses, {}

    def __call__(self, request):
        token = request.headers.get("Cookie", "").removeprefix("APIC-cookie=")
        if request.path == "/api/aaaLogin.json":
            given = json.loads(request.body)["aaaUser"]["attributes"]
            return (
                self._issue()
                if given == {"name": "reader", "pwd": PASSWORD}
                else failure(401, f"{given['pwd']} is wrong")
            )
        if not self.tokens.get(token):
            return failure(403, "Token was invalid (Error: Token timeout)")
        self.tokens[token] -= 1
        if request.path == "/api/aaaRefresh.json":
            return self._issue()
        rows, size = (
            ROWS[request.path.removeprefix("/api/class/").removesuffix(".json")],
            int(request.query["page-size"]),
        )
        return 200, {"totalCount": str(len(rows)), "imdata": rows[int(request.query["page"]) * size :][:size]}

    def _issue(self):
        self.tokens[token := f"token-{len(self.tokens)}"] = self.uses
        return 200, {"totalCount": "1", "imdata": [row("aaaLogin", token=token, refreshTimeoutSeconds=self.lifetime)]}


def failure(status, text):
    return status, {"totalCount": "1", "imdata": [row("error", code=status, text=text)]}


@pytest.fixture(autouse=True)
def _account(monkeypatch, _quick_and_direct):
    monkeypatch.setenv("APIC_USERNAME", "reader")
    monkeypatch.setenv("APIC_PASSWORD", PASSWORD)
    monkeypatch.setattr(apic_client, "_PAGE_SIZE", 4)


def assert_is_the_fabric(found):
    assert found.distance("leaf102", "leaf103") == 3, "not along the link that is down"
    assert found.distance("leaf103", "leaf301") == 5, (
        "between the pods, and through no controller, idle leaf or management port"
    )
    assert found.labels.count('"leaf102"') == 2 and "legacy" not in found.labels
    assert "imported 4 hosts and 7 switches" in found.told


@pytest.mark.parametrize(
    ("apic", "logins", "refreshes"),
    [(Apic(), 1, 0), (Apic(uses=2), 4, 0), (Apic(lifetime=0), 1, 7)],
    ids=["plain", "expiring", "renewed"],
)
def test_the_fabric_is_read_page_by_page_over_tls(imported, refused, tmp_path, apic, logins, refreshes):
    authority = Authority(tmp_path)
    with serving(apic, authority.issue("server")) as server:
        assert "--ca-file" in refused("apic", server.url)
        assert_is_the_fabric(imported("apic", server.url, "--ca-file", authority.certificate))
    paths = [each.path for each in server.requests]
    assert (paths.count("/api/aaaLogin.json"), paths.count("/api/aaaRefresh.json")) == (logins, refreshes)


def test_saved_rows_give_the_same_bytes_in_any_order(imported, refused, tmp_path):
    for name, rows in ROWS.items():
        saved = rows[::-1] if name == "fabricNode" else {"totalCount": str(len(rows)), "imdata": rows}
        (tmp_path / name).write_text(json.dumps(saved))
    with serving(Apic()) as server:
        assert imported("apic", server.url).text == imported("apic", *(tmp_path / name for name in ROWS)).text
    assert "there is no link" in refused("apic", tmp_path / "fabricNode")
    assert "totalCount is 9, but it holds 0" in refused("apic", "-", text='{"totalCount": "9", "imdata": []}')
    assert "fabricNode lacks" in refused("apic", "-", text=json.dumps(ROWS["fabricNode"][1:] + ROWS["fabricLink"]))


def changed(*more):
    rows = [each for listed in ROWS.values() for each in listed]
    return json.dumps([*rows, *more])


@pytest.mark.parametrize(
    ("near", "name", "number"),
    [(102, "b-leaf", 999), (102, "b-leaf", 103), (102, "leaf103", 103), (201, "b-spine", 401), (102, "b-spine", 401)],
)
def test_a_neighbour_in_another_fabric_changes_nothing(imported, near, name, number):
    found = imported("apic", "-", text=changed(heard(near, "eth1/48", name, f"topology/pod-1/node-{number}")))
    assert f"skipped as nodes of another fabric: {name}\n" in found.told
    assert found.text == imported("apic", "-", text=changed()).text


def test_saved_rows_may_have_been_pasted_and_edited(imported):
    edited = "```json\n" + changed().replace('"active"', '"Active "').replace('"ok"', '"OK"') + "\n```\n"
    assert imported("apic", "-", text=edited).text == imported("apic", "-", text=changed()).text


def test_with_lldp_alone_an_id_belongs_to_the_switch_that_answers(imported, refused):
    def cable(near, far, name):
        return heard(near, f"eth1/{far}", name, f"topology/pod-1/node-{far}")

    rows = [cable(1, 9, "spine"), cable(9, 1, "one"), cable(2, 9, "spine.example.com"), cable(9, 2, "two")]
    rows += [heard(1, "eth1/20", "a"), heard(2, "eth1/20", "b"), cable(1, 2, "stranger")]
    assert imported("apic", "-", text=json.dumps(rows)).distance("one", "two") == 2
    assert "add the fabricNode objects" in refused("apic", "-", text=json.dumps([*rows, cable(2, 1, "other")]))


@pytest.mark.parametrize(("routers", "distance"), [(("a", "a"), 4), (("a", "b"), 6), (("a", ""), 5), (("", ""), 4)])
def test_pods_are_joined_though_the_network_between_them_is_not_seen(imported, routers, distance):
    rows = []
    for pod, router in enumerate(routers, 1):
        for number, role in ((f"{pod}01", "leaf"), (f"{pod}02", "spine")):
            rows.append(
                row("fabricNode", dn=f"topology/pod-{pod}/node-{number}", id=number, name=role + number, role=role)
            )
        rows += [row("fabricLink", n1=f"{pod}01", n2=f"{pod}02"), heard(f"{pod}01", "eth1/1", f"host-{pod}")]
        if router:
            rows.append(heard(f"{pod}02", "eth1/1", router, "Cisco Nexus"))
    found = imported("apic", "-", text=json.dumps(rows))
    assert found.distance("leaf101", "leaf201") == distance
    assert ("does not see the network between pods 1, 2" in found.told) == (routers != ("a", "a"))


def on_the_second_page(reply, times=99):
    apic, left = Apic(), [reply] * times
    return lambda request: left.pop() if left and request.query.get("page") == "1" else apic(request)


@pytest.mark.parametrize("reply", [(200, {"totalCount": "8", "imdata": []}), failure(503, "busy")])
def test_a_busy_apic_is_asked_again(imported, reply):
    with serving(on_the_second_page(reply, times=2)) as server:
        assert_is_the_fabric(imported("apic", server.url))


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ((200, {"totalCount": "8", "imdata": []}), "it counts 8 objects, but gave 4"),
        ((200, {"totalCount": "8", "imdata": ROWS["fabricNode"][:4]}), "its pages hold others"),
        ((200, {"totalCount": "7", "imdata": ROWS["fabricNode"][5:]}), "changed while it was read"),
        (failure(400, "no such class"), "it answered 400: no such class"),
        (failure(200, "token-0 may not"), "it answered 200: [hidden] may not"),
        (failure(403, "no"), "access was refused"),
        ((200, b"<html>"), "not the reply of an APIC"),
    ],
)
def test_less_than_the_whole_is_an_error(refused, reply, told):
    with serving(on_the_second_page(reply)) as server:
        assert told in refused("apic", server.url)


def test_a_wrong_password_is_tried_once_and_not_shown_and_no_redirect_is_followed(refused, monkeypatch):
    with serving(Apic()) as other:
        with serving(lambda request: (307, b"", {"Location": other.url + request.path})) as server:
            assert f"it points to {other.url}" in refused("apic", server.url)
        monkeypatch.setenv("APIC_PASSWORD", "hunter2")
        assert "the login was refused: [hidden] is wrong" in refused("apic", other.url)
    assert len(other.requests) == 1
