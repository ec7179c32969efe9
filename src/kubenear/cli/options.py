"""The options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]


def all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def comma_separated(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(level.strip() for level in text.split(","))


def _address(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and int(port) < 65536):
        raise click.BadParameter("write HOST:PORT, such as 127.0.0.1:10261")
    return host.strip("[]") or "127.0.0.1", int(port)


def server_options(port: int) -> Callable[[Command], Command]:
    about = (
        f"Where to serve, with /healthz, /readyz and /metrics; port 0 picks a free one.  [default: 127.0.0.1:{port}]"
    )
    return all_of(
        click.option("--listen", metavar="HOST:PORT", callback=_address, help=about),
        click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="Of standard error."),
    )


connection_options = all_of(
    click.option("--kubeconfig", metavar="FILE", help="The kubeconfig; else $KUBECONFIG, else ~/.kube/config."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
    click.option("--as", "as_user", metavar="USER", help="The user or service account to impersonate."),
    click.option("--as-group", "as_groups", metavar="GROUP", multiple=True, help="A group to impersonate; repeatable."),
)
config_option = click.option(
    "--config", metavar="FILE", help="A KubeSchedulerConfiguration: plugins, weights, arguments."
)
add_nodes_option = click.option(
    "--add-nodes-like",
    metavar="NODE[=COUNT]",
    multiple=True,
    help="An autoscaler can add nodes like this one, at most COUNT; repeatable.",
)
cluster_options = all_of(
    connection_options,
    click.option("--matrix", metavar="FILE", help="A distance matrix, JSON or YAML. It outranks the cluster's."),
    click.option(
        "--levels",
        metavar="A,B,C",
        callback=comma_separated,
        help="Label keys, widest first; or aws, gce or topograph.",
    ),
    click.option(
        "--kube-version",
        metavar="1.NN",
        help="Whose scheduler to copy, 1.33 to 1.37; else the cluster's, the snapshot's or the newest kubelet's.",
    ),
)

input_options = all_of(
    click.option(
        "-f",
        "--filename",
        "files",
        metavar="PATH",
        multiple=True,
        help="A file, a directory or - with manifests; repeatable. Without any, the cluster is read.",
    ),
    click.option("-R", "--recursive", is_flag=True, help="Read the subdirectories of a directory too."),
    click.option("--live", is_flag=True, help="Read the cluster, and lay the files over it."),
    click.option("-n", "--namespace", metavar="NAME", help="The namespace of objects and pods that name none."),
    click.option(
        "--enable-admission-plugins",
        metavar="A,B",
        help="Those that the API server runs, such as ExtendedResourceToleration; else guessed.",
    ),
    click.option(
        "--disable-admission-plugins",
        metavar="A,B",
        help="Those that it does not run: also PodNodeSelector, LimitRanger or ResourceQuota.",
    ),
    cluster_options,
)


def output_options(*forms: str) -> Callable[[Command], Command]:
    return all_of(
        click.option("-o", "--output", type=click.Choice(["text", "json", *forms]), default="text", help="The format."),
        click.option("--all", "everything", is_flag=True, help="In text, leave nothing out to fit the screen."),
    )


question_options = all_of(input_options, config_option, output_options())
