"""`kubenear whatif`."""

from typing import Any

import click

from kubenear.cli.options import question_options


@click.group()
def whatif() -> None:
    """Predict a drain, an outage or a scaling. Nothing is changed.

    Pending pods are placed first. If the files hold no node, the cluster is read too.
    """


@whatif.command()
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@question_options
def drain(nodes: tuple[str, ...], output: str, everything: bool, **options: Any) -> None:
    """Say which pods would move where, and which would hold a drain up or not come back.

    \b
      kubenear whatif drain worker-1 worker-2
    """
    from kubenear.api import advice
    from kubenear.cli.console import answer
    from kubenear.report.whatif_text import forecast_text

    answer(lambda progress: advice.whatif_drain(nodes, progress=progress, **options), forecast_text, output, everything)


@whatif.command()
@click.argument("labels", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--each", metavar="KEY", help="Fail every domain of this label in turn.")
@question_options
def outage(labels: tuple[str, ...], each: str | None, output: str, everything: bool, **options: Any) -> None:
    """Say what would recover if the nodes with any of these labels stopped answering.

    \b
      kubenear whatif outage topology.kubernetes.io/zone=zone-c
      kubenear whatif outage --each node.topology/rack
    """
    if bool(labels) == (each is not None):
        raise click.UsageError("give either KEY=VALUE or --each KEY")

    from kubenear.api import advice
    from kubenear.cli.console import answer
    from kubenear.report.whatif_text import forecast_text

    answer(
        lambda progress: advice.whatif_outage(labels, each, progress=progress, **options),
        forecast_text,
        output,
        everything,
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
    from kubenear.api import advice
    from kubenear.cli.console import answer
    from kubenear.report.whatif_text import capacity_text

    answer(
        lambda progress: advice.whatif_capacity(workload, replicas, add_like, progress=progress, **options),
        capacity_text,
        output,
        everything,
    )
