"""From cables between hosts and switches to domains and links. Traffic passes through switches only."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubenear.importers.fabric import Fabric, Hub, Name, Place, Vertex
from kubenear.model.diagnostic import counted, some
from kubenear.model.network import SWITCH


@dataclass
class Cabling:
    levels: tuple[str, ...] = ()
    """Those above the switch. The last, if there is any, is the rack."""
    neighbours: defaultdict[Name, set[Name]] = field(default_factory=lambda: defaultdict(set))
    """Every switch, with the switches that it is cabled to."""
    uplinks: defaultdict[str, set[Name]] = field(default_factory=lambda: defaultdict(set))
    """Every host, with its switches."""
    places: dict[str, Place] = field(default_factory=dict)
    """Each host's names at `levels`."""

    def join(self, one: Name, other: Name) -> None:
        """Adds a cable between two switches."""
        if one != other:
            self.neighbours[one].add(other)
            self.neighbours[other].add(one)

    def plug(self, host: str, switch: Name) -> None:
        """Adds a cable from a host to a switch."""
        self.uplinks[host].add(switch)
        self.neighbours.setdefault(switch, set())

    def fabric(self) -> Fabric:
        fabric = Fabric((*self.levels, SWITCH), switches=len(self.neighbours))
        labels = self._label_switches()
        for host, switches in self.uplinks.items():
            fabric.hosts[host] = (*self.places.get(host, ()), labels.get(frozenset(switches)))
        vertices = self._switch_vertices(fabric)
        for switch, others in self.neighbours.items():
            for other in others:
                fabric.link(vertices[switch], vertices[other])
        if self.levels:
            self._link_racks(fabric, vertices)
        self._report(fabric)
        return fabric

    def _switch_vertices(self, fabric: Fabric) -> dict[Name, Vertex]:
        """A switch that labels hosts in just one place is that domain, and any other is a hub."""
        domains: defaultdict[Name, set[Place]] = defaultdict(set)
        for place in fabric.hosts.values():
            if place[-1]:
                domains[place[-1]].add(place)
        vertices: dict[Name, Vertex] = {switch: Hub(switch) for switch in self.neighbours}
        for switch, places in domains.items():
            if len(places) == 1:
                (vertices[switch],) = places
            else:
                # It serves several racks, so it is a domain in each of them.
                vertices[switch] = Hub(Name(f"switch-{switch.text}", switch.detail))
                for place in places:
                    fabric.link(place, vertices[switch], 0)
        return vertices

    def _label_switches(self) -> dict[frozenset[Name], Name]:
        """For each set of switches that some host has, the one to label it with: that with the most hosts.

        A set that is most of just one larger set gets that set's label, so a host that has lost a link keeps its own.
        """
        load = Counter(switch for switches in self.uplinks.values() for switch in switches)
        sets = {frozenset(switches) for switches in self.uplinks.values() if switches}
        sets_with: defaultdict[Name, list[frozenset[Name]]] = defaultdict(list)
        for each in sets:
            for switch in each:
                sets_with[switch].append(each)
        labels = {}
        for each in sets:
            wider = [other for other in sets_with[min(each)] if each < other and 2 * len(each) > len(other)]
            whole = wider[0] if len(wider) == 1 else each
            labels[each] = min(whole, key=lambda switch: (-load[switch], switch))
        return labels

    def _link_racks(self, fabric: Fabric, vertices: dict[Name, Vertex]) -> None:
        """Links each rack to its hosts' switches.

        That makes a path of two links between any two of them, so a switch is left out if its true path is longer.
        """
        racks: defaultdict[Place, Counter[Name]] = defaultdict(Counter)
        for host, switches in self.uplinks.items():
            if self.places[host][-1]:
                racks[self.places[host]].update(switches)
        dropped = []
        for rack, loads in racks.items():
            kept: list[Name] = []
            for switch in sorted(loads, key=lambda each: (-loads[each], -len(self.neighbours[each]), each)):
                if all(self._are_close(switch, other) for other in kept):
                    kept.append(switch)
                    fabric.link(rack, vertices[switch])
                else:
                    dropped.append(f"{switch.text} from {rack[-1].text if rack[-1] else ''}")
        if dropped:
            cause = "they are more than two links from their rack's busiest one"
            fabric.warn(
                f"some switches do not count for their rack's distances, as {cause}: {some(sorted(dropped), 5)}"
            )

    def _are_close(self, one: Name, other: Name) -> bool:
        return other in self.neighbours[one] or not self.neighbours[one].isdisjoint(self.neighbours[other])

    def _report(self, fabric: Fabric) -> None:
        if several := sum(len(switches) > 1 for switches in self.uplinks.values()):
            fabric.note(f"{counted(several, 'host')} on several switches: each is labelled with the busiest")
        if loose := sorted(host for host, switches in self.uplinks.items() if not switches):
            fabric.warn(f"no cable to a switch, so no switch label: {some(loose, 5)}")
        used = {switch for switches in self.uplinks.values() for switch in switches}
        islands = list(self.islands(used))
        if len(islands) > 1:
            names = some(sorted(min(each).text for each in islands), 5)
            fabric.warn(f"the network is in {len(islands)} parts with no distance between them, around {names}")

    def islands(self, switches: set[Name]) -> Iterable[set[Name]]:
        """Groups the switches by the connected part of the network that they are in."""
        left = set(switches)
        while left:
            island: set[Name] = set()
            edge = {left.pop()}
            while edge:
                island |= edge
                edge = {other for each in edge for other in self.neighbours[each]} - island
            left -= island
            yield island & switches
