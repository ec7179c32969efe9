"""The switches and controllers of one ACI fabric, and which LLDP neighbours are among them."""

import re
from collections import defaultdict

from kubenear.importers.fabric import Name, bad_input
from kubenear.importers.hosts import short_name
from kubenear.model.diagnostic import some

NODE_DN = re.compile(r"topology/pod-(?P<pod>[0-9]+)/node-(?P<id>[0-9]+)")
"""It starts the `dn` of each object on a switch, and is the whole description that a switch sends by LLDP."""

Attributes = dict[str, str]


class FabricNodes:
    """The nodes by their ids. Saved input may have no fabricNode object at all, and then LLDP gives the names."""

    def __init__(self, nodes: list[Attributes], neighbours: list[Attributes], source: str) -> None:
        self._source = source
        self._nodes = {each["id"]: each for each in nodes}
        self.roles = {number: each["role"] for number, each in self._nodes.items()}
        self.pods: dict[str, str] = {}
        """The pod of each node whose pod is known."""
        for each in (*neighbours, *nodes):
            if found := NODE_DN.match(each.get("dn", "")):
                self.pods[found["id"]] = found["pod"]
        if nodes:
            self._names = {number: each.get("name", "") for number, each in self._nodes.items()}
        else:
            self._names = _names_from_lldp(neighbours, source)
        self._numbers = {name: number for number, name in self._names.items() if name}
        self._inactive = {
            number
            for number, each in self._nodes.items()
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
        """The id of an LLDP neighbour that is a node of this fabric.

        Each fabric numbers its nodes for itself, so an id counts only if the name agrees with it.
        """
        name = neighbour.get("sysName", "")
        found = NODE_DN.fullmatch(neighbour.get("sysDesc", ""))
        if not found:
            return self._numbers.get(name)
        number = found["id"]
        if number not in self._names:
            return None
        if self.roles.get(number) == "controller":
            return number
        known_name = self._names[number]
        if name and known_name and short_name(name) != short_name(known_name):
            return None
        return number

    def is_first_tier_leaf(self, number: str) -> bool:
        """Whether it is a leaf of the kind that ACI never links to another of its kind."""
        node_type = self._nodes.get(number, {}).get("nodeType") or "unspecified"
        return self.roles.get(number) == "leaf" and node_type == "unspecified"

    def inactive_names(self) -> list[str]:
        return sorted(self._names[number] or number for number in self._inactive)


def _names_from_lldp(neighbours: list[Attributes], source: str) -> dict[str, str]:
    """Each node's name, as its neighbours have it.

    Where one id comes with several names, this fabric's is the one on a cable that is reported from both ends.
    """
    heard: dict[tuple[str, str], set[str]] = defaultdict(set)
    for each in neighbours:
        near, far = NODE_DN.match(each["dn"]), NODE_DN.fullmatch(each.get("sysDesc", ""))
        if near and far:
            heard[near["id"], far["id"]].add(each.get("sysName", ""))
    claimed: dict[str, set[str]] = defaultdict(set)
    confirmed: dict[str, set[str]] = defaultdict(set)
    for (near_id, far_id), names in heard.items():
        claimed[far_id] |= names
        if near_id != far_id and (far_id, near_id) in heard:
            confirmed[far_id] |= names
    chosen = {}
    for number in claimed:
        names = (confirmed[number] or claimed[number]) - {""}
        if len(set(map(short_name, names))) > 1:
            problem = f"node {number} is called {some(sorted(names))}, so one may be in another fabric"
            raise bad_input(f"{problem}; add the fabricNode objects", source)
        chosen[number] = min(names, default="")
    return chosen
