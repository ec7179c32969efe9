"""Gathering what a command is asked about: files, standard input and the cluster."""

from enum import Enum, auto
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.queries.binder import with_claims_bound
from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.engine.scheduling.registry import default_profile, plugin_schemas
from kubenear.inputs.files import FileReader, display_name, manifest_paths, read_bytes, remembering_reader
from kubenear.manifests.admission_plugins import choose_plugins
from kubenear.manifests.catalog import Catalog
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.readers.field import Keep
from kubenear.manifests.readers.matrix import read_matrix_file
from kubenear.manifests.sources import Sources
from kubenear.manifests.syntax.encoding import to_utf8
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import Diagnostic, InputError, quoted
from kubenear.model.gaps import Gaps
from kubenear.model.identity import NODE
from kubenear.model.inventory import Inventory
from kubenear.model.labels import is_label_key
from kubenear.model.network import Matrix
from kubenear.model.profile import Profile
from kubenear.model.release import RELEASES, Version, parse_version
from kubenear.results.placement import LeftOut, Progress

if TYPE_CHECKING:
    from kubenear.kube.whole_cluster import ClusterListing


class Purpose(Enum):
    """What a command wants of its input. This decides when the cluster is read, and which input is too little."""

    PLACEMENT = auto()
    """The files must hold a node, a pod, a workload or a snapshot, unless the cluster is read too."""
    NODES = auto()
    """The cluster is read too if the files hold no node."""
    DISTANCES = auto()
    """A matrix is input enough. With `matrix` alone, the cluster is read only if an option names it."""
    LINT = auto()
    """Any object is input enough. A mistake inside an object is a finding, and no reason to stop."""
    CHANGE = auto()
    """The cluster is read too unless the files hold a snapshot, and is also gathered without the files."""


class InputOptions(Struct, frozen=True, kw_only=True):
    files: tuple[str, ...] = ()
    recursive: bool = False
    namespace: str | None = None
    live: bool = False
    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    matrix: str | None = None
    levels: tuple[str, ...] | None = None
    config: str | None = None
    kube_version: str | None = None
    enable_admission_plugins: tuple[str, ...] = ()
    disable_admission_plugins: tuple[str, ...] = ()
    other_namespaces: tuple[str, ...] = ()
    """Those to read besides `namespace`, if the user may not read them all."""
    purpose: Purpose = Purpose.PLACEMENT
    keep: Keep | None = None
    """Which objects advice needs as they were written."""
    read: FileReader | None = None
    """For a caller that gathers several times, and so must remember what standard input held."""

    @property
    def access(self) -> ClusterAccess:
        return ClusterAccess(
            self.kubeconfig, self.context, self.as_user, self.as_groups, stdin_in_use="-" in self.files
        )

    @property
    def names_cluster(self) -> bool:
        return bool(self.kubeconfig or self.context or self.as_user or self.as_groups)

    @property
    def reads_cluster(self) -> bool:
        if self.live or self.files:
            return self.live
        matrix_is_enough = self.purpose is Purpose.DISTANCES and bool(self.matrix)
        return self.names_cluster or not matrix_is_enough


class SchedulerConfig(Struct, frozen=True):
    """What the options say about how to decide, whatever the cluster."""

    profiles: list[Profile]
    matrix: Matrix | None
    levels: tuple[str, ...] | None
    warnings: list[Diagnostic]
    kube_version: Version | None = None


class Gathered(Struct, frozen=True):
    inventory: Inventory
    rules: SchedulerConfig
    namespace: str
    """That of objects and names that give none."""
    warnings: list[Diagnostic]
    served_pods: frozenset[str] = frozenset()
    """The keys of the pending pods that came from the cluster."""
    sources: Sources | None = None
    left_out: tuple[LeftOut, ...] = ()
    gaps: Gaps = Gaps()
    before: tuple[Inventory, Sources] | None = None
    """For `Purpose.CHANGE`, the cluster without the files."""


def read_scheduler_config(options: InputOptions) -> SchedulerConfig:
    """Raises InputError."""
    rules = _rules(options, read_bytes)
    _raise_on_errors(rules.warnings)
    return rules


def gather(options: InputOptions, progress: Progress | None = None) -> Gathered:
    """Raises InputError, with all that is wrong in any of the files, or ClusterError."""
    if [*options.files, options.matrix, options.config].count("-") > 1:
        raise InputError("standard input (-) can be read only once")
    if options.purpose is Purpose.CHANGE:
        return _gather(options, remembering_reader(), progress)
    if options.purpose is not Purpose.NODES or options.reads_cluster:
        return _gather(options, options.read or read_bytes, progress)
    read = remembering_reader()
    gathered = _gather(options, read, progress)
    return gathered if gathered.inventory.nodes else _gather(replace(options, live=True), read, progress)


def _gather(options: InputOptions, read: FileReader, progress: Progress | None) -> Gathered:
    rules = _rules(options, read)
    findings = list(rules.warnings)
    plugin_choice = choose_plugins(options.enable_admission_plugins, options.disable_admission_plugins)
    catalog = _catalog_of_cluster(options, findings, progress)
    catalog.plugin_choice = plugin_choice
    catalog.versions.given = rules.kube_version
    _add_files(catalog, options, read, progress)
    before = None
    if options.purpose is Purpose.CHANGE:
        if not (options.reads_cluster or catalog.has_cluster):
            _raise_on_errors([*findings, *catalog.findings])
            return _gather(replace(options, live=True), read, progress)
        before = _cluster_alone(catalog)
    inventory = _inventory_of(catalog)
    inventory.matrix = rules.matrix or inventory.matrix
    findings += catalog.findings
    if not (rules.levels or (inventory.matrix and inventory.matrix.levels)):
        rules = replace(rules, levels=catalog.kueue.levels(inventory.pods, findings))
    if options.purpose is not Purpose.LINT or any(map(_is_unreadable_file, findings)):
        _raise_on_errors(findings)
    _raise_on_errors(rules.warnings)
    _check_that_there_is_enough(options, catalog, inventory, findings)
    return Gathered(
        inventory,
        rules,
        catalog.namespace,
        findings,
        catalog.served_pending,
        catalog.sources,
        tuple(catalog.left_out),
        catalog.gaps,
        before,
    )


def _inventory_of(catalog: Catalog) -> Inventory:
    inventory = catalog.inventory(daemon_nodes)
    inventory.objects = with_claims_bound(inventory.objects, catalog.added_volumes)
    return inventory


def _cluster_alone(catalog: Catalog) -> tuple[Inventory, Sources]:
    alone = catalog.of_cluster_alone()
    inventory = _inventory_of(alone)
    assert alone.sources is not None
    return inventory, alone.sources


def _catalog_of_cluster(options: InputOptions, findings: list[Diagnostic], progress: Progress | None) -> Catalog:
    """A catalog with the cluster's objects, or an empty one if the cluster is not to be read."""
    if not options.reads_cluster:
        if options.names_cluster:
            message = "the cluster is not read, since there are files; add --live to read both"
            findings.append(Diagnostic("note", message))
        return Catalog(options.namespace or "default", options.keep)
    listing = _list_cluster(options, progress)
    findings += listing.warnings
    catalog = Catalog(options.namespace or listing.namespace, options.keep)
    catalog.gaps = listing.gaps
    catalog.versions.server = listing.kube_version
    for entry in listing.entries:
        catalog.add_served(entry)
    return catalog


def _add_files(catalog: Catalog, options: InputOptions, read: FileReader, progress: Progress | None) -> None:
    not_manifests = [path for path in (options.matrix, options.config) if path]
    for path in manifest_paths(options.files, options.recursive, not_manifests, catalog.findings):
        data = read(path, catalog.findings)
        if data is None:
            continue
        if len(data) < 1024 and not to_utf8(data).strip():
            # That is what a failed export leaves, and the answer would look fine without it.
            catalog.report(Diagnostic("error" if path in options.files else "warning", "is empty", display_name(path)))
        else:
            catalog.add_file(data, display_name(path), progress)


def _is_unreadable_file(finding: Diagnostic) -> bool:
    """Whether it is an error about a file as a whole, such as its syntax, and not about an object in it."""
    return finding.severity == "error" and not (finding.object or finding.field or finding.code)


def _check_that_there_is_enough(
    options: InputOptions, catalog: Catalog, inventory: Inventory, findings: list[Diagnostic]
) -> None:
    """Raise InputError if the files hold nothing to ask about, and add a note if they hold no node but should."""
    files_stand_alone = not (
        options.reads_cluster
        or options.purpose in (Purpose.NODES, Purpose.LINT, Purpose.CHANGE)
        or (options.purpose is Purpose.DISTANCES and inventory.matrix)
    )
    names = ", ".join(map(display_name, options.files))
    if options.files and not catalog.documents:
        raise InputError([*findings, Diagnostic("error", "there is no object in the input", names)])
    if options.files and files_stand_alone and not catalog.has_subject:
        raise InputError([*findings, Diagnostic("error", "there is no node, pod or workload in the input", names)])
    if NODE in catalog.gaps.forbidden and not inventory.nodes:
        if options.purpose is Purpose.NODES:
            error = Diagnostic("error", "this question is about nodes, and you may not list them")
            raise InputError([*findings, error.with_fix("give some with -f; plan, explain and lint need none")])
    elif files_stand_alone and not inventory.nodes:
        message = "the input has no Node; add some with -f, or read the cluster's with --live"
        findings.append(Diagnostic("note", message))


def _raise_on_errors(findings: list[Diagnostic]) -> None:
    if any(each.severity == "error" for each in findings):
        raise InputError(findings)


def _rules(options: InputOptions, read: FileReader) -> SchedulerConfig:
    findings: list[Diagnostic] = []
    profiles, matrix = [default_profile()], None
    if options.config is not None and (data := read(options.config, findings)) is not None:
        from kubenear.manifests.readers.scheduler_config import read_config  # Most commands start sooner without it.

        profiles, found = read_config(data, options.config, plugin_schemas())
        findings += found
    if options.matrix is not None and (data := read(options.matrix, findings)) is not None:
        matrix, found = read_matrix_file(data, options.matrix)
        findings += found
    levels = options.levels or ()
    for index, level in enumerate(levels):
        if not is_label_key(level) or level in levels[:index]:
            cause = "is listed twice" if is_label_key(level) else "is not a label key"
            findings.append(Diagnostic("error", f"{quoted(level)} {cause}", field="--levels"))
    return SchedulerConfig(profiles, matrix, options.levels, findings, _given_version(options.kube_version, findings))


def _given_version(text: str | None, findings: list[Diagnostic]) -> Version | None:
    if text is None:
        return None
    version = parse_version(str(text))
    if version is None:
        error = Diagnostic("error", f"{quoted(str(text))} is not a Kubernetes version", field="--kube-version")
        findings.append(error.with_fix(f"write one of {', '.join(RELEASES)}"))
    return version


def _list_cluster(options: InputOptions, progress: Progress | None) -> "ClusterListing":
    # These take most of a second to load, which a question about files should not pay.
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from kubenear.kube.whole_cluster import list_cluster

    namespaces = [options.namespace, *options.other_namespaces]
    work = list_cluster(options.access, progress, ServedReader(options.keep), namespaces)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # The caller has a loop of its own, as a notebook does.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)
