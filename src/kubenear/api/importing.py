"""An import from end to end: read the source, name what it holds, match it to the Nodes, and make the texts."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from kubenear.importers.fabric import Fabric
from kubenear.importers.hosts import node_labels
from kubenear.importers.naming import Naming
from kubenear.importers.output import labels_text, matrix_of, matrix_text, summary
from kubenear.importers.spelling import keep_label_spellings, respell_names
from kubenear.inputs import InputOptions, gather, read_scheduler_config
from kubenear.model.diagnostic import Diagnostic, InputError, counted
from kubenear.model.network import DEFAULT_LEVELS, Matrix
from kubenear.model.node import Node
from kubenear.topology.domains import Domains
from kubenear.topology.presets import expand_preset


class ImportOptions(NamedTuple):
    """The options that every source has."""

    output: str
    metric: str
    everything: bool
    nodes: InputOptions
    """Where the Nodes come from, if they are asked for, and `--levels`."""

    @property
    def most_listed(self) -> int:
        """How many unmatched names a warning lists."""
        return sys.maxsize if self.everything else 10

    @property
    def has_nodes(self) -> bool:
        return bool(self.nodes.files or self.nodes.live or self.nodes.names_cluster)


class Imported(NamedTuple):
    matrix: str
    labels: str
    findings: list[Diagnostic]
    """The notes and warnings."""


class KnownNodes(NamedTuple):
    """What the cluster, or the files of `-f`, hold."""

    nodes: list[Node]
    levels: tuple[str, ...]
    """Those in force, which may be a preset's name."""
    matrix: Matrix | None

    def domains(self) -> Domains:
        labels = [node.labels for node in self.nodes]
        return Domains(expand_preset(self.levels, labels), labels)


def check_options(options: ImportOptions) -> None:
    """Raises InputError."""
    read_scheduler_config(InputOptions(levels=options.nodes.levels))
    if not options.metric:
        raise InputError("--metric is empty")


def read_nodes(options: ImportOptions) -> KnownNodes | None:
    """None if no option asks for the Nodes."""
    if not options.has_nodes:
        return None
    gathered = gather(options.nodes)
    matrix = gathered.inventory.matrix
    levels = gathered.rules.levels or (matrix.levels if matrix else None) or DEFAULT_LEVELS
    return KnownNodes(list(gathered.inventory.nodes), tuple(levels), matrix)


def convert(source: str, read: Callable[[], Fabric], options: ImportOptions, with_labels: bool) -> Imported:
    """Calls `read` only once the options are known to be valid. Raises a KubenearError."""
    check_options(options)
    fabric = read()
    if with_labels and not fabric.hosts:
        raise InputError([*fabric.findings, Diagnostic("error", "the source names no host, so there are no labels")])
    levels = options.nodes.levels
    if levels and fabric.levels:
        _replace_levels(fabric, levels)
    known = read_nodes(options)
    if not fabric.levels:
        fabric.cluster_levels = known.levels if known else levels
        if known:
            respell_names(fabric, known.nodes, known.domains(), options.most_listed)
    elif known:
        keep_label_spellings(fabric, known.nodes)

    naming = Naming(fabric)
    labels = ""
    if fabric.hosts and known:
        labels = labels_text(node_labels(fabric, naming, known.nodes, options.everything))
    elif with_labels:
        fabric.warn(
            "the hosts are not matched to Nodes, and kubectl would create any that is missing; add --live or -f"
        )
        labels = labels_text(node_labels(fabric, naming, None, options.everything))
    elif naming.has_changed_names and not fabric.levels and not known:
        fabric.warn("the Nodes' labels may spell these names in another way; add --live or -f to match them")
    return Imported(finished_matrix(source, fabric, naming, options), labels, fabric.findings)


def finished_matrix(source: str, fabric: Fabric, naming: Naming, options: ImportOptions) -> str:
    """The matrix in the form that was asked for. A summary is added to the fabric's notes."""
    document = matrix_of(fabric, naming, source, options.metric)
    text = matrix_text(document, options.output, fabric)
    fabric.note(summary(fabric, document))
    return text


def _replace_levels(fabric: Fabric, levels: tuple[str, ...]) -> None:
    if len(levels) != len(fabric.levels):
        known = f"{counted(len(fabric.levels), 'level')}: {','.join(fabric.levels)}"
        raise InputError(f"--levels must give one key for each of the source's, and it has {known}")
    fabric.levels = levels
