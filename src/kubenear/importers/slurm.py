"""Slurm's topology.conf, as a tree of switches or as blocks."""

import re
from collections.abc import Iterator
from itertools import pairwise, product
from math import prod

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Hub, Name, Vertex, bad_input
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.network import RACK

_MOST_NAMES = 1_000_000
_KEYS = ("SwitchName", "Switches", "Nodes", "LinkSpeed", "BlockName", "BlockSizes")
_KEY_BY_LOWER_CASE = {key.lower(): key for key in _KEYS}
_KEYS_BY_KIND = {
    "SwitchName": {"SwitchName", "Switches", "Nodes", "LinkSpeed"},
    "BlockName": {"BlockName", "Nodes", "BlockSizes"},
}
_SETTING = re.compile(r'\s*([^\s=]+)\s*=\s*("[^"]*"|[^\s=]*(?=\s|$))')
_HOST = re.compile(r"(?:[^][,\s]|\[[^][]*\])+")
_RANGE = re.compile(r"\s*([0-9]{1,12})(?:-([0-9]{1,12}))?\s*")


def expand(hosts: str) -> list[str]:
    """The names in a host list such as `r[1-2]n[08-10],login`. Raises ValueError."""
    if _HOST.sub("", hosts).strip(", "):
        raise ValueError("its brackets do not pair up")
    names: list[str] = []
    for pattern in _HOST.findall(hosts):
        pieces = re.split(r"\[([^]]*)\]", pattern)
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        if len(names) + prod(map(len, choices)) > _MOST_NAMES:
            raise ValueError(f"it names more than {_MOST_NAMES:,} hosts")
        names += map("".join, product(*choices))
    return names


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for each in ranges.split(","):
        found = _RANGE.fullmatch(each)
        values = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not found or not values:
            raise ValueError(f"{quoted(each)} is not a number or a rising range")
        if len(numbers) + values[-1] - values[0] > _MOST_NAMES:
            raise ValueError(f"it names more than {_MOST_NAMES:,} hosts")
        numbers += (str(number).zfill(len(found[1])) for number in values)
    return numbers


class _Line(dict[str, str]):
    """One line's settings, by their keys as the manual spells them."""

    def __init__(self, text: str, file: str, number: int) -> None:
        self.file = file
        self.number = number
        position = 0
        while position < len(text):
            found = _SETTING.match(text, position)
            if not found:
                advice = "; put the included file's lines here" if text.lower().startswith("include") else ""
                raise self.error(f"{quoted(text[position:].strip())} is not KEY=VALUE{advice}")
            self._add(found[1], found[2].strip('"'))
            position = found.end()

    def _add(self, written_key: str, value: str) -> None:
        key = _KEY_BY_LOWER_CASE.get(written_key.lower())
        if key is None:
            raise self.error(f"there is no key {quoted(written_key)}{did_you_mean(written_key, _KEYS)}")
        if key in self:
            raise self.error(f"{key} is given twice")
        if not value:
            raise self.error(f"{key} is empty")
        self[key] = value

    def error(self, message: str) -> Exception:
        return bad_input(message, self.file, self.number)

    def names(self, key: str) -> list[str]:
        try:
            return expand(self.get(key, ""))
        except ValueError as error:
            raise self.error(f"{key}={quoted(self[key])}: {error}") from error


def _lines(text: str, file: str) -> Iterator[_Line]:
    """Drops comments and blank lines. A line that ends in a backslash is joined to the next, under its own number."""
    continued = ""
    first_number = 0
    for number, written in enumerate([*text.split("\n"), ""], 1):
        if not continued:
            first_number = number
        line = written.partition("#")[0].strip()
        if line.endswith("\\"):
            continued += line[:-1]
        elif whole := (continued + line).strip():
            continued = ""
            yield _Line(whole, file, first_number)


def read_slurm(text: str, file: str) -> Fabric:
    lines = list(_lines(text, file))
    kind = "BlockName" if any("BlockName" in line for line in lines) else "SwitchName"
    named: dict[str, _Line] = {}
    for line in lines:
        if misplaced := sorted(line.keys() - _KEYS_BY_KIND[kind]):
            raise line.error(f"{misplaced[0]} does not belong in a file of {kind} lines")
        if line.keys() == {"BlockSizes"}:
            continue
        if kind not in line:
            raise line.error(f"{kind} is required")
        name = line[kind]
        if name in named:
            raise line.error(f"{quoted(name)} is defined twice; the first is on line {named[name].number}")
        named[name] = line
    if not any("Nodes" in line for line in named.values()):
        raise bad_input("no line has Nodes, so this describes no host", file)
    return _blocks(named, lines) if kind == "BlockName" else _tree(named)


def _tree(switches: dict[str, _Line]) -> Fabric:
    cabling = Cabling()
    for name, line in switches.items():
        if not line.keys() & {"Nodes", "Switches"}:
            raise line.error(f"{quoted(name)} needs Nodes or Switches")
        for host in line.names("Nodes"):
            cabling.plug(host, Name(name))
        for child in line.names("Switches"):
            if child not in switches:
                raise line.error(f"there is no switch {quoted(child)}{did_you_mean(child, switches)}")
            cabling.join(Name(name), Name(child))
    return cabling.fabric()


def _blocks(blocks: dict[str, _Line], lines: list[_Line]) -> Fabric:
    """Blocks count as racks. Each of the larger sizes joins a run of them, in the order of the file."""
    block_of: dict[str, str] = {}
    for name, line in blocks.items():
        for host in line.names("Nodes"):
            if block_of.setdefault(host, name) != name:
                raise line.error(f"{host} is in block {block_of[host]} too")
    fabric = Fabric((RACK,), hosts={host: (Name(name),) for host, name in block_of.items()})
    runs = [run for run in _run_lengths(len(blocks), lines) if run < len(blocks)]
    if len(blocks) > 1:
        for number, name in enumerate(blocks):
            hubs = [Hub(Name(f"blocks-of-{run}-{number // run}")) for run in runs]
            path: list[Vertex] = [(Name(name),), *hubs, Hub(Name("all-blocks"))]
            for below, above in pairwise(path):
                fabric.link(below, above)
    return fabric


def _run_lengths(block_count: int, lines: list[_Line]) -> list[int]:
    """How many blocks each larger size spans: as the last BlockSizes has it, or else in powers of two."""
    runs = [1 << power for power in range(1, block_count.bit_length())]
    for line in lines:
        if "BlockSizes" in line:
            base, *larger = _block_sizes(line)
            runs = [size // base for size in larger]
    return runs


def _block_sizes(line: _Line) -> list[int]:
    texts = line["BlockSizes"].split(",")
    if all(re.fullmatch(r"[0-9]{1,9}", each) for each in texts):
        sizes = [int(each) for each in texts]
        if all(sizes) and all(larger > size and larger % size == 0 for size, larger in pairwise(sizes)):
            return sizes
    raise line.error("BlockSizes must be whole numbers, each a multiple of the one before")
