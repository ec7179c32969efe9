"""`kubenear whatif`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from kubenear.cli.options import config_option, input_options, output_options, question_options

if TYPE_CHECKING:
    from kubenear.model.quantity import Share


@click.group()
def whatif() -> None:
    """Predict a drain, an upgrade, an outage or a scaling. Nothing is changed.

    Pending pods are placed first. If the files hold no node, the cluster is read too.
    """


@whatif.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option("-l", "--selector", metavar="SELECTOR", help="Drain the nodes with these labels, as kubectl takes them.")
@question_options
def drain(nodes: tuple[str, ...], selector: str | None, output: str, everything: bool, **options: Any) -> None:
    """Say which pods would move where, and which would hold a drain up or not come back.

    \b
      kubenear whatif drain worker-1 worker-2
      kubenear whatif drain -l pool=spot
    """
    if bool(nodes) == (selector is not None):
        raise click.UsageError("give either the nodes' names or -l SELECTOR")

    from kubenear.api.whatif import whatif_drain
    from kubenear.cli.console import answer
    from kubenear.report.whatif_text import forecast_text

    answer(
        lambda progress: whatif_drain(nodes, selector, progress=progress, **options), forecast_text, output, everything
    )


def _share(_context: click.Context, _option: click.Parameter, text: str | None) -> "Share | None":
    from kubenear.model.quantity import Share

    if text is None:
        return None
    share = Share.of(int(text) if text.isdecimal() and len(text) < 10 else text)
    if share is None:
        raise click.BadParameter("write a number of nodes, or a percentage such as 33%")
    return share


@whatif.command()
@click.option("-l", "--selector", metavar="SELECTOR", required=True, help="The pool's labels, as kubectl takes them.")
@click.option(
    "--max-surge",
    metavar="N",
    default="1",
    callback=_share,
    help="How many new nodes join before the old ones are drained, or a percentage.  [default: 1]",
)
@click.option(
    "--max-unavailable",
    metavar="N",
    callback=_share,
    help="How many more are drained with no new node first.  [default: 0, or 1 with no surge]",
)
@question_options
def upgrade(
    selector: str, max_surge: "Share", max_unavailable: "Share | None", output: str, everything: bool, **options: Any
) -> None:
    """Replace a pool's nodes in turn, and say what blocks each step and which workloads have no ready pod meanwhile.

    \b
      kubenear whatif upgrade -l eks.amazonaws.com/nodegroup=general
      kubenear whatif upgrade -l pool=gpu --max-surge 0 --max-unavailable 2
    """
    if max_unavailable and max_surge.number == max_unavailable.number == 0:
        raise click.UsageError("--max-surge and --max-unavailable cannot both be 0")

    from kubenear.api.whatif import whatif_upgrade
    from kubenear.cli.console import answer
    from kubenear.model.quantity import Share
    from kubenear.report.whatif_upgrade_text import upgrade_text

    limits = max_surge, max_unavailable or Share(0)
    answer(
        lambda progress: whatif_upgrade(selector, *limits, progress=progress, **options),
        upgrade_text,
        output,
        everything,
    )


@whatif.command()
@click.argument("labels", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--each", metavar="KEY", help="Fail every domain of this label in turn.")
@input_options
@config_option
@output_options("html")
def outage(labels: tuple[str, ...], each: str | None, output: str, everything: bool, **options: Any) -> None:
    """Say what would recover if the nodes with any of these labels stopped answering.

    \b
      kubenear whatif outage topology.kubernetes.io/zone=zone-c
      kubenear whatif outage --each node.topology/rack
      kubenear whatif outage --each zone -o html > outages.html
    """
    if bool(labels) == (each is not None):
        raise click.UsageError("give either KEY=VALUE or --each KEY")

    from kubenear.api.whatif import whatif_outage
    from kubenear.cli.console import answer
    from kubenear.report.whatif_text import forecast_text

    page: Callable[[Any], bytes] | None = None
    if output == "html":
        from kubenear.report.whatif_html import outage_html

        page = outage_html

    answer(
        lambda progress: whatif_outage(labels, each, progress=progress, **options),
        forecast_text,
        output,
        everything,
        page,
    )


@whatif.command()
@click.argument("workload")
@click.option(
    "--replicas",
    "--target",
    type=click.IntRange(0, 1_000_000),
    metavar="N",
    help="The target, in all.  [default: the workload's own]",
)
@click.option("--add-like", metavar="NODE", help="Say how many nodes like this one the target needs.")
@question_options
def capacity(
    workload: str, replicas: int | None, add_like: str | None, output: str, everything: bool, **options: Any
) -> None:
    """Say how many more replicas fit, and what then runs out.

    \b
      kubenear whatif capacity deploy/web
      kubenear whatif capacity deploy/web --replicas 200 --add-like worker-1
    """
    from kubenear.api.whatif import whatif_capacity
    from kubenear.cli.console import answer
    from kubenear.report.whatif_capacity_text import capacity_text

    answer(
        lambda progress: whatif_capacity(workload, replicas, add_like, progress=progress, **options),
        capacity_text,
        output,
        everything,
    )
