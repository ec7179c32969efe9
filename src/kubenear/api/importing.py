"""An import from end to end: read the source, name what it holds, match its hosts, and make the texts."""

from collections.abc import Callable, Sequence

from kubenear.importers import apic
from kubenear.importers.fabric import Fabric
from kubenear.importers.hosts import node_labels
from kubenear.importers.naming import Naming
from kubenear.importers.netbox import read_netbox
from kubenear.importers.output import labels_text, matrix_of, matrix_text, summary
from kubenear.importers.remote import Server, secret
from kubenear.inputs import InputOptions, gather, read_scheduler_config
from kubenear.inputs.files import read_text
from kubenear.model.diagnostic import Diagnostic, InputError, counted


def from_netbox(
    url: str, token_file: str | None, ca_file: str | None, sites: Sequence[str], roles: Sequence[str]
) -> Fabric:
    try:
        from kubenear.importers.netbox_client import NetBox
    except ModuleNotFoundError as error:
        raise InputError("reading NetBox needs pynetbox: install kubenear with its `netbox` extra") from error
    server = Server(url, ca_file)
    client = NetBox(server, secret("NETBOX_TOKEN", token_file, "--token-file"))
    fabric = read_netbox(client.rows, server.url, sites, roles)
    _warn_if_exposed(fabric, server)
    return fabric


def from_apic(url: str, user: str | None, password_file: str | None, ca_file: str | None) -> Fabric:
    from kubenear.importers.apic_client import Apic  # The sources that are files start sooner without requests.

    server = Server(url, ca_file)
    if not user:
        raise InputError("set APIC_USERNAME, or give --username")
    client = Apic(server, user, secret("APIC_PASSWORD", password_file, "--password-file"))
    objects = apic.Objects()
    for name in apic.CLASSES:
        apic.add_rows(objects, client.rows(name), server.url)
    if "fabricNode" not in objects:
        raise server.error("it shows no fabricNode to this user")
    fabric = apic.read_apic(objects, server.url)
    _warn_if_exposed(fabric, server)
    return fabric


def _warn_if_exposed(fabric: Fabric, server: Server) -> None:
    if server.is_exposed:
        fabric.warn("the address is plain HTTP, so the credentials crossed the network unprotected")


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
    as_user: str | None,
    as_groups: tuple[str, ...],
) -> tuple[str, str, list[Diagnostic]]:
    """Returns the matrix's text, the labels' text, and the notes and warnings. Raises a KubenearError.

    `read` is called only once the options are known to be valid.
    """
    read_scheduler_config(InputOptions(levels=levels))
    metric = metric.strip()
    if not metric:
        raise InputError("--metric is empty")
    if (kubeconfig or context or as_user or as_groups) and not files:
        live = True
    node_source = None
    if files or live:
        node_source = InputOptions(
            files=files, live=live, kubeconfig=kubeconfig, context=context, as_user=as_user, as_groups=as_groups
        )

    fabric = read()
    if levels:
        _replace_levels(fabric, levels)
    naming = Naming(fabric)
    labels = ""
    if with_labels or node_source is not None:
        labels = _labels(fabric, naming, node_source, everything)
    document = matrix_of(fabric, naming, source, metric)
    matrix = matrix_text(document, output, fabric)
    fabric.note(summary(fabric, document))
    return matrix, labels, fabric.findings


def _replace_levels(fabric: Fabric, levels: tuple[str, ...]) -> None:
    if len(levels) != len(fabric.levels):
        known = counted(len(fabric.levels), "level")
        if fabric.levels:
            known += f": {','.join(fabric.levels)}"
        raise InputError(f"--levels must give one key for each of the source's, and it has {known}")
    fabric.levels = levels


def _labels(fabric: Fabric, naming: Naming, node_source: InputOptions | None, everything: bool) -> str:
    """The labels as Node manifests. The hosts are matched to the Nodes of `node_source`, if there is one."""
    if not fabric.hosts:
        raise InputError([*fabric.findings, Diagnostic("error", "the source names no host, so there are no labels")])
    nodes = None
    if node_source is None:
        fabric.warn(
            "the hosts are not matched to Nodes, and kubectl would create any that is missing; add --live or -f"
        )
    else:
        nodes = gather(node_source).inventory.nodes
    return labels_text(node_labels(fabric, naming, nodes, everything))
