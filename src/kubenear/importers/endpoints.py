"""Which domain each source and target of a measurement is in."""

import ipaddress
import re
from collections import Counter
from collections.abc import Collection, Sequence

from kubenear.importers.fabric import Fabric, Name, Place, place_of
from kubenear.importers.hosts import match
from kubenear.importers.spelling import domain_names, match_names
from kubenear.model.diagnostic import Diagnostic, InputError, counted, did_you_mean, level_noun, quoted, some
from kubenear.model.labels import HOSTNAME
from kubenear.model.node import Node
from kubenear.topology.domains import NOWHERE, Domains, path_parts

_ADDRESS = re.compile(r"(?:[a-z]+://)?(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:/]+))(?::[0-9]+)?(?:/.*)?")


def without_port(name: str) -> str:
    """The host in `HOST:PORT` or in a URL. Any other name is kept whole."""
    found = _ADDRESS.fullmatch(name) if ":" in name else None
    if found is None:
        return name
    return found["ipv6"] or found["host"]


def own_places(names: Collection[str]) -> dict[str, Place]:
    """Without Nodes, each name is a domain's."""
    return {name: place_of(without_port(name)) for name in names}


def checked_level(domains: Domains, wanted: str) -> str:
    """The key of the level that `--level` names, by its key or by its last part. Raises InputError."""
    keys = [key for key in domains.carried if wanted in (key, level_noun(key), key.rpartition("/")[2])]
    if len(keys) == 1:
        return keys[0]
    if any(wanted in labels for labels in domains.labels):
        raise InputError(f"--level: {wanted} is not one of the levels; list them, widest first, with --levels")
    advice = did_you_mean(wanted, domains.carried) or f"; they carry {', '.join(domains.carried) or 'none'}"
    raise InputError(f"--level: the Nodes carry no one level {quoted(wanted)}{advice}")


class Endpoints:
    """The sources and the targets, each matched to a Node or else to a domain of the Nodes' labels."""

    def __init__(self, sides: Sequence[Collection[str]], nodes: Sequence[Node], domains: Domains) -> None:
        """`sides` holds the sources and the targets apart, since they may write one Node in two ways."""
        self._domains = domains
        self._names = {name for side in sides for name in side}
        self._rows: dict[str, int] = {}
        """For each name that is a Node's, its place in the list of Nodes."""
        self._named_domains: dict[str, tuple[str, int]] = {}
        """For each other name that is a domain's, the level and the number."""
        row_of = {node.name: row for row, node in enumerate(nodes)}
        known = domain_names(domains)
        for side in sides:
            matched = match({without_port(name) for name in side}, nodes)
            for name in side:
                if without_port(name) in matched:
                    self._rows[name] = row_of[matched[without_port(name)].name]
            others = {tuple(name.split("/")) for name in side if name not in self._rows}
            for parts, spelling in match_names(others, known).items():
                found = domains.named("/".join(spelling))
                if len(found) == 1:
                    self._named_domains["/".join(parts)] = found[0]

    def default_level(self) -> str:
        """The level that most names are domains of. For Nodes, it is the narrowest level above the hostname."""
        if len(self._named_domains) > len(self._rows):
            counts = Counter(key for key, _ in self._named_domains.values())
            return max(self._domains.carried, key=lambda key: counts[key])
        above_hosts = [key for key in self._domains.carried if key != HOSTNAME]
        return above_hosts[-1] if above_hosts else HOSTNAME

    def places(self, fabric: Fabric, key: str, most_listed: int) -> dict[str, Place]:
        """Each name's domain at level `key`. Those in none are warned of in `fabric`. Raises InputError."""
        numbers = {name: self._domains.level(key).of_node.item(row) for name, row in self._rows.items()}
        for name, (own_key, number) in self._named_domains.items():
            if own_key == key:
                numbers[name] = number
            elif key in self._domains.wider(own_key):
                numbers[name] = self._domains.parents(own_key, key).item(number)
            else:
                numbers[name] = NOWHERE
        if unmatched := sorted(self._names - numbers.keys()):
            problem = f"no one Node or domain for {counted(len(unmatched), 'name')}: {some(unmatched, most_listed)}"
            if any(map(_is_ip_address, unmatched)):
                problem += "; to turn addresses into Nodes' names, join the query with kube_node_info"
            if not numbers:
                raise InputError([*fabric.findings, Diagnostic("error", problem)])
            fabric.warn(problem)
        if outside := sorted(name for name, number in numbers.items() if number == NOWHERE):
            fabric.warn(f"skipped as in no one {level_noun(key)}: {some(outside, most_listed)}")
        domains = level_places(self._domains, key)
        return {name: domains[number] for name, number in numbers.items() if number != NOWHERE}


def level_places(domains: Domains, key: str) -> list[Place]:
    """Each domain of a level, under the shortest name that a matrix can use for it. Raises InputError."""
    level = domains.level(key)
    places: list[Place] = []
    for number, path in enumerate(level.paths):
        parts = path_parts(path)
        endings = (parts[-length:] for length in range(1, len(parts) + 1))
        name = next((each for each in endings if domains.named("/".join(each)) == [(key, number)]), None)
        if name is None:
            problem = f"no name in a matrix means only the {level_noun(key)} {level.full_name(number)}"
            raise InputError(f"{problem}, since another domain's path ends the same way; relabel one of them")
        places.append(tuple(map(Name, name)))
    return places


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(without_port(name))
    except ValueError:
        return False
    return True
