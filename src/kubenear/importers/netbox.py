"""Sites, racks and cables, from NetBox's devices and interfaces."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Name, Place, bad_input
from kubenear.model.diagnostic import counted, did_you_mean, quoted, some
from kubenear.model.labels import ZONE
from kubenear.model.network import RACK

Json = dict[str, Any]

_SWITCH_ROLE = re.compile(r"switch|router|\b(leaf|spine|superspine|tor|core|access|aggregation|distribution)\b")
_MANAGEMENT_ROLE = re.compile(r"\b(mgmt|management|oob|out of band|console|ipmi)\b")
_HOST_ROLE = re.compile(r"server|compute|hypervisor|\b(host|node|worker|gpu|k8s|kubernetes)\b")
_NOT_RUNNING = ("planned", "inventory", "offline", "failed", "decommissioning")


def read_netbox(
    rows: Callable[..., list[Json]], source: str, sites: Sequence[str], switch_roles: Sequence[str]
) -> Fabric:
    """`rows` gives a list of the API, by its name and filters."""
    filters = {"site": list(sites)} if sites else {}
    devices, ports = rows("devices", exclude="config_context", **filters), rows("interfaces", cabled="true", **filters)
    try:
        return _Inventory(devices, ports, source, sites, switch_roles).fabric()
    except (LookupError, TypeError, AttributeError) as error:
        raise bad_input(f"a device or an interface is not as NetBox 4 gives it: {error!r}", source) from error


def _role(device: Json) -> Json:
    role: Json = device.get("role") or device["device_role"]
    return role


def _words(device: Json) -> str:
    return re.sub(r"[\W_]+", " ", f"{_role(device)['slug']} {_role(device).get('name', '')}").lower()


def _is_data_port(port: Json) -> bool:
    return not port.get("mgmt_only") and port.get("enabled", True)


class _Inventory:
    def __init__(
        self, devices: list[Json], ports: list[Json], source: str, sites: Sequence[str], roles: Sequence[str]
    ) -> None:
        self._devices = {each["id"]: each for each in devices if not sites or each["site"]["slug"] in sites}
        self._ports, self._source, self._partial = {each["id"]: each for each in ports}, source, bool(sites)
        if not self._devices:
            raise bad_input("it shows no device" + (" at those sites" if sites else " to this token"), source)
        self._roles = {_role(each)["slug"] for each in self._devices.values()}
        for role in (each for each in roles if each not in self._roles):
            raise bad_input(
                f"--switch-role: no device has the role {quoted(role)}{did_you_mean(role, self._roles)}", source
            )
        self._gear = {
            number
            for number, each in self._devices.items()
            if _role(each)["slug"] in roles
            or (_SWITCH_ROLE.search(_words(each)) and not _HOST_ROLE.search(_words(each)))
        }
        self._switches = {
            number: Name(each["name"] or f"device-{number}", str(number))
            for number in self._gear
            for each in [self._devices[number]]
            if (_role(each)["slug"] in roles if roles else not _MANAGEMENT_ROLE.search(_words(each)))
            and (each.get("status") or {}).get("value") not in _NOT_RUNNING
        }

    def fabric(self) -> Fabric:
        if not self._switches:
            raise bad_input(
                f"no role looks like a switch's; name them with --switch-role, among {some(sorted(self._roles), 12)}",
                self._source,
            )
        cabling, uplinks = Cabling((ZONE, RACK)), dict[int, set[Name]]()
        for number, each in self._devices.items():
            if number not in self._gear and _HOST_ROLE.search(_words(each)) and "console" not in _words(each):
                uplinks[number] = set()
        for one, other in self._cables():
            if one in self._switches and other in self._switches:
                cabling.join(self._switches[one], self._switches[other])
            elif other in self._switches and one not in self._gear:
                uplinks.setdefault(one, set()).add(self._switches[other])
        uses = Counter(self._devices[number]["name"] for number in uplinks)
        for number, switches in uplinks.items():
            if (name := self._devices[number]["name"]) and uses[name] == 1:
                cabling.places[name], cabling.uplinks[name] = self._place(self._devices[number]), set()
                for switch in switches:
                    cabling.plug(name, switch)
        if not cabling.neighbours:
            raise bad_input("no connected cable reaches a switch, so there is no network to import", self._source)
        fabric = cabling.fabric()
        roles = sorted({_role(self._devices[number])["slug"] for number in self._switches})
        fabric.note(f"the switches are the devices of role {some(roles, 12)}; --switch-role changes that")
        if nameless := uses[None] + uses[""]:
            fabric.warn(f"skipped {counted(nameless, 'host')} with no name")
        if twice := sorted(name for name, count in uses.items() if name and count > 1):
            fabric.warn(f"skipped names that several hosts have, which --site may tell apart: {some(twice, 5)}")
        if unracked := sorted(host for host, place in cabling.places.items() if not place[-1]):
            fabric.warn(f"in no rack, so no rack label: {some(unracked, 5)}")
        return fabric

    @staticmethod
    def _place(device: Json) -> Place:
        rack = device.get("rack")
        return Name(device["site"]["slug"]), Name(rack["name"], str(rack["id"])) if rack else None

    def _cables(self) -> set[tuple[int, int]]:
        """Each device with those at the far ends of its working data paths, and the other way round."""
        found = set()
        for port in self._ports.values():
            whole = port.get("connected_endpoints_type") == "dcim.interface" and port.get(
                "connected_endpoints_reachable"
            )
            for end in port["connected_endpoints"] or () if whole and _is_data_port(port) else ():
                pair = port["device"]["id"], end["device"]["id"]
                if end["id"] in self._ports and self._devices.keys() >= set(pair):
                    found |= {pair, pair[::-1]} if _is_data_port(self._ports[end["id"]]) else set()
                elif not self._partial:
                    where = f"{port['device'].get('name')} {port.get('name')}"
                    raise bad_input(
                        f"{where} leads to something that is not listed; the answer is not whole", self._source
                    )
        return found
