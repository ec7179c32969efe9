"""Slurm's topology.yaml, which lists one or more named topologies.

Every scalar is read as text, since a block may be called `010` and a node `n`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import yaml

from kubenear.importers.fabric import Fabric, bad_input
from kubenear.importers.slurm.host_lists import expand
from kubenear.importers.slurm.topologies import (
    ONLY_TREES_AND_BLOCKS,
    Unit,
    block_fabric,
    parse_block_sizes,
    tree_fabric,
)
from kubenear.model.diagnostic import InputError, did_you_mean, quoted, some

_IMPORTED_TYPES = ("tree", "block")
_TYPES = (*_IMPORTED_TYPES, "flat", "ring", "torus3d")
_NULL = ("", "~", "null", "Null", "NULL")
_TRUE = ("true", "yes", "y", "on", "1")
_FALSE = ("false", "no", "n", "off", "0")


class _Value(NamedTuple):
    """A part of the file. Each accessor raises InputError, with the line, if it has another form."""

    node: yaml.Node
    file: str
    key: str
    """What messages call it."""

    @property
    def line(self) -> int:
        return int(self.node.start_mark.line) + 1

    @property
    def is_empty(self) -> bool:
        """`scontrol show topoconf` writes what is unset as null or as an empty mapping."""
        return not self.node.value or self.node.value in _NULL

    def error(self, message: str) -> InputError:
        return bad_input(f"{self.key} {message}", self.file, self.line)

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("must be text, not a list or a mapping")
        return str(self.node.value).strip()

    def flag(self) -> bool:
        if self.text().lower() not in (*_TRUE, *_FALSE):
            raise self.error(f"must be true or false, not {quoted(self.text())}")
        return self.text().lower() in _TRUE

    def items(self) -> list["_Value"]:
        if not isinstance(self.node, yaml.SequenceNode):
            raise self.error("must be a list, with a dash before each item")
        return [_Value(each, self.file, f"an item of {self.key}") for each in self.node.value]

    def comma_separated(self) -> str:
        """The text, or the items of a list joined by commas."""
        if isinstance(self.node, yaml.SequenceNode):
            return ",".join(each.text() for each in self.items())
        return self.text()

    def fields(self, known: Sequence[str]) -> dict[str, "_Value"]:
        """The values of a mapping by their keys, without the empty ones."""
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(f"must be a mapping with {known[0]}")
        found: dict[str, _Value] = {}
        for key_node, value_node in self.node.value:
            written = _Value(key_node, self.file, "a key")
            key = written.text().lower()
            if key not in known:
                advice = did_you_mean(key, known) or f"; the keys here are {', '.join(known)}"
                raise bad_input(f"there is no key {quoted(written.text())}{advice}", self.file, written.line)
            if key in found:
                raise bad_input(f"{key} is given twice", self.file, written.line)
            found[key] = _Value(value_node, self.file, key)
        return {key: value for key, value in found.items() if not value.is_empty}


class _Topology(NamedTuple):
    name: str
    is_default: bool
    type: str
    definition: _Value


def read_yaml(text: str, file: str, wanted: str | None) -> Fabric:
    """Imports the topology called `wanted`, or else the one that stands out. Raises InputError."""
    topologies = [_topology(item) for document in _documents(text, file) for item in document.items()]
    chosen = _choose(topologies, wanted, file)
    if chosen.type == "tree":
        fields = chosen.definition.fields(("switches",))
        fabric = tree_fabric(_units(fields.get("switches"), ("switch", "children", "nodes")), file)
    elif chosen.type == "block":
        fields = chosen.definition.fields(("blocks", "block_sizes"))
        blocks = _units(fields.get("blocks"), ("block", "nodes"))
        fabric = block_fabric(blocks, _sizes(fields.get("block_sizes")), file)
    else:
        problem = f"{quoted(chosen.name)} is a {chosen.type} topology, but {ONLY_TREES_AND_BLOCKS}"
        raise bad_input(problem, file, chosen.definition.line)
    if wanted is None and len(topologies) > 1:
        others = _described([each for each in topologies if each is not chosen])
        fabric.note(f"read topology {_described([chosen])}, not {others}; --topology changes that")
    return fabric


def _documents(text: str, file: str) -> list[_Value]:
    try:
        documents = [_Value(node, file, "the topologies") for node in yaml.compose_all(text, yaml.BaseLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        advice = "; use spaces, not tabs" if line and "\t" in "".join(text.split("\n")[line - 1 : line]) else ""
        raise bad_input(f"this is not valid YAML: {error.problem}{advice}", file, line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise bad_input("this is not valid YAML: it has a control character", file, line) from None
    except RecursionError:
        raise bad_input("this is nested too deeply to be a topology.yaml", file) from None
    return [each for each in documents if not each.is_empty]


def _topology(item: _Value) -> _Topology:
    fields = item.fields(("topology", "cluster_default", *_TYPES))
    if "topology" not in fields:
        raise item.error("needs a name, under `topology`")
    name = fields["topology"].text()
    if "flat" in fields and isinstance(fields["flat"].node, yaml.ScalarNode) and not fields["flat"].flag():
        del fields["flat"]
    types = [each for each in _TYPES if each in fields]
    if len(types) != 1:
        problem = f"{quoted(name)} needs exactly one of {', '.join(_TYPES)}, but has {' and '.join(types) or 'none'}"
        raise bad_input(problem, item.file, item.line)
    is_default = "cluster_default" in fields and fields["cluster_default"].flag()
    return _Topology(name, is_default, types[0], fields[types[0]])


def _choose(topologies: list[_Topology], wanted: str | None, file: str) -> _Topology:
    """Without `wanted`, it is the cluster's default if that can be imported, or else the only one that can."""
    by_name: dict[str, _Topology] = {}
    for each in topologies:
        if by_name.setdefault(each.name, each) is not each:
            raise bad_input(f"topology {quoted(each.name)} is defined twice", file, each.definition.line)
    if not topologies:
        raise bad_input("it lists no topology", file)
    if wanted is not None:
        if wanted not in by_name:
            raise bad_input(f"--topology: there is no {quoted(wanted)}, only {_described(topologies)}", file)
        return by_name[wanted]
    default = next((each for each in topologies if each.is_default), None)
    if default and default.type in _IMPORTED_TYPES:
        return default
    usable = [each for each in topologies if each.type in _IMPORTED_TYPES]
    if len(usable) > 1:
        raise bad_input(f"choose one of {_described(usable)} with --topology", file)
    return usable[0] if usable else default or topologies[0]


def _described(topologies: list[_Topology]) -> str:
    return some((f"{each.name} ({each.type})" for each in topologies), 8)


def _units(listed: _Value | None, keys: Sequence[str]) -> list[Unit]:
    """The first of `keys` holds a unit's name."""
    if listed is None:
        return []
    units = []
    for item in listed.items():
        fields = item.fields(keys)
        if keys[0] not in fields:
            raise item.error(f"needs a name, under `{keys[0]}`")
        units.append(
            Unit(fields[keys[0]].text(), _names(fields.get("nodes")), _names(fields.get("children")), item.line)
        )
    return units


def _names(host_list: _Value | None) -> list[str]:
    if host_list is None:
        return []
    text = host_list.comma_separated()
    try:
        return expand(text)
    except ValueError as error:
        raise host_list.error(f"{quoted(text)}: {error}") from None


def _sizes(sizes: _Value | None) -> list[int]:
    if sizes is None:
        return []
    try:
        return parse_block_sizes(sizes.comma_separated())
    except ValueError as error:
        raise sizes.error(str(error)) from None
