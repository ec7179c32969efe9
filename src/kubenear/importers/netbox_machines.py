"""NetBox's virtual machines, as hosts in the places of the devices that they run on."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from kubenear.importers.fabric import Fabric, Name, Place
from kubenear.model.diagnostic import counted, some

Json = dict[str, Any]


def add_virtual_machines(
    fabric: Fabric,
    machines: Sequence[Json],
    devices: Mapping[int, Json],
    places: Mapping[int, Place],
    sites: Sequence[str],
) -> None:
    """`devices` and their `places` are by id. With `sites`, machines elsewhere are left out.

    A machine that is not pinned to a device may run on any in its cluster, so it gets only what those have in common.
    """
    by_cluster: defaultdict[int, list[Place]] = defaultdict(list)
    for number, device in devices.items():
        if device.get("cluster"):
            by_cluster[device["cluster"]["id"]].append(places[number])
    cluster_places = {number: _common_place(members) for number, members in by_cluster.items()}

    located = []
    for machine in machines:
        site = (machine.get("site") or {}).get("slug")
        place = places.get(_id_of(machine, "device"))
        if place is None:
            if sites and site not in sites:
                continue
            place = cluster_places.get(_id_of(machine, "cluster"), (None, None, None))
            if site and place[0] != Name(site):
                place = (Name(site), None, None)
        located.append((machine["name"], place))
    _add(fabric, located)


def _id_of(machine: Json, key: str) -> int:
    """0, which no object has, if the machine refers to none."""
    return int((machine.get(key) or {}).get("id", 0))


def _common_place(places: list[Place]) -> Place:
    """The names that all the places share, down to the first level at which they differ."""
    first = places[0]
    for depth in range(len(first)):
        if any(place[depth] != first[depth] for place in places):
            return (*first[:depth], *[None] * (len(first) - depth))
    return first


def _add(fabric: Fabric, located: list[tuple[str, Place]]) -> None:
    uses = Counter([*fabric.hosts, *(name for name, _ in located)])
    added = {name: place for name, place in located if uses[name] == 1 and any(place)}
    fabric.hosts |= added
    if added:
        fabric.note(f"among the hosts, {counted(len(added), 'virtual machine')}")
    if repeated := sorted({name for name, _ in located if uses[name] > 1}):
        fabric.warn(f"skipped virtual machines with the name of another, or of a device: {some(repeated, 5)}")
    if unracked := sorted(name for name, place in located if uses[name] == 1 and not place[1]):
        fabric.warn(f"virtual machines that are not tied to one rack, so no rack label: {some(unracked, 5)}")
