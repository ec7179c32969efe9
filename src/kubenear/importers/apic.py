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
_NEEDS_LLDP = "a server is known only if it sends its name by LLDP"

Attributes = dict[str, str]
Objects = dict[str, list[Attributes]]
"""By class, each object's attributes."""


def rows_in(text: str, file: str) -> list[Any]:
    """The objects of a saved reply, or of a file that holds only its `imdata`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise bad_input(f"this is not JSON: {cause}", file, getattr(error, "lineno", None)) from error
    rows = value.get("imdata") if isinstance(value, dict) else value
    if not isinstance(rows, list):
        raise bad_input("this is neither an APIC's reply, with imdata, nor a list of its objects", file)
    total = value.get("totalCount", len(rows)) if isinstance(value, dict) else len(rows)
    if str(total) != str(len(rows)):
        raise bad_input(f"totalCount is {total}, but it holds {len(rows)}; save all the objects in one page", file)
    return rows


def add_rows(objects: Objects, rows: Iterable[Any], file: str) -> None:
    """Checks each row, and adds its attributes to `objects` under its class."""
    for number, row in enumerate(rows, 1):
        found = _class_and_attributes(row)
        if found is None:
            raise bad_input(f"object {number} is none of {', '.join(CLASSES)} with its attributes", file)
        name, attributes = found
        if missing := [key for key in _REQUIRED[name] if not attributes.get(key)]:
            raise bad_input(f"object {number}, a {name}, has no {missing[0]}", file)
        objects.setdefault(name, []).append({key: str(value or "") for key, value in attributes.items()})


def _class_and_attributes(row: Any) -> tuple[str, dict[str, Any]] | None:
    if not isinstance(row, dict):
        return None
    name = next((each for each in CLASSES if each in row), None)
    if name is None or not isinstance(row[name], dict):
        return None
    attributes = row[name].get("attributes")
    return (name, attributes) if isinstance(attributes, dict) else None


def read_apic(objects: Objects, source: str) -> Fabric:
    neighbours = [each for each in objects.get("lldpAdjEp", ()) if "if-[mgmt" not in each["dn"]]
    nodes = _FabricNodes(objects.get("fabricNode", []), neighbours, source)
    reader = _CablingReader(nodes, objects.get("fabricLink", []), source)
    for each in neighbours:
        reader.add_neighbour(each)
    return reader.fabric()


class _FabricNodes:
    """The fabric's switches and controllers, by their ids. Saved input may have no fabricNode object at all."""

    def __init__(self, nodes: list[Attributes], neighbours: list[Attributes], source: str) -> None:
        self._source = source
        latest = {each["id"]: each for each in nodes}
        self.roles = {number: each["role"] for number, each in latest.items()}
        # Without fabricNode, a switch's name is the one that its neighbours have from LLDP.
        self._names: dict[str, str | None] = {}
        for each in neighbours:
            if found := _NODE.fullmatch(each.get("sysDesc", "")):
                self._names[found[1]] = each.get("sysName")
        self._names |= {number: each.get("name") for number, each in latest.items()}
        self._numbers = {name: number for number, name in self._names.items() if name}
        self._inactive = {
            number
            for number, each in latest.items()
            if each["role"] != "controller" and each.get("fabricSt", "active") != "active"
        }

    def switch(self, number: str) -> Name | None:
        """Returns None for a controller or an inactive switch, since neither carries traffic."""
        if self.roles and number not in self.roles:
            problem = f"a link ends at node {number}, which fabricNode lacks; the answer is not whole"
            raise bad_input(problem, self._source)
        if number in self._inactive or self.roles.get(number) == "controller":
            return None
        return Name(self._names.get(number) or f"node-{number}", number)

    def number_of(self, neighbour: Attributes) -> str | None:
        """The id of an LLDP neighbour that is itself a node of the fabric."""
        if found := _NODE.fullmatch(neighbour.get("sysDesc", "")):
            return found[1]
        return self._numbers.get(neighbour.get("sysName", ""))

    def inactive_names(self) -> list[str]:
        return sorted(self._names[number] or number for number in self._inactive)


class _CablingReader:
    """Collects the cables that fabricLink and LLDP report, and what it has skipped."""

    def __init__(self, nodes: _FabricNodes, links: list[Attributes], source: str) -> None:
        self._nodes = nodes
        self._source = source
        self._cabling = Cabling()
        self._links = [(each["n1"], each["n2"]) for each in links if each.get("linkState", "ok") == "ok"]
        """The ids at the ends of each working link inside the fabric."""
        self._down = {frozenset((each["n1"], each["n2"])) for each in links} - set(map(frozenset, self._links))
        self._outside_devices: set[str] = set()
        self._nameless_count = 0

    def add_neighbour(self, neighbour: Attributes) -> None:
        found = _NODE.match(neighbour["dn"])
        if not found:
            raise bad_input(f"lldpAdjEp {neighbour['dn']} names no switch", self._source)
        near = found[1]
        name = neighbour.get("sysName", "")
        if far := self._nodes.number_of(neighbour):
            if frozenset((near, far)) not in self._down:
                self._links.append((near, far))
        elif not name:
            self._nameless_count += 1
        elif switch := self._nodes.switch(near):
            if self._nodes.roles.get(near) == "spine":
                self._cabling.join(switch, Name(name))  # A router of the network between pods.
            elif _NETWORK_GEAR.search(neighbour.get("sysDesc", "")):
                self._outside_devices.add(name)
            else:
                self._cabling.plug(name, switch)

    def fabric(self) -> Fabric:
        for ends in self._links:
            one, other = map(self._nodes.switch, ends)
            if one and other:
                self._cabling.join(one, other)
        if not self._cabling.neighbours:
            problem = "there is no link between switches; fabricLink or lldpAdjEp objects are needed"
            raise bad_input(problem, self._source)
        fabric = self._cabling.fabric()
        self._report(fabric)
        return fabric

    def _report(self, fabric: Fabric) -> None:
        switches = filter(None, map(self._nodes.switch, self._nodes.roles))
        if unlinked := sorted(each.text for each in switches if each not in self._cabling.neighbours):
            fabric.warn(f"no link, and so no distance: {some(unlinked, 5)}")
        if inactive := self._nodes.inactive_names():
            fabric.note(f"skipped as not active: {some(inactive, 5)}")
        if self._outside_devices:
            fabric.note(f"skipped as switches or routers outside the fabric: {some(sorted(self._outside_devices), 5)}")
        if self._nameless_count:
            fabric.warn(f"{_NEEDS_LLDP}; {self._nameless_count} neighbours send none")
        elif not fabric.hosts:
            fabric.warn(f"{_NEEDS_LLDP}, and none does")
