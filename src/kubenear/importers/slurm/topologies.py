"""From Slurm's switches or blocks to a fabric, whichever file they were written in."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from kubenear.importers.cabling import Cabling
from kubenear.importers.fabric import Fabric, Hub, Name, Vertex, bad_input
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.network import RACK

ONLY_TREES_AND_BLOCKS = "only trees and blocks are imported; give other distances as pairs, with `import csv`"


class Unit(NamedTuple):
    """A switch or a block, with its host lists expanded."""

    name: str
    nodes: list[str]
    children: list[str]
    """A switch's child switches."""
    line: int


def parse_block_sizes(text: str) -> list[int]:
    """The sizes in a comma-separated list. Raises ValueError."""
    texts = [each.strip() for each in text.split(",")]
    if all(re.fullmatch(r"[0-9]{1,9}", each) for each in texts):
        sizes = [int(each) for each in texts]
        if all(sizes) and all(larger > size and larger % size == 0 for size, larger in pairwise(sizes)):
            return sizes
    raise ValueError("must be whole numbers, each a multiple of the one before")


def tree_fabric(switches: Sequence[Unit], file: str) -> Fabric:
    """A switch may have neither nodes nor children, as Slurm allows for nodes that join later, but not both."""
    _check_units(switches, file)
    by_name = {each.name: each for each in switches}
    cabling = Cabling()
    for switch in switches:
        if switch.nodes and switch.children:
            problem = f"{quoted(switch.name)} has both child switches and nodes, which Slurm refuses"
            raise bad_input(f"{problem}; list each node under its leaf switch only", file, switch.line)
        for host in switch.nodes:
            cabling.plug(host, Name(switch.name))
        for child in switch.children:
            if child not in by_name:
                raise bad_input(f"there is no switch {quoted(child)}{did_you_mean(child, by_name)}", file, switch.line)
            cabling.join(Name(switch.name), Name(child))
    try:
        TopologicalSorter({each.name: each.children for each in switches}).prepare()
    except CycleError as error:
        name = min(error.args[1])
        raise bad_input(f"{quoted(name)} is below itself", file, by_name[name].line) from None
    return cabling.fabric()


def block_fabric(blocks: Sequence[Unit], sizes: Sequence[int], file: str) -> Fabric:
    """Blocks count as racks. Each size after the first joins a run of them, in the order of the file.

    With no sizes, the runs are the powers of two.
    """
    _check_units(blocks, file)
    block_of: dict[str, str] = {}
    for block in blocks:
        for host in block.nodes:
            if block_of.setdefault(host, block.name) != block.name:
                raise bad_input(f"{host} is in block {block_of[host]} too", file, block.line)
    fabric = Fabric((RACK,), hosts={host: (Name(name),) for host, name in block_of.items()})
    if sizes:
        runs = [size // sizes[0] for size in sizes[1:]]
    else:
        runs = [1 << power for power in range(1, len(blocks).bit_length())]
    if len(blocks) > 1:
        for number, block in enumerate(blocks):
            hubs = [Hub(Name(f"blocks-of-{run}-{number // run}")) for run in runs if run < len(blocks)]
            path: list[Vertex] = [(Name(block.name),), *hubs, Hub(Name("all-blocks"))]
            for below, above in pairwise(path):
                fabric.link(below, above)
    return fabric


def _check_units(units: Sequence[Unit], file: str) -> None:
    lines: dict[str, int] = {}
    for unit in units:
        if unit.name in lines:
            problem = f"{quoted(unit.name)} is defined twice; the first is on line {lines[unit.name]}"
            raise bad_input(problem, file, unit.line)
        lines[unit.name] = unit.line
    if not any(unit.nodes for unit in units):
        raise bad_input("no switch or block has nodes, so this describes no host", file)
