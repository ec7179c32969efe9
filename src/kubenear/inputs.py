"""Gathering what a command is asked about: files, standard input and the cluster."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.manifests.catalog import Catalog
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.readers.field import Keep
from kubenear.manifests.readers.matrix import read_matrix_file
from kubenear.manifests.sources import Sources
from kubenear.manifests.syntax.encoding import is_binary, to_utf8
from kubenear.manifests.syntax.limits import MOST_BYTES
from kubenear.model.diagnostic import Diagnostic, InputError, quoted
from kubenear.model.identity import GroupKind
from kubenear.model.inventory import Inventory
from kubenear.model.labels import is_label_key
from kubenear.model.network import Matrix
from kubenear.model.profile import Profile
from kubenear.results.placement import Progress

if TYPE_CHECKING:
    from kubenear.kube.listing import Listing

_SUFFIXES = (".json", ".yaml", ".yml")
_STDIN = "<stdin>"
_CHUNK_BYTES = 16 << 20
_Reader = Callable[[str, list[Diagnostic]], bytes | None]


class InputOptions(Struct, frozen=True, kw_only=True):
    files: tuple[str, ...] = ()
    recursive: bool = False
    namespace: str | None = None
    live: bool = False
    kubeconfig: str | None = None
    context: str | None = None
    matrix: str | None = None
    levels: tuple[str, ...] | None = None
    config: str | None = None
    needs_nodes: bool = False
    """Read the cluster too if the files hold no node."""
    matrix_will_do: bool = False
    """A matrix is input enough. With `matrix` alone, the cluster is read only if it is asked for."""
    keep: Keep | None = None
    """Which objects advice needs as they were written."""
    linting: bool = False
    """A mistake inside an object is a finding, and no reason to stop."""


class SchedulerConfig(Struct, frozen=True):
    """What the options say about how to decide, whatever the cluster."""

    profiles: list[Profile]
    matrix: Matrix | None
    levels: tuple[str, ...] | None
    warnings: list[Diagnostic]


class Gathered(Struct, frozen=True):
    inventory: Inventory
    rules: SchedulerConfig
    namespace: str
    """That of objects and names that give none."""
    warnings: list[Diagnostic]
    served_pods: frozenset[str] = frozenset()
    """The keys of the pending pods that came from the cluster."""
    sources: Sources | None = None


def read_scheduler_config(options: InputOptions) -> SchedulerConfig:
    """Raises InputError."""
    rules = _rules(options, _read)
    _raise_on_errors(rules.warnings)
    return rules


def gather(options: InputOptions, progress: Progress | None = None) -> Gathered:
    """Raises InputError, with all that is wrong in any of the files, or ClusterError."""
    if not options.needs_nodes or options.live or not options.files:
        return _gather(options, _read, progress)
    kept: dict[str, bytes | None] = {}

    def read_once(path: str, findings: list[Diagnostic]) -> bytes | None:
        if path not in kept:
            kept[path] = _read(path, findings)
        return kept[path]

    gathered = _gather(options, read_once, progress)
    return gathered if gathered.inventory.nodes else _gather(replace(options, live=True), read_once, progress)


def _gather(options: InputOptions, read: _Reader, progress: Progress | None) -> Gathered:
    if [*options.files, options.matrix, options.config].count("-") > 1:
        raise InputError("standard input (-) can be read only once")
    rules, listing, namespace = _rules(options, read), None, "default"
    findings = list(rules.warnings)
    alone = options.matrix_will_do and options.matrix and not (options.kubeconfig or options.context)
    if options.live or not (options.files or alone):
        listing, namespace, _ = _list_cluster(options, progress)
        findings += listing.warnings
    elif options.kubeconfig or options.context:
        findings.append(Diagnostic("note", "the cluster is not read, since there are files; add --live to read both"))
    catalog = Catalog(options.namespace or namespace, options.keep)
    for entry in listing.entries if listing else ():
        catalog.add_served(entry)
    for path in _paths(options, catalog.findings):
        name, data = _STDIN if path == "-" else path, read(path, catalog.findings)
        if data is not None and len(data) < 1024 and not to_utf8(data).strip():
            # That is what a failed export leaves, and the answer would look fine without it.
            catalog.report(Diagnostic("error" if path in options.files else "warning", "is empty", name))
        elif data is not None:
            catalog.add_file(data, name, progress)
    inventory = catalog.inventory(daemon_nodes)
    inventory.matrix = rules.matrix or inventory.matrix
    findings += catalog.findings
    if not (rules.levels or (inventory.matrix and inventory.matrix.levels)):
        rules = replace(rules, levels=catalog.kueue.levels(inventory.pods, findings))
    if not options.linting or any(
        each.severity == "error" and not (each.object or each.field or each.code) for each in findings
    ):
        _raise_on_errors(findings)
    _raise_on_errors(rules.warnings)
    enough = options.needs_nodes or options.linting or (options.matrix_will_do and inventory.matrix)
    if options.files and not (catalog.documents if listing or enough else catalog.has_subject):
        names = ", ".join(_STDIN if path == "-" else path for path in options.files)
        what = "no node, pod or workload" if catalog.documents else "no object"
        raise InputError([*findings, Diagnostic("error", f"there is {what} in the input", names)])
    if not (inventory.nodes or listing or enough):
        findings.append(
            Diagnostic("note", "the input has no Node; add some with -f, or read the cluster's with --live")
        )
    return Gathered(inventory, rules, options.namespace or namespace, findings, catalog.served_pending, catalog.sources)


def read_text(path: str) -> tuple[str, str]:
    """The text of a file or of standard input, and what to call it. Raises InputError."""
    findings, name = list[Diagnostic](), _STDIN if path == "-" else path
    if (data := _read(path, findings)) is None:
        raise InputError(findings)
    if is_binary(data) or not (text := to_utf8(data).decode()).strip():
        cause = "this is not a text file; save a spreadsheet as CSV" if is_binary(data) else "is empty"
        raise InputError([Diagnostic("error", cause, name)])
    return text, name


def _raise_on_errors(findings: list[Diagnostic]) -> None:
    if any(each.severity == "error" for each in findings):
        raise InputError(findings)


def _rules(options: InputOptions, read: _Reader) -> SchedulerConfig:
    findings: list[Diagnostic] = []
    profiles, matrix = [Profile()], None
    if options.config is not None and (data := read(options.config, findings)) is not None:
        from kubenear.manifests.readers.scheduler_config import read_config  # Most commands start sooner without it.

        profiles, found = read_config(data, options.config)
        findings += found
    if options.matrix is not None and (data := read(options.matrix, findings)) is not None:
        matrix, found = read_matrix_file(data, options.matrix)
        findings += found
    for index, level in enumerate(levels := options.levels or ()):
        if not is_label_key(level) or level in levels[:index]:
            cause = "is listed twice" if is_label_key(level) else "is not a label key"
            findings.append(Diagnostic("error", f"{quoted(level)} {cause}", field="--levels"))
    return SchedulerConfig(profiles, matrix, options.levels, findings)


def _paths(options: InputOptions, findings: list[Diagnostic]) -> Iterator[str]:
    """Each file once. From a directory, those that kubectl would take, but for the matrix and the configuration."""
    seen: set[Path] = set()
    others = {Path(each).resolve() for each in (options.matrix, options.config) if each}
    for given in options.files:
        paths = [given]
        if given not in ("-", "") and Path(given).is_dir():
            inside = sorted(Path(given).glob("**/*" if options.recursive else "*"))
            visible = (each for each in inside if not any(part[0] == "." for part in each.relative_to(given).parts))
            wanted = (each for each in visible if each.suffix.lower() in _SUFFIXES and not each.is_dir())
            paths = [str(each) for each in wanted if each.resolve() not in others]
            if not options.recursive and any(each.is_dir() and each.name[0] != "." for each in inside):
                findings.append(Diagnostic("note", "its subdirectories are not read; add --recursive for them", given))
        for path in paths:
            if (resolved := Path(path).resolve()) not in seen:
                seen.add(resolved)
                yield path


def _read(path: str, findings: list[Diagnostic]) -> bytes | None:
    too_large = Diagnostic("error", f"is larger than {MOST_BYTES >> 30} GiB", _STDIN if path == "-" else path)
    try:
        if path != "-" and Path(path).stat().st_size > MOST_BYTES:
            findings.append(too_large)
            return None
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            # Joining a list of chunks would hold the file twice.
            buffer = io.BytesIO()
            while chunk := stream.read(_CHUNK_BYTES):
                if buffer.write(chunk) == buffer.tell() and is_binary(chunk):
                    break
                if buffer.tell() > MOST_BYTES:
                    findings.append(too_large)
                    return None
            return buffer.getvalue()
    except OSError as error:
        advice = "; download it first" if "://" in path else ""
        findings.append(Diagnostic("error", f"cannot be read: {error.strerror or error}{advice}", path or '""'))
        return None


def _list_cluster(options: InputOptions, progress: Progress | None) -> "tuple[Listing, str, list[GroupKind]]":
    # These take most of a second to load, which a question about files should not pay.
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from kubenear.kube.listing import list_cluster

    work = list_cluster(options.kubeconfig, options.context, progress, ServedReader(options.keep))
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # The caller has a loop of its own, as a notebook does.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)
