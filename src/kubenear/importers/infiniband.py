"""The output of ibnetdiscover."""

import re
from collections import Counter

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Name, bad_input
from kubenear.model.diagnostic import counted, quoted, some

_RECORD = re.compile(r'(Switch|Ca|Rt)\s+[0-9]+\s+"([^"]+)"\s*(?:#\s*"(.*)")?')
_PORT = re.compile(r'\[[0-9]+\][^"#]*"([^"]+)"\[[0-9]+\]')
_OTHER = re.compile(r"#|[a-z]+(id|guid)=|(Non-)?Chassis\b|Hostname:")
_MANAGED = re.compile(r"[A-Z0-9]+;(.+):[^:]*/([A-Z][0-9]+)(/U[0-9]+)?")
_NO_NAME = re.compile(r"(localhost|ubuntu|debian|linux|\(none\))(\..*)?", re.IGNORECASE)
_MANAGER = re.compile(r"ufm(?![a-z])", re.IGNORECASE)


def read_infiniband(text: str, file: str) -> Fabric:
    records: dict[str, tuple[str, str]] = {}
    cables: dict[tuple[str, str], int] = {}
    here = None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if found := _RECORD.match(line):
            here, records[found[2]] = found[2], (found[1], (found[3] or "").strip())
        elif here and (found := _PORT.match(line)):
            cables.setdefault((here, found[1]), number)
        elif line and not _OTHER.match(line):
            raise bad_input(f"{quoted(line)} is not a line of ibnetdiscover's output", file, number)
    for (one, other), number in cables.items():
        if (other, one) not in cables:
            raise bad_input(
                f"the other end of this cable, {other}, is not described; the dump is cut short", file, number
            )
    if not cables:
        raise bad_input("there is no cable in it", file)
    switches = _switch_names({guid: about for guid, (kind, about) in records.items() if kind != "Ca"})
    hosts = {guid: _host_name(about) for guid, (kind, about) in records.items() if kind == "Ca"}
    managers = {name for name in hosts.values() if name and _MANAGER.search(name)}
    cabling = Cabling()
    for one, other in cables:
        if one in switches and other in switches:
            cabling.join(switches[one], switches[other])
        elif other in switches and (host := hosts[one]) and host not in managers:
            cabling.plug(host, switches[other])
    fabric = cabling.fabric()
    # A switch's own in-network processor shows as an adapter.
    if unnamed := Counter(
        records[guid][1] for guid, host in hosts.items() if not host and "Aggregation Node" not in records[guid][1]
    ):
        kinds = some(quoted(" ".join(about.split())) for about in sorted(unnamed))
        fabric.warn(f"skipped {counted(unnamed.total(), 'adapter')} with no host's name in the description: {kinds}")
    if managers:
        fabric.note(f"skipped as the fabric's manager (UFM): {some(sorted(managers))}")
    return fabric


def _switch_names(descriptions: dict[str, str]) -> dict[str, Name]:
    """A managed switch calls itself `MF0;NAME:MODEL/U1`. Unmanaged ones all have their maker's words."""
    names = {}
    for guid, about in descriptions.items():
        found = _MANAGED.fullmatch(about)
        names[guid] = found[1] + ("" if found[2] == "U1" else f"-{found[2]}") if found else about
    uses = Counter(names.values())
    return {
        guid: Name(name if name and uses[name] == 1 and "Mellanox" not in name else guid)
        for guid, name in names.items()
    }


def _host_name(description: str) -> str | None:
    """A host that has named its adapter says `HOST DEVICE`."""
    words = description.split()
    return words[0] if 1 <= len(words) <= 2 and not _NO_NAME.fullmatch(words[0]) else None
