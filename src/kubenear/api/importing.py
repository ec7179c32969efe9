"""An import from end to end: read the source, name what it holds, match its hosts, and make the texts."""

from collections.abc import Callable, Sequence

from kubenear.importers import apic
from kubenear.importers.apic_client import Apic
from kubenear.importers.fabric import Fabric
from kubenear.importers.hosts import node_labels
from kubenear.importers.naming import Naming
from kubenear.importers.netbox import read_netbox
from kubenear.importers.output import labels_text, matrix_of, matrix_text, summary
from kubenear.importers.remote import Server, secret
from kubenear.inputs import InputOptions, gather, read_scheduler_config, read_text
from kubenear.model.diagnostic import Diagnostic, InputError, counted

_EXPOSED = "the address is plain HTTP, so the credentials crossed the network unprotected"


def from_netbox(
    url: str, token_file: str | None, ca_file: str | None, sites: Sequence[str], roles: Sequence[str]
) -> Fabric:
    try:
        from kubenear.importers.netbox_client import NetBox
    except ModuleNotFoundError as error:
        raise InputError("reading NetBox needs pynetbox: install kubenear with its `netbox` extra") from error
    server = Server(url, ca_file)
    fabric = read_netbox(
        NetBox(server, secret("NETBOX_TOKEN", token_file, "--token-file")).rows, server.url, sites, roles
    )
    fabric.findings += [Diagnostic("warning", _EXPOSED)] * server.is_exposed
    return fabric


def from_apic(url: str, user: str | None, password_file: str | None, ca_file: str | None) -> Fabric:
    server, objects = Server(url, ca_file), apic.Objects()
    if not user:
        raise InputError("set APIC_USERNAME, or give --username")
    client = Apic(server, user, secret("APIC_PASSWORD", password_file, "--password-file"))
    for name in apic.CLASSES:
        apic.add_rows(objects, client.rows(name), server.url)
    if "fabricNode" not in objects:
        raise server.error("it shows no fabricNode to this user")
    fabric = apic.read_apic(objects, server.url)
    fabric.findings += [Diagnostic("warning", _EXPOSED)] * server.is_exposed
    return fabric


def from_apic_files(files: Sequence[str]) -> Fabric:
    objects = apic.Objects()
    for text, name in map(read_text, files):
        apic.add_rows(objects, apic.rows_in(text, name), name)
    return apic.read_apic(objects, ", ".join(files))


def convert(
    source: str,
    read: Callable[[], Fabric],
    *,
    with_labels: bool,
    output: str,
    metric: str,
    levels: tuple[str, ...] | None,
    everything: bool,
    files: tuple[str, ...],
    live: bool,
    kubeconfig: str | None,
    context: str | None,
) -> tuple[str, str, list[Diagnostic]]:
    """The matrix, the labels, and what there is to say. Raises a KubenearError."""
    read_scheduler_config(InputOptions(levels=levels))
    if not metric.strip():
        raise InputError("--metric is empty")
    fabric, nodes, labels = read(), None, ""
    if levels and len(levels) != len(fabric.levels):
        known = f"{counted(len(fabric.levels), 'level')}{': ' * bool(fabric.levels)}{','.join(fabric.levels)}"
        raise InputError(f"--levels must give one key for each of the source's, and it has {known}")
    fabric.levels = levels or fabric.levels
    naming, live = Naming(fabric), live or bool((kubeconfig or context) and not files)
    if (with_labels or files or live) and not fabric.hosts:
        raise InputError([*fabric.findings, Diagnostic("error", "the source names no host, so there are no labels")])
    if files or live:
        nodes = gather(InputOptions(files=files, live=live, kubeconfig=kubeconfig, context=context)).inventory.nodes
    elif with_labels:
        fabric.warn(
            "the hosts are not matched to Nodes, and kubectl would create any that is missing; add --live or -f"
        )
    if with_labels or nodes is not None:
        labels = labels_text(node_labels(fabric, naming, nodes, everything))
    document = matrix_of(fabric, naming, source, metric.strip())
    matrix = matrix_text(document, output, fabric)
    fabric.note(summary(fabric, document))
    return matrix, labels, fabric.findings
