"""A Cisco ACI fabric, from the APIC's fabricNode, fabricLink and lldpAdjEp objects."""

import json
import re
from collections.abc import Iterable
from typing import Any

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Name, bad_input
from kubenear.model.diagnostic import some

CLASSES = ("fabricNode", "fabricLink", "lldpAdjEp")
_NODE = re.compile(r"topology/pod-[0-9]+/node-([0-9]+)")
_NETWORK_GEAR = re.compile(r"Cisco (Nexus|NX-OS|IOS|Internetwork)|Arista Networks|Juniper Networks")
_REQUIRED = {"fabricNode": ("id", "role"), "fabricLink": ("n1", "n2"), "lldpAdjEp": ("dn",)}

Objects = dict[str, list[dict[str, str]]]
"""By class, each object's attributes."""


def rows_in(text: str, file: str) -> list[Any]:
    """From a saved reply, or from its `imdata` alone."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise bad_input(
            f"this is not JSON: {getattr(error, 'msg', error)}", file, getattr(error, "lineno", None)
        ) from error
    rows = value.get("imdata") if isinstance(value, dict) else value
    if not isinstance(rows, list):
        raise bad_input("this is neither an APIC's reply, with imdata, nor a list of its objects", file)
    if isinstance(value, dict) and (total := str(value.get("totalCount", len(rows)))) != str(len(rows)):
        raise bad_input(f"totalCount is {total}, but it holds {len(rows)}; save all the objects in one page", file)
    return rows


def add_rows(objects: Objects, rows: Iterable[Any], file: str) -> None:
    for index, row in enumerate(rows):
        name = next((each for each in CLASSES if isinstance(row, dict) and each in row), None)
        attributes = row[name].get("attributes") if name and isinstance(row[name], dict) else None
        if name is None or not isinstance(attributes, dict):
            raise bad_input(f"object {index + 1} is none of {', '.join(CLASSES)} with its attributes", file)
        if missing := [key for key in _REQUIRED[name] if not attributes.get(key)]:
            raise bad_input(f"object {index + 1}, a {name}, has no {missing[0]}", file)
        objects.setdefault(name, []).append({key: str(value or "") for key, value in attributes.items()})


def read_apic(objects: Objects, source: str) -> Fabric:
    nodes = {each["id"]: each for each in objects.get("fabricNode", ())}
    neighbours = [each for each in objects.get("lldpAdjEp", ()) if "if-[mgmt" not in each["dn"]]
    # Without fabricNode, a switch's name is what its neighbours have heard.
    names = {
        found[1]: each.get("sysName") for each in neighbours if (found := _NODE.fullmatch(each.get("sysDesc", "")))
    }
    names |= {number: each.get("name") for number, each in nodes.items()}
    numbers = {name: number for number, name in names.items() if name}
    idle = {
        number
        for number, each in nodes.items()
        if each["role"] != "controller" and each.get("fabricSt", "active") != "active"
    }

    def switch(number: str) -> Name | None:
        if nodes and number not in nodes:
            raise bad_input(f"a link ends at node {number}, which fabricNode lacks; the answer is not whole", source)
        unused = number in idle or (number in nodes and nodes[number]["role"] == "controller")
        return None if unused else Name(names.get(number) or f"node-{number}", number)

    cabling, gear, nameless = Cabling(), set[str](), 0
    cables = [(each["n1"], each["n2"]) for each in objects.get("fabricLink", ()) if each.get("linkState", "ok") == "ok"]
    down = {frozenset((each["n1"], each["n2"])) for each in objects.get("fabricLink", ())} - set(map(frozenset, cables))
    for each in neighbours:
        if not (near := _NODE.match(each["dn"])):
            raise bad_input(f"lldpAdjEp {each['dn']} names no switch", source)
        name, about = each.get("sysName", ""), each.get("sysDesc", "")
        if far := found[1] if (found := _NODE.fullmatch(about)) else numbers.get(name):
            cables += [] if frozenset((near[1], far)) in down else [(near[1], far)]
        elif not name:
            nameless += 1
        elif (local := switch(near[1])) and nodes.get(near[1], {}).get("role") == "spine":
            cabling.join(local, Name(name))  # A router of the network between pods.
        elif local and _NETWORK_GEAR.search(about):
            gear.add(name)
        elif local:
            cabling.plug(name, local)
    for one, other in (map(switch, cable) for cable in cables):
        if one and other:
            cabling.join(one, other)
    if not cabling.neighbours:
        raise bad_input("there is no link between switches; fabricLink or lldpAdjEp objects are needed", source)
    fabric = cabling.fabric()
    if unlinked := sorted(name.text for name in filter(None, map(switch, nodes)) if name not in cabling.neighbours):
        fabric.warn(f"no link, and so no distance: {some(unlinked, 5)}")
    if idle:
        fabric.note(f"skipped as not active: {some(sorted(names[each] or each for each in idle), 5)}")
    if gear:
        fabric.note(f"skipped as switches or routers outside the fabric: {some(sorted(gear), 5)}")
    if nameless or not fabric.hosts:
        fabric.warn(
            "a server is known only if it sends its name by LLDP"
            + (f"; {nameless} neighbours send none" if nameless else ", and none does")
        )
    return fabric
