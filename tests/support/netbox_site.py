"""Two sites in a real NetBox, and a recording of its replies.

east                     spine-1   spine-2           west
  R1: tor-1a, tor-1b  ==== each to both ====           R1: tor-w --- spine-w --- spine-1
  R2: tor-2, through a patch panel to spine-1
db-1 is on tor-1a and tor-1b, web-1 on tor-1a, web-2 on tor-2, and far-1 on tor-w.
The management ports of web-1 and far-1 meet at oob-1. A cable from tor-2 to tor-w is only planned.
Of the virtual machines, vm-pinned runs on web-2, vm-rack on db-1 or web-1, and vm-site on web-2 or web-3. web-3 is on
compute-leaf, under spine-2.
"""

import json
from pathlib import Path

import pynetbox
import requests

RECORDING = Path(__file__).parents[1] / "importers/netbox-replies.jsonl"
RECORDED_BASE = "http://netbox.example.com"
_DEVICES = {
    "spine": {"spine-1": ("east", None), "spine-2": ("east", None), "spine-w": ("west", None)},
    "tor-switch": {
        "tor-1a": ("east", "R1"),
        "tor-1b": ("east", "R1"),
        "tor-2": ("east", "Row B 2"),
        "tor-w": ("west", "R1"),
    },
    "compute-leaf": {"compute-leaf": ("east", "R3")},
    "access-switch": {"oob-1": ("east", "R1")},
    "patch-panel": {"panel": ("east", "Row B 2")},
    "server": {
        "DB-1.example.com": ("east", "R1"),
        "web-1": ("east", "R1"),
        "web-2": ("east", "Row B 2"),
        "web-3": ("east", "R3"),
        "far-1": ("west", "R1"),
        "spare": ("west", "R1"),
        None: ("west", "R1"),
    },
}
_CABLES = (
    "tor-1a spine-1, tor-1a spine-2, tor-1b spine-1, tor-1b spine-2, tor-w spine-w, spine-w spine-1, "
    "DB-1.example.com tor-1a, DB-1.example.com tor-1b, web-1 tor-1a, web-2 tor-2, far-1 tor-w, "
    "web-3 compute-leaf, compute-leaf spine-2"
)


def populate(url, token):
    api = pynetbox.api(url, token=token)
    dcim, devices, racks = api.dcim, {}, {}
    sites = {name: dcim.sites.create(name=name.title(), slug=name).id for name in ("east", "west")}
    box = dcim.device_types.create(
        manufacturer=dcim.manufacturers.create(name="Acme", slug="acme").id, model="Box", slug="box"
    )
    for slug, members in _DEVICES.items():
        role = dcim.device_roles.create(name=slug.replace("-", " "), slug=slug)
        for name, (site, rack) in members.items():
            if rack and (site, rack) not in racks:
                racks[site, rack] = dcim.racks.create(name=rack, site=sites[site]).id
            place = {"site": sites[site], "rack": racks.get((site, rack))}
            devices[name] = dcim.devices.create(name=name, role=role.id, device_type=box.id, **place).id

    def port(device, towards, **more):
        made = dcim.interfaces.create(device=devices[device], name=f"to-{towards}", type="10gbase-x-sfpp", **more)
        return [{"object_type": "dcim.interface", "object_id": made.id}]

    def cable(one, other, **more):
        dcim.cables.create(a_terminations=one, b_terminations=other, **more)

    for one, other in map(str.split, _CABLES.split(",")):
        cable(port(one, other), port(other, one))
    for host in ("web-1", "far-1"):
        cable(port(host, "oob-1", mgmt_only=True), port("oob-1", host))
    cable(port("tor-2", "tor-w"), port("tor-w", "tor-2"), status="planned")
    port("spare", "nothing")
    panel = {"device": devices["panel"], "type": "lc"}
    rear = dcim.rear_ports.create(name="rear", **panel).id
    front = dcim.front_ports.create(name="front", rear_ports=[{"position": 1, "rear_port": rear}], **panel).id
    cable(port("tor-2", "panel"), [{"object_type": "dcim.frontport", "object_id": front}])
    cable(port("spine-1", "panel"), [{"object_type": "dcim.rearport", "object_id": rear}])
    _add_virtual_machines(api, devices)


def _add_virtual_machines(api, devices):
    virtual = api.virtualization
    kind = virtual.cluster_types.create(name="kvm", slug="kvm").id
    clusters = {}
    for name, members in (("rack", ("DB-1.example.com", "web-1")), ("site", ("web-2", "web-3")), ("empty", ())):
        clusters[name] = virtual.clusters.create(name=name, type=kind).id
        for member in members:
            api.dcim.devices.update([{"id": devices[member], "cluster": clusters[name]}])
        virtual.virtual_machines.create(name=f"vm-{name}", cluster=clusters[name])
    virtual.virtual_machines.create(name="vm-pinned", cluster=clusters["site"], device=devices["web-2"])
    virtual.virtual_machines.create(name="far-1", cluster=clusters["rack"])


def recorder(url, pages):
    """An `answer` that asks the real NetBox, and keeps what it says."""

    def answer(request):
        reply = requests.get(
            url + request.path, request.query, headers={"Authorization": request.headers["Authorization"]}
        )
        pages.append(
            {"path": request.path, "query": request.query, "reply": json.loads(reply.text.replace(url, RECORDED_BASE))}
        )
        return reply.status_code, reply.text.replace(url, request.base).encode()

    return answer


def replay(request):
    """The recorded reply, as a value that a test may spoil."""
    for page in map(json.loads, RECORDING.read_text().replace(RECORDED_BASE, request.base).splitlines()):
        if (page["path"], page["query"]) == (request.path, request.query):
            return page["reply"]
    raise AssertionError(f"{request.path} {request.query} was not recorded; run `make netbox`")
