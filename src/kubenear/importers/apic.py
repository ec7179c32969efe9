"""A Cisco ACI fabric, from the APIC's fabricNode, fabricLink and lldpAdjEp objects."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kubenear.importers.apic_nodes import NODE_DN, Attributes, FabricNodes
from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Name, bad_input
from kubenear.model.diagnostic import some

CLASSES = ("fabricNode", "fabricLink", "lldpAdjEp")
_NETWORK_GEAR = re.compile(r"Cisco (Nexus|NX-OS|IOS|Internetwork)|Arista Networks|Juniper Networks")
_REQUIRED = {"fabricNode": ("id", "role"), "fabricLink": ("n1", "n2"), "lldpAdjEp": ("dn",)}
_KEYWORD_ATTRIBUTES = ("role", "fabricSt", "nodeType", "linkState")
_NEEDS_LLDP = "a server is known only if it sends its name by LLDP"
_INTER_POD_NETWORK = Name("inter-pod-network")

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
        texts = {key: str(value or "").strip() for key, value in attributes.items()}
        keywords = {key: texts[key].lower() for key in _KEYWORD_ATTRIBUTES if key in texts}
        objects.setdefault(name, []).append(texts | keywords)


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
    nodes = FabricNodes(objects.get("fabricNode", []), neighbours, source)
    reader = _CablingReader(nodes, objects.get("fabricLink", []), source)
    for each in neighbours:
        reader.add_neighbour(each)
    return reader.fabric()


class _CablingReader:
    """Collects the cables that fabricLink and LLDP report, and what it has skipped."""

    def __init__(self, nodes: FabricNodes, links: list[Attributes], source: str) -> None:
        self._nodes = nodes
        self._source = source
        self._cabling = Cabling()
        self._links = [(each["n1"], each["n2"]) for each in links if each.get("linkState", "ok") == "ok"]
        """The ids at the ends of each working link inside the fabric."""
        self._listed = {frozenset((each["n1"], each["n2"])) for each in links}
        self._down = self._listed - set(map(frozenset, self._links))
        self._routers: defaultdict[str, set[Name]] = defaultdict(set)
        """For the id of each spine, its routers of the network between pods."""
        self._outside_devices: set[str] = set()
        self._other_fabrics: set[str] = set()
        self._nameless_count = 0

    def add_neighbour(self, neighbour: Attributes) -> None:
        found = NODE_DN.match(neighbour["dn"])
        if not found:
            raise bad_input(f"lldpAdjEp {neighbour['dn']} names no switch", self._source)
        near = found["id"]
        name, description = neighbour.get("sysName", ""), neighbour.get("sysDesc", "")
        far = self._nodes.number_of(neighbour)
        if far and self._can_be_linked(near, far):
            if frozenset((near, far)) not in self._down:
                self._links.append((near, far))
        elif far or NODE_DN.fullmatch(description):
            self._other_fabrics.add(name or description)
        elif not name:
            self._nameless_count += 1
        elif switch := self._nodes.switch(near):
            if self._nodes.roles.get(near) == "spine":
                self._routers[near].add(Name(name))
                self._cabling.join(switch, Name(name))
            elif _NETWORK_GEAR.search(description):
                self._outside_devices.add(name)
            else:
                self._cabling.plug(name, switch)

    def _can_be_linked(self, near: str, far: str) -> bool:
        """A leaf that hears a leaf, with no fabricLink between them, hears its namesake in another fabric."""
        if not self._listed or frozenset((near, far)) in self._listed:
            return True
        return not (self._nodes.is_first_tier_leaf(near) and self._nodes.is_first_tier_leaf(far))

    def fabric(self) -> Fabric:
        for ends in self._links:
            one, other = map(self._nodes.switch, ends)
            if one and other:
                self._cabling.join(one, other)
        if not self._cabling.neighbours:
            problem = "there is no link between switches; fabricLink or lldpAdjEp objects are needed"
            raise bad_input(problem, self._source)
        switch_count = len(self._cabling.neighbours)
        joined_pods = self._join_pods()
        fabric = self._cabling.fabric()
        fabric.switches = switch_count
        if joined_pods:
            fabric.warn(
                f"the APIC does not see the network between pods {some(joined_pods, 12)}, so it is taken to be "
                f"one switch, {_INTER_POD_NETWORK.text}; the true distances between pods may differ"
            )
        self._report(fabric)
        return fabric

    def _join_pods(self) -> list[str]:
        """If no known cable joins the pods, links their routers to one more switch, and returns the pods' numbers.

        The pods of one fabric always reach each other. Where no router speaks LLDP, the pod's spines are linked.
        """
        spines: defaultdict[str, set[Name]] = defaultdict(set)
        routers: defaultdict[str, set[Name]] = defaultdict(set)
        for number, pod in self._nodes.pods.items():
            spine = self._nodes.switch(number) if self._nodes.roles.get(number) == "spine" else None
            if spine and spine in self._cabling.neighbours:
                spines[pod].add(spine)
                routers[pod] |= self._routers[number]
        islands = self._cabling.islands(set().union(*spines.values()))
        if len(spines) < 2 or any(all(island & each for each in spines.values()) for island in islands):
            return []
        for pod in spines:
            for switch in routers[pod] or spines[pod]:
                self._cabling.join(switch, _INTER_POD_NETWORK)
        return sorted(spines, key=int)

    def _report(self, fabric: Fabric) -> None:
        switches = filter(None, map(self._nodes.switch, self._nodes.roles))
        if unlinked := sorted(each.text for each in switches if each not in self._cabling.neighbours):
            fabric.warn(f"no link, and so no distance: {some(unlinked, 5)}")
        if inactive := self._nodes.inactive_names():
            fabric.note(f"skipped as not active: {some(inactive, 5)}")
        if self._outside_devices:
            fabric.note(f"skipped as switches or routers outside the fabric: {some(sorted(self._outside_devices), 5)}")
        if self._other_fabrics:
            fabric.note(f"skipped as nodes of another fabric: {some(sorted(self._other_fabrics), 5)}")
        if self._nameless_count:
            fabric.warn(f"{_NEEDS_LLDP}; {self._nameless_count} neighbours send none")
        elif not fabric.hosts:
            fabric.warn(f"{_NEEDS_LLDP}, and none does")
