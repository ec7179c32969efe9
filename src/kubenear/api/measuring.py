"""The import from Prometheus: run the query, group its series by domain, and keep what has hardly changed."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from kubenear.api.import_sources import warn_if_exposed
from kubenear.api.importing import Imported, ImportOptions, KnownNodes, check_options, finished_matrix, read_nodes
from kubenear.importers.endpoints import Endpoints, checked_level, level_places, own_places
from kubenear.importers.fabric import Fabric
from kubenear.importers.jitter import keep_previous_distances, round_distances
from kubenear.importers.measurements import Measurements, link_domains, typical_values, warn_of_unmeasured
from kubenear.importers.naming import Naming
from kubenear.importers.prometheus_client import Credentials, Prometheus
from kubenear.importers.remote import Server, secret
from kubenear.inputs import InputOptions, read_scheduler_config
from kubenear.inputs.files import display_name
from kubenear.model.diagnostic import Diagnostic, InputError, level_noun, plural
from kubenear.model.network import Matrix


class MeasuringOptions(NamedTuple):
    """The options that only `import prometheus` has."""

    query: str
    source_label: str
    target_label: str
    level: str | None
    window_seconds: int
    end: float | None
    keep_zeros: bool
    digits: int
    tolerance_percent: float
    previous: str | None


class _Previous(NamedTuple):
    matrix: Matrix
    where: str


def credentials(token_file: str | None, user: str | None, password_file: str | None, tenant: str | None) -> Credentials:
    """Reads the secrets that the options and the environment give. Many servers need none. Raises InputError."""
    if token_file and (user or password_file):
        raise InputError("give either a token, or a user and a password")
    if user:
        password = secret("PROMETHEUS_PASSWORD", password_file, "--password-file")
        return Credentials(user=user, password=password, tenant=tenant)
    if password_file:
        raise InputError("set PROMETHEUS_USERNAME, or give --username")
    if token_file or os.environ.get("PROMETHEUS_TOKEN"):
        return Credentials(token=secret("PROMETHEUS_TOKEN", token_file, "--token-file"), tenant=tenant)
    return Credentials(tenant=tenant)


def measure(
    server: Server, account: Credentials, measuring: MeasuringOptions, options: ImportOptions, output_file: str
) -> Imported:
    """`output_file` is only read, for the previous matrix. Raises a KubenearError."""
    check_options(options)
    if measuring.level and not options.has_nodes:
        raise InputError("--level needs the Nodes' labels: add --live or -f, or drop it if the series name domains")
    known = read_nodes(options)
    previous = _previous(measuring.previous, output_file, known)
    end = time.time() if measuring.end is None else measuring.end
    series = Prometheus(server, account).series(measuring.query, end, measuring.window_seconds)

    fabric = Fabric((), paths=False, cluster_levels=known.levels if known else options.nodes.levels)
    warn_if_exposed(fabric, server)
    values = typical_values(fabric, series, measuring.source_label, measuring.target_label, measuring.keep_zeros)
    if not values:
        raise InputError([*fabric.findings, Diagnostic("error", "no series has a measurement between two names")])
    if known:
        _link_domains_of_nodes(fabric, values, known, measuring.level, options.most_listed)
    else:
        places = own_places({name for pair in values for name in pair})
        link_domains(fabric, values, places)
        fabric.note("each source and target is taken to be a domain; to group Nodes by a level, add --live or -f")
        warn_of_unmeasured(fabric, set(places.values()))

    naming = Naming(fabric)
    if previous:
        tolerance = measuring.tolerance_percent / 100
        keep_previous_distances(
            fabric, naming, options.metric, previous.matrix, previous.where, tolerance, measuring.digits
        )
    else:
        round_distances(fabric, measuring.digits)
        fabric.note("there is no previous matrix to keep distances from, so they are only rounded; see --previous")
    return Imported(finished_matrix("prometheus", fabric, naming, options), "", fabric.findings)


def _link_domains_of_nodes(
    fabric: Fabric, values: Measurements, known: KnownNodes, level: str | None, most_listed: int
) -> None:
    domains = known.domains()
    sides = {source for source, _ in values}, {target for _, target in values}
    endpoints = Endpoints(sides, known.nodes, domains)
    key = checked_level(domains, level) if level else endpoints.default_level()
    link_domains(fabric, values, endpoints.places(fabric, key, most_listed))
    nouns = plural(level_noun(key))
    if not fabric.links:
        problem = f"no measurement is between two different {nouns}; give another --level"
        raise InputError([*fabric.findings, Diagnostic("error", problem)])
    if not level:
        fabric.note(f"the distances are between {nouns}; --level changes that")
    warn_of_unmeasured(fabric, set(level_places(domains, key)))


def _previous(file: str | None, output_file: str, known: KnownNodes | None) -> _Previous | None:
    """The matrix in `file`, else that in the file which is about to be replaced, else the one beside the Nodes."""
    if file is not None:
        return _matrix_in(file)
    if output_file != "-" and Path(output_file).is_file():
        try:
            return _matrix_in(output_file)
        except InputError:
            pass  # It may hold anything, since it is only there to be replaced.
    if known and known.matrix:
        return _Previous(known.matrix, "the cluster's matrix")
    return None


def _matrix_in(file: str) -> _Previous:
    """Raises InputError."""
    matrix = read_scheduler_config(InputOptions(matrix=file)).matrix
    assert matrix is not None
    return _Previous(matrix, display_name(file))
