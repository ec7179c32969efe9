"""`kubenear topology import`."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from kubenear.cli.options import Command, all_of, comma_separated, connection_options

if TYPE_CHECKING:
    from kubenear.api.importing import Imported, ImportOptions
    from kubenear.importers.fabric import Fabric
    from kubenear.importers.remote import Server

Decorator = Callable[[Command], Command]


def _matrix_options(default_metric: str) -> Decorator:
    return all_of(
        click.option(
            "-o",
            "--output",
            type=click.Choice(["json", "configmap", "topologymatrix"], case_sensitive=False),
            default="json",
            help="The matrix's form.",
        ),
        click.option("--output-file", metavar="FILE", default="-", help="Write the matrix here, whole or not at all."),
        click.option(
            "--metric", metavar="NAME", default=default_metric, show_default=True, help="The distances' metric_type."
        ),
        click.option(
            "--levels", metavar="A,B,C", callback=comma_separated, help="The levels' label keys, widest first."
        ),
        click.option("-f", "--filename", "files", metavar="PATH", multiple=True, help="Match names to these Nodes."),
        click.option("--live", is_flag=True, help="Match names to the cluster's Nodes."),
        connection_options,
        click.option("--all", "everything", is_flag=True, help="List every name and Node that is not matched."),
    )


_labels_option = click.option(
    "--labels", "labels_file", metavar="FILE", help="Write the node labels here, for kubectl apply."
)
_tls_options = all_of(
    click.option("--ca-file", metavar="FILE", help="The server's certificate or its authority, in PEM."),
    click.option("--tls-server-name", metavar="NAME", help="The name in its certificate, if the URL has another."),
)


@click.group("import")
def importing() -> None:
    """Make a distance matrix and node labels from where the network is kept or measured.

    It changes no cluster.

    \b
      kubenear topology import slurm topology.conf --live --labels labels.yaml -o configmap
    """


def _source(*own: Decorator) -> Decorator:
    """Makes a function a subcommand of `import`, with its own options and then the shared ones."""
    return all_of(importing.command(), *own, _labels_option, _matrix_options("hop_count"))


def _import_options(output: str, metric: str, everything: bool, **nodes: Any) -> "ImportOptions":
    from kubenear.api.importing import ImportOptions
    from kubenear.inputs import InputOptions

    return ImportOptions(output, metric.strip(), everything, InputOptions(**nodes))


def _write(produce: "Callable[[], Imported]", output_file: str, labels_file: str | None, everything: bool) -> None:
    from kubenear.cli.console import failures, show_findings, write_results

    with failures(everything):
        imported = produce()
    show_findings(imported.findings, everything)
    results = {output_file: imported.matrix.encode()}
    if labels_file:
        results[labels_file] = imported.labels.encode()
    write_results(results)


def _run(source: str, read: "Callable[[], Fabric]", labels_file: str | None, output_file: str, **shared: Any) -> None:
    from kubenear.api.importing import convert

    if labels_file == output_file:
        raise click.UsageError("--labels and the matrix need different files; give --output-file")
    options = _import_options(**shared)
    _write(
        lambda: convert(source, read, options, labels_file is not None), output_file, labels_file, options.everything
    )


def _server(address: str, ca_file: str | None, tls_server_name: str | None) -> "Server":
    from kubenear.importers.remote import Server

    return Server(address, ca_file, tls_server_name)


@_source(
    click.argument("file", default="-"),
    click.option("--columns", metavar="WIDEST,...,HOST", callback=comma_separated, help="Of a table of hosts."),
    click.option("--keep-zeros", is_flag=True, help="In a matrix, a zero is a distance and not a gap."),
)
def csv(file: str, columns: tuple[str, ...] | None, keep_zeros: bool, **options: Any) -> None:
    """A table of hosts with a column for each level, a list of pairs, or a matrix."""
    from kubenear.importers.spreadsheet.shapes import read_spreadsheet
    from kubenear.inputs.files import read_text

    _run("csv", lambda: read_spreadsheet(*read_text(file), columns, keep_zeros), **options)


@_source(
    click.argument("file", default="-"),
    click.option("--topology", metavar="NAME", help="Which of a topology.yaml's.  [default: the cluster's default]"),
)
def slurm(file: str, topology: str | None, **options: Any) -> None:
    """Slurm's topology.yaml or topology.conf, with switches or blocks."""
    from kubenear.api.import_sources import from_slurm

    _run("slurm", lambda: from_slurm(file, topology), **options)


@_source(click.argument("file", default="-"))
def ibnetdiscover(file: str, **options: Any) -> None:
    """The output of InfiniBand's ibnetdiscover."""
    from kubenear.api.import_sources import from_infiniband

    _run("ibnetdiscover", lambda: from_infiniband(file), **options)


@_source(
    click.argument("url", required=False),
    click.option("--url", "named_url", metavar="URL", envvar="NETBOX_URL", show_envvar=True, help="In place of URL."),
    click.option("--token-file", metavar="FILE", help="The API token.  [default: $NETBOX_TOKEN]"),
    _tls_options,
    click.option("--site", "sites", metavar="SLUG", multiple=True, help="Only this site; repeatable."),
    click.option("--switch-role", "roles", metavar="SLUG", multiple=True, help="The devices that forward; repeatable."),
)
def netbox(
    url: str | None,
    named_url: str | None,
    token_file: str | None,
    ca_file: str | None,
    tls_server_name: str | None,
    sites: tuple[str, ...],
    roles: tuple[str, ...],
    **options: Any,
) -> None:
    """The devices, cables and virtual machines in NetBox 4."""
    from kubenear.api.import_sources import from_netbox

    address = url or named_url
    if not address:
        raise click.UsageError("give NetBox's URL, or set NETBOX_URL")
    _run("netbox", lambda: from_netbox(_server(address, ca_file, tls_server_name), token_file, sites, roles), **options)


@_source(
    click.argument("sources", metavar="[URL | FILE...]", nargs=-1),
    click.option("--url", metavar="URL", envvar="APIC_URL", show_envvar=True, help="In place of URL."),
    click.option("--username", metavar="NAME", envvar="APIC_USERNAME", show_envvar=True),
    click.option("--password-file", metavar="FILE", help="The password.  [default: $APIC_PASSWORD]"),
    _tls_options,
)
def apic(
    sources: tuple[str, ...],
    url: str | None,
    username: str | None,
    password_file: str | None,
    ca_file: str | None,
    tls_server_name: str | None,
    **options: Any,
) -> None:
    """A Cisco APIC, or saved fabricNode, fabricLink and lldpAdjEp objects."""
    from kubenear.api.import_sources import from_apic, from_apic_files

    if sources and not any("://" in each for each in sources):
        _run("apic", lambda: from_apic_files(sources), **options)
        return
    address = sources[0] if sources else url
    if len(sources) > 1 or not address:
        raise click.UsageError("give one URL, or files")
    _run("apic", lambda: from_apic(_server(address, ca_file, tls_server_name), username, password_file), **options)


def _window_seconds(_context: click.Context, _option: click.Parameter, text: str) -> int:
    from kubenear.model.durations import parse_duration

    seconds = parse_duration(text)
    if seconds is None or seconds < 1:
        raise click.BadParameter("write a duration of a second or more, such as 30m or 24h")
    return int(seconds)


def _timestamp(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise click.BadParameter("write a time with its zone, such as 2026-03-01T12:00:00Z")
    return moment.timestamp()


def _percent(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < 100:
        raise click.BadParameter("write a percentage from 0 to below 100, such as 15")
    return value


@importing.command()
@click.argument("url", required=False)
@click.option("--url", "named_url", metavar="URL", envvar="PROMETHEUS_URL", show_envvar=True, help="In place of URL.")
@click.option("--query", metavar="PROMQL", required=True, help="Gives a series for each source and target.")
@click.option("--source-label", metavar="NAME", default="source", show_default=True, help="Names a series' source.")
@click.option("--target-label", metavar="NAME", default="target", show_default=True, help="Names a series' target.")
@click.option("--level", metavar="KEY", help="Group the Nodes by this level.  [default: the narrowest above hosts]")
@click.option(
    "--window",
    "window_seconds",
    metavar="DURATION",
    default="1h",
    show_default=True,
    callback=_window_seconds,
    help="How far back to look.",
)
@click.option("--end", metavar="TIME", callback=_timestamp, help="When the window ends.  [default: now]")
@click.option("--keep-zeros", is_flag=True, help="A zero is a measurement and not a failed probe.")
@click.option("--digits", type=click.IntRange(1, 15), default=2, show_default=True, help="Significant digits to keep.")
@click.option(
    "--tolerance",
    "tolerance_percent",
    metavar="PERCENT",
    default="15",
    show_default=True,
    callback=_percent,
    help="A previous distance stays while the measurement is this near it.",
)
@click.option("--previous", metavar="FILE", help="The previous matrix.  [default: --output-file's, or the cluster's]")
@click.option("--token-file", metavar="FILE", help="A bearer token.  [default: $PROMETHEUS_TOKEN]")
@click.option("--username", metavar="NAME", envvar="PROMETHEUS_USERNAME", show_envvar=True)
@click.option("--password-file", metavar="FILE", help="The password.  [default: $PROMETHEUS_PASSWORD]")
@click.option("--tenant", metavar="NAME", help="The X-Scope-OrgID, for Mimir or Cortex.")
@_tls_options
@_matrix_options("latency")
def prometheus(url: str | None, named_url: str | None, output_file: str, **given: Any) -> None:
    """Measured distances, from a query whose series name a source and a target.

    \b
      kubenear topology import prometheus http://localhost:9090 --query 'ping_rtt_seconds * 1000' --live
    """
    from kubenear.api.measuring import MeasuringOptions, credentials, measure

    address = url or named_url
    if not address:
        raise click.UsageError("give Prometheus' URL, or set PROMETHEUS_URL")
    measuring = MeasuringOptions(**{name: given.pop(name) for name in MeasuringOptions._fields})
    account = [given.pop(name) for name in ("token_file", "username", "password_file", "tenant")]
    ca_file, tls_server_name = given.pop("ca_file"), given.pop("tls_server_name")
    options = _import_options(**given)

    def produce() -> "Imported":
        server = _server(address, ca_file, tls_server_name)
        return measure(server, credentials(*account), measuring, options, output_file)

    _write(produce, output_file, None, options.everything)
