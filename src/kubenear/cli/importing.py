"""`kubenear topology import`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from kubenear.cli.options import Command, all_of, comma_separated, connection_options

if TYPE_CHECKING:
    from kubenear.importers.fabric import Fabric

_options = all_of(
    click.option(
        "-o",
        "--output",
        type=click.Choice(["json", "configmap", "topologymatrix"], case_sensitive=False),
        default="json",
        help="The matrix's form.",
    ),
    click.option("--output-file", metavar="FILE", default="-", help="Write the matrix here, whole or not at all."),
    click.option("--labels", "labels_file", metavar="FILE", help="Write the node labels here, for kubectl apply."),
    click.option(
        "--metric", metavar="NAME", default="hop_count", show_default=True, help="The distances' metric_type."
    ),
    click.option(
        "--levels", metavar="A,B,C", callback=comma_separated, help="Other label keys for the source's levels."
    ),
    click.option("-f", "--filename", "files", metavar="PATH", multiple=True, help="Match the hosts to these Nodes."),
    click.option("--live", is_flag=True, help="Match the hosts to the cluster's Nodes."),
    connection_options,
    click.option("--all", "everything", is_flag=True, help="List every host and Node that is not matched."),
)
_ca_file = click.option("--ca-file", metavar="FILE", help="The authority of the server's certificate, in PEM.")


@click.group("import")
def importing() -> None:
    """Make a distance matrix and node labels from where the network is kept.

    It changes no cluster.

    \b
      kubenear topology import slurm topology.conf --live --labels labels.yaml -o configmap
    """


def _source(*own: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Makes a function a subcommand of `import`, with its own options and then the shared ones."""
    return all_of(importing.command(), *own, _options)


def _run(source: str, read: "Callable[[], Fabric]", labels_file: str | None, output_file: str, **options: Any) -> None:
    from kubenear.api.importing import convert
    from kubenear.cli.console import failures, show_findings, write_results

    if labels_file == output_file:
        raise click.UsageError("--labels and the matrix need different files; give --output-file")
    with failures(options["everything"]):
        matrix, labels, findings = convert(source, read, with_labels=labels_file is not None, **options)
    show_findings(findings, options["everything"])
    results = {output_file: matrix.encode()}
    if labels_file:
        results[labels_file] = labels.encode()
    write_results(results)


def _text(file: str) -> tuple[str, str]:
    from kubenear.inputs.files import read_text

    return read_text(file)


@_source(
    click.argument("file", default="-"),
    click.option("--columns", metavar="WIDEST,...,HOST", callback=comma_separated, help="Of a table of hosts."),
    click.option("--keep-zeros", is_flag=True, help="In a square matrix, a zero is a distance and not a gap."),
)
def csv(file: str, columns: tuple[str, ...] | None, keep_zeros: bool, **options: Any) -> None:
    """A table of hosts with a column for each level, a list of pairs, or a square matrix."""
    from kubenear.importers.spreadsheet.shapes import read_spreadsheet

    _run("csv", lambda: read_spreadsheet(*_text(file), columns, keep_zeros), **options)


@_source(click.argument("file", default="-"))
def slurm(file: str, **options: Any) -> None:
    """Slurm's topology.conf, with switches or blocks."""
    from kubenear.importers.slurm import read_slurm

    _run("slurm", lambda: read_slurm(*_text(file)), **options)


@_source(click.argument("file", default="-"))
def ibnetdiscover(file: str, **options: Any) -> None:
    """The output of InfiniBand's ibnetdiscover."""
    from kubenear.importers.infiniband import read_infiniband

    _run("ibnetdiscover", lambda: read_infiniband(*_text(file)), **options)


@_source(
    click.argument("url", required=False),
    click.option("--url", "named_url", metavar="URL", envvar="NETBOX_URL", show_envvar=True, help="In place of URL."),
    click.option("--token-file", metavar="FILE", help="The API token.  [default: $NETBOX_TOKEN]"),
    _ca_file,
    click.option("--site", "sites", metavar="SLUG", multiple=True, help="Only this site; repeatable."),
    click.option("--switch-role", "roles", metavar="SLUG", multiple=True, help="The devices that forward; repeatable."),
)
def netbox(
    url: str | None,
    named_url: str | None,
    token_file: str | None,
    ca_file: str | None,
    sites: tuple[str, ...],
    roles: tuple[str, ...],
    **options: Any,
) -> None:
    """The devices and cables in NetBox 4."""
    from kubenear.api.importing import from_netbox

    address = url or named_url
    if not address:
        raise click.UsageError("give NetBox's URL, or set NETBOX_URL")
    _run("netbox", lambda: from_netbox(address, token_file, ca_file, sites, roles), **options)


@_source(
    click.argument("sources", metavar="[URL | FILE...]", nargs=-1),
    click.option("--url", metavar="URL", envvar="APIC_URL", show_envvar=True, help="In place of URL."),
    click.option("--username", metavar="NAME", envvar="APIC_USERNAME", show_envvar=True),
    click.option("--password-file", metavar="FILE", help="The password.  [default: $APIC_PASSWORD]"),
    _ca_file,
)
def apic(
    sources: tuple[str, ...],
    url: str | None,
    username: str | None,
    password_file: str | None,
    ca_file: str | None,
    **options: Any,
) -> None:
    """A Cisco APIC, or saved fabricNode, fabricLink and lldpAdjEp objects."""
    from kubenear.api.importing import from_apic, from_apic_files

    if sources and not any("://" in each for each in sources):
        _run("apic", lambda: from_apic_files(sources), **options)
        return
    address = sources[0] if sources else url
    if len(sources) > 1 or not address:
        raise click.UsageError("give one URL, or files")
    _run("apic", lambda: from_apic(address, username, password_file, ca_file), **options)
