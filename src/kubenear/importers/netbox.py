"""Sites, racks and cables, from NetBox's devices, interfaces and virtual machines."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Name, Place, bad_input
from kubenear.importers.netbox_machines import add_virtual_machines
from kubenear.importers.netbox_roles import RoleKind, is_management_role, kind_of_role
from kubenear.model.diagnostic import SourceError, counted, did_you_mean, quoted, some
from kubenear.model.labels import ZONE
from kubenear.model.network import RACK

Json = dict[str, Any]

_NOT_RUNNING = ("planned", "inventory", "offline", "failed", "decommissioning")


class NotShownError(SourceError):
    """NetBox has no such list, or the token may not view it."""


def read_netbox(
    rows: Callable[..., list[Json]], source: str, sites: Sequence[str], switch_roles: Sequence[str]
) -> Fabric:
    """`rows` returns the objects of one of the API's lists, given its application, its name and filters."""
    filters = {"site": list(sites)} if sites else {}
    devices = rows("dcim", "devices", exclude="config_context", **filters)
    ports = rows("dcim", "interfaces", cabled="true", **filters)
    try:
        machines = rows("virtualization", "virtual_machines", exclude="config_context")
    except NotShownError:
        machines = None
    try:
        fabric = _Inventory(devices, ports, source, sites, switch_roles).fabric(machines or [])
    except (LookupError, TypeError, AttributeError) as error:
        raise bad_input(f"an object is not as NetBox 4 gives it: {error!r}", source) from error
    if machines is None:
        fabric.warn("this token may not view virtual machines, so Nodes that are virtual get no labels")
    return fabric


def _role(device: Json) -> Json:
    role: Json = device.get("role") or device["device_role"]
    return role


def _kind(device: Json) -> RoleKind:
    return kind_of_role(_role(device)["slug"], _role(device).get("name", ""))


def _is_data_port(port: Json) -> bool:
    return not port.get("mgmt_only") and port.get("enabled", True)


def _is_network_device(device: Json, switch_roles: Sequence[str]) -> bool:
    """Whether it is a switch or a router, even one whose cables do not count."""
    return _role(device)["slug"] in switch_roles or _kind(device) is RoleKind.SWITCH


def _forwards_traffic(network_device: Json, switch_roles: Sequence[str]) -> bool:
    if switch_roles:
        if _role(network_device)["slug"] not in switch_roles:
            return False
    elif is_management_role(_role(network_device)["slug"], _role(network_device).get("name", "")):
        return False
    return (network_device.get("status") or {}).get("value") not in _NOT_RUNNING


def _place(device: Json) -> Place:
    rack = device.get("rack")
    return Name(device["site"]["slug"]), Name(rack["name"], str(rack["id"])) if rack else None


def _far_ends(port: Json) -> list[Json]:
    """The interfaces that a data port has a working path to."""
    if port.get("connected_endpoints_type") != "dcim.interface" or not port.get("connected_endpoints_reachable"):
        return []
    if not _is_data_port(port):
        return []
    return port["connected_endpoints"] or []


class _Inventory:
    """The devices and the interfaces, each by its id."""

    def __init__(
        self, devices: list[Json], ports: list[Json], source: str, sites: Sequence[str], switch_roles: Sequence[str]
    ) -> None:
        self._devices = {each["id"]: each for each in devices if not sites or each["site"]["slug"] in sites}
        self._ports = {each["id"]: each for each in ports}
        self._source = source
        self._sites = sites
        if not self._devices:
            raise bad_input("it shows no device" + (" at those sites" if sites else " to this token"), source)
        self._network_devices: set[int] = set()
        self._switches: dict[int, Name] = {}
        """The network devices that forward the hosts' traffic."""
        self._find_switches(switch_roles)

    def _find_switches(self, switch_roles: Sequence[str]) -> None:
        roles = {_role(each)["slug"] for each in self._devices.values()}
        for role in switch_roles:
            if role not in roles:
                problem = f"no device has the role {quoted(role)}{did_you_mean(role, roles)}"
                raise bad_input(f"--switch-role: {problem}", self._source)
        for number, device in self._devices.items():
            if _is_network_device(device, switch_roles):
                self._network_devices.add(number)
                if _forwards_traffic(device, switch_roles):
                    self._switches[number] = Name(device["name"] or f"device-{number}", str(number))
        if not self._switches:
            advice = f"name them with --switch-role, among {some(sorted(roles), 12)}"
            raise bad_input(f"no role looks like a switch's; {advice}", self._source)

    def fabric(self, machines: list[Json]) -> Fabric:
        cabling = Cabling((ZONE, RACK))
        cables = self._cables()
        for one, other in cables:
            if one in self._switches and other in self._switches:
                cabling.join(self._switches[one], self._switches[other])
        uplinks = self._uplinks(cables)
        name_counts = Counter(self._devices[number]["name"] for number in uplinks)
        for number, switches in uplinks.items():
            name = self._devices[number]["name"]
            if name and name_counts[name] == 1:
                cabling.places[name] = _place(self._devices[number])
                cabling.uplinks[name] = set()
                for switch in switches:
                    cabling.plug(name, switch)
        if not cabling.neighbours:
            raise bad_input("no connected cable reaches a switch, so there is no network to import", self._source)
        fabric = cabling.fabric()
        self._report(fabric, cabling, name_counts)
        self._warn_of_hosts_that_look_like_switches(fabric, cables, uplinks)
        places: dict[int, Place] = {number: (*_place(device), None) for number, device in self._devices.items()}
        for number in uplinks:
            places[number] = fabric.hosts.get(self._devices[number]["name"], places[number])
        others = {number: each for number, each in self._devices.items() if number not in self._network_devices}
        add_virtual_machines(fabric, machines, others, places, self._sites)
        return fabric

    def _warn_of_hosts_that_look_like_switches(
        self, fabric: Fabric, cables: set[tuple[int, int]], uplinks: dict[int, set[Name]]
    ) -> None:
        """Such a device is cabled to a switch, and to a host that has no switch of its own."""
        roles = set()
        for one, other in cables:
            if uplinks.get(one) and other in uplinks and not uplinks[other]:
                roles.add(_role(self._devices[one])["slug"])
        if roles:
            fabric.warn(
                f"devices of role {some(sorted(roles), 12)} are taken as hosts, but others reach a switch only through "
                "them; if they are switches, give each switch's role with --switch-role"
            )

    def _uplinks(self, cables: set[tuple[int, int]]) -> dict[int, set[Name]]:
        """Each host's switches. A host is any other device that has a host's role or is cabled to a switch."""
        uplinks: dict[int, set[Name]] = {}
        for number, device in self._devices.items():
            if number not in self._network_devices and _kind(device) is RoleKind.HOST:
                uplinks[number] = set()
        for one, other in cables:
            if other in self._switches and one not in self._network_devices:
                uplinks.setdefault(one, set()).add(self._switches[other])
        return uplinks

    def _report(self, fabric: Fabric, cabling: Cabling, name_counts: Counter[str | None]) -> None:
        roles = sorted({_role(self._devices[number])["slug"] for number in self._switches})
        fabric.note(f"the switches are the devices of role {some(roles, 12)}; --switch-role changes that")
        if nameless := name_counts[None] + name_counts[""]:
            fabric.warn(f"skipped {counted(nameless, 'host')} with no name")
        if repeated := sorted(name for name, count in name_counts.items() if name and count > 1):
            fabric.warn(f"skipped names that several hosts have, which --site may tell apart: {some(repeated, 5)}")
        if unracked := sorted(host for host, place in cabling.places.items() if not place[-1]):
            fabric.warn(f"in no rack, so no rack label: {some(unracked, 5)}")

    def _cables(self) -> set[tuple[int, int]]:
        """The ids of the devices at the ends of each working data path, in both orders."""
        found = set()
        for port in self._ports.values():
            for end in _far_ends(port):
                near, far = port["device"]["id"], end["device"]["id"]
                if end["id"] in self._ports and near in self._devices and far in self._devices:
                    if _is_data_port(self._ports[end["id"]]):
                        found |= {(near, far), (far, near)}
                elif not self._sites:
                    where = f"{port['device'].get('name')} {port.get('name')}"
                    problem = f"{where} leads to something that is not listed; the answer is not whole"
                    raise bad_input(problem, self._source)
        return found
