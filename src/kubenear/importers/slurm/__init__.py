"""Slurm's topology.yaml and topology.conf, as a tree of switches or as blocks."""

import re

from kubenear.importers.fabric import Fabric, bad_input
from kubenear.importers.slurm.conf_file import read_conf
from kubenear.importers.slurm.host_lists import expand
from kubenear.importers.slurm.yaml_file import read_yaml

__all__ = ["expand", "read_slurm"]

_YAML_START = re.compile(r"[-%\[{]|[\w\"']+\s*:")


def read_slurm(text: str, file: str, topology: str | None = None) -> Fabric:
    """Tells the two formats apart by their content. `topology` picks one of those in a topology.yaml."""
    lines = (line.partition("#")[0].strip() for line in text.split("\n"))
    if _YAML_START.match(next(filter(None, lines), "")):
        return read_yaml(text, file, topology)
    if topology is not None:
        raise bad_input("--topology chooses among those of a topology.yaml, but this is a topology.conf", file)
    return read_conf(text, file)
