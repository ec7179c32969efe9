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
_SETTING = re.compile(r'\s*([^\s=]+)\s*=\s*("[^"]*"|[^\s=]*(?=\s|$))')
_HOST = re.compile(r"(?:[^][,\s]|\[[^][]*\])+")
_RANGE = re.compile(r"\s*([0-9]{1,12})(?:-([0-9]{1,12}))?\s*")


def expand(hosts: str) -> list[str]:
    """A host list such as `r[1-2]n[08-10],login`. Raises ValueError."""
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
        if not (found := _RANGE.fullmatch(each)) or (last := int(found[2] or found[1])) < int(found[1]):
            raise ValueError(f"{quoted(each)} is not a number or a rising range")
        if len(numbers) + last - int(found[1]) > _MOST_NAMES:
            raise ValueError(f"it names more than {_MOST_NAMES:,} hosts")
        numbers += (str(number).zfill(len(found[1])) for number in range(int(found[1]), last + 1))
    return numbers


class _Line(dict[str, str]):
    def __init__(self, text: str, file: str, number: int) -> None:
        self.file, self.number, end = file, number, 0
        known = {key.lower(): key for key in _KEYS}
        while end < len(text):
            if not (found := _SETTING.match(text, end)):
                advice = "; put the included file's lines here" if text.lower().startswith("include") else ""
                raise self.error(f"{quoted(text[end:].strip())} is not KEY=VALUE{advice}")
            if (key := known.get(found[1].lower())) is None or key in self:
                raise self.error(
                    f"{key} is given twice"
                    if key
                    else f"there is no key {quoted(found[1])}{did_you_mean(found[1], _KEYS)}"
                )
            if not (value := found[2].strip('"')):
                raise self.error(f"{key} is empty")
            self[key], end = value, found.end()

    def error(self, message: str) -> Exception:
        return bad_input(message, self.file, self.number)

    def names(self, key: str) -> list[str]:
        try:
            return expand(self.get(key, ""))
        except ValueError as error:
            raise self.error(f"{key}={quoted(self[key])}: {error}") from error


def _lines(text: str, file: str) -> Iterator[_Line]:
    pending, first = "", 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first, line = first if pending else number, line.partition("#")[0].strip()
        if line.endswith("\\"):
            pending += line[:-1]
        elif whole := (pending + line).strip():
            pending = ""
            yield _Line(whole, file, first)


def read_slurm(text: str, file: str) -> Fabric:
    lines = list(_lines(text, file))
    kind = "BlockName" if any("BlockName" in line for line in lines) else "SwitchName"
    allowed = {"BlockName", "Nodes", "BlockSizes"} if kind == "BlockName" else {*_KEYS[:4]}
    named: dict[str, _Line] = {}
    for line in lines:
        if stray := sorted(line.keys() - allowed):
            raise line.error(f"{stray[0]} does not belong in a file of {kind} lines")
        if kind not in line and line.keys() != {"BlockSizes"}:
            raise line.error(f"{kind} is required")
        if kind in line and (first := named.setdefault(line[kind], line)) is not line:
            raise line.error(f"{quoted(line[kind])} is defined twice; the first is on line {first.number}")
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
    fabric = Fabric((RACK,))
    for name, line in blocks.items():
        for host in line.names("Nodes"):
            if (first := fabric.hosts.setdefault(host, (Name(name),))) != (Name(name),):
                raise line.error(f"{host} is in block {first[0].text if first[0] else ''} too")
    runs = [1 << power for power in range(1, len(blocks).bit_length())]
    for line in (each for each in lines if "BlockSizes" in each):
        sizes = [int(each) if re.fullmatch(r"[0-9]{1,9}", each) else 0 for each in line["BlockSizes"].split(",")]
        if not all(sizes) or any(larger <= size or larger % size for size, larger in pairwise(sizes)):
            raise line.error("BlockSizes must be whole numbers, each a multiple of the one before")
        runs = [size // sizes[0] for size in sizes[1:]]
    for number, name in enumerate(blocks if len(blocks) > 1 else ()):
        below: Vertex = (Name(name),)
        for above in (*(f"blocks-of-{run}-{number // run}" for run in runs if run < len(blocks)), "all-blocks"):
            fabric.link(below, below := Hub(Name(above)))
    return fabric
