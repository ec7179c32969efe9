"""The output of ibnetdiscover."""

import re
from collections import Counter
from typing import NamedTuple

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Name, bad_input
from kubenear.model.diagnostic import counted, quoted, some

_RECORD = re.compile(r'(Switch|Ca|Rt)\s+[0-9]+\s+"([^"]+)"\s*(?:#\s*"(.*)")?')
_PORT = re.compile(r'\[[0-9]+\][^"#]*"([^"]+)"\[[0-9]+\](?:[^#]*#\s*"(.*)")?')
_OTHER = re.compile(r"#|[a-z]+(id|guid)=|(Non-)?Chassis\b|Hostname:")
_MANAGED = re.compile(r"[A-Z0-9]+;(.+):[^:]*/([A-Z][0-9]+)(/U[0-9]+)?")
_NO_NAME = re.compile(r"(localhost|ubuntu|debian|linux|\(none\))(\..*)?", re.IGNORECASE)
_MANAGER = re.compile(r"ufm(?![a-z])", re.IGNORECASE)


class _Dump(NamedTuple):
    switches: dict[str, str]
    """The descriptions of the switches and routers, by GUID."""
    adapters: dict[str, str]
    """The descriptions of the hosts' adapters, by GUID."""
    cables: list[tuple[str, str]]
    """The GUIDs at the ends of each, in both orders."""


def read_infiniband(text: str, file: str) -> Fabric:
    dump = _parse(text, file)
    switches = _switch_names(dump.switches)
    hosts = {guid: _host_name(description) for guid, description in dump.adapters.items()}
    managers = {name for name in hosts.values() if name and _MANAGER.search(name)}
    cabling = Cabling()
    for one, other in dump.cables:
        if other not in switches:
            continue
        host = hosts.get(one)
        if one in switches:
            cabling.join(switches[one], switches[other])
        elif host and host not in managers:
            cabling.plug(host, switches[other])
    fabric = cabling.fabric()
    _warn_of_unnamed_adapters(fabric, dump)
    if managers:
        fabric.note(f"skipped as the fabric's manager (UFM): {some(sorted(managers))}")
    return fabric


def _parse(text: str, file: str) -> _Dump:
    kinds: dict[str, str] = {}
    descriptions: dict[str, str] = {}
    mapped: dict[str, str] = {}
    cable_lines: dict[tuple[str, str], int] = {}
    guid = None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        port = _PORT.match(line)
        if record := _RECORD.match(line):
            kind, guid, description = record.groups(default="")
            kinds[guid] = kind
            descriptions[guid] = description.strip()
        elif guid and port:
            cable_lines.setdefault((guid, port[1]), number)
            if port[2]:
                mapped[port[1]] = port[2].strip()
        elif line and not _OTHER.match(line):
            raise bad_input(f"{quoted(line)} is not a line of ibnetdiscover's output", file, number)
    _require_whole_cables(cable_lines, file)
    _apply_name_map(descriptions, mapped, kinds)
    return _Dump(
        switches={guid: descriptions[guid] for guid, kind in kinds.items() if kind != "Ca"},
        adapters={guid: descriptions[guid] for guid, kind in kinds.items() if kind == "Ca"},
        cables=list(cable_lines),
    )


def _apply_name_map(descriptions: dict[str, str], mapped: dict[str, str], kinds: dict[str, str]) -> None:
    """Gives each adapter the description in `mapped`, from its switch's port line, if that names a host.

    With `--node-name-map`, ibnetdiscover writes an adapter's mapped name there, and not in the adapter's own record.
    """
    switch_names = {name for guid, name in mapped.items() if kinds[guid] != "Ca"}
    for guid, name in mapped.items():
        if name not in switch_names and _host_name(name):
            descriptions[guid] = name


def _require_whole_cables(cable_lines: dict[tuple[str, str], int], file: str) -> None:
    """A whole dump describes each cable from both of its ends."""
    if not cable_lines:
        raise bad_input("there is no cable in it", file)
    for (one, other), number in cable_lines.items():
        if (other, one) not in cable_lines:
            problem = f"the other end of this cable, {other}, is not described; the dump is cut short"
            raise bad_input(problem, file, number)


def _warn_of_unnamed_adapters(fabric: Fabric, dump: _Dump) -> None:
    # A switch's own in-network processor shows as an adapter.
    unnamed = [each for each in dump.adapters.values() if not _host_name(each) and "Aggregation Node" not in each]
    if unnamed:
        kinds = some(quoted(" ".join(each.split())) for each in sorted(set(unnamed)))
        fabric.warn(f"skipped {counted(len(unnamed), 'adapter')} with no host's name in the description: {kinds}")


def _switch_names(descriptions: dict[str, str]) -> dict[str, Name]:
    """A name for each GUID. A switch with no name of its own goes by the GUID.

    A managed switch calls itself `MF0;NAME:MODEL/U1`. Unmanaged ones all have their maker's description.
    """
    names = {}
    for guid, description in descriptions.items():
        if managed := _MANAGED.fullmatch(description):
            name, unit = managed[1], managed[2]
            names[guid] = name if unit == "U1" else f"{name}-{unit}"
        else:
            names[guid] = description
    uses = Counter(names.values())
    return {
        guid: Name(name if name and uses[name] == 1 and "Mellanox" not in name else guid)
        for guid, name in names.items()
    }


def _host_name(description: str) -> str | None:
    """The host in a description of the form `HOST DEVICE`, unless it is a default name such as localhost."""
    words = description.split()
    return words[0] if 1 <= len(words) <= 2 and not _NO_NAME.fullmatch(words[0]) else None
