"""Slurm's topology.conf."""

import re
from collections.abc import Iterator

from kubenear.importers.fabric import Fabric, bad_input
from kubenear.importers.slurm.host_lists import expand
from kubenear.importers.slurm.topologies import (
    ONLY_TREES_AND_BLOCKS,
    Unit,
    block_fabric,
    parse_block_sizes,
    tree_fabric,
)
from kubenear.model.diagnostic import did_you_mean, quoted

_KEYS = ("SwitchName", "Switches", "Nodes", "LinkSpeed", "BlockName", "BlockSizes")
_KEY_BY_LOWER_CASE = {key.lower(): key for key in _KEYS}
_KEYS_BY_KIND = {
    "SwitchName": {"SwitchName", "Switches", "Nodes", "LinkSpeed"},
    "BlockName": {"BlockName", "Nodes", "BlockSizes"},
}
_SETTING = re.compile(r'\s*([^\s=]+)\s*=\s*("[^"]*"|[^\s=]*(?=\s|$))')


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
        if written_key.lower() == "ringname":
            raise self.error(f"this is a ring topology, but {ONLY_TREES_AND_BLOCKS}")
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


def read_conf(text: str, file: str) -> Fabric:
    """Raises InputError."""
    lines = list(_lines(text, file))
    kind = "BlockName" if any("BlockName" in line for line in lines) else "SwitchName"
    units = []
    sizes: list[int] = []
    for line in lines:
        if misplaced := sorted(line.keys() - _KEYS_BY_KIND[kind]):
            raise line.error(f"{misplaced[0]} does not belong in a file of {kind} lines")
        if "BlockSizes" in line:
            try:
                sizes = parse_block_sizes(line["BlockSizes"])
            except ValueError as error:
                raise line.error(f"BlockSizes {error}") from None
        if kind in line:
            units.append(Unit(line[kind], line.names("Nodes"), line.names("Switches"), line.number))
        elif line.keys() != {"BlockSizes"}:
            raise line.error(f"{kind} is required")
    return block_fabric(units, sizes, file) if kind == "BlockName" else tree_fabric(units, file)
