"""`kubenear topology`."""

from typing import Any

import click

from kubenear.cli.options import question_options


@click.group()
def topology() -> None:
    """Ask about the network."""


@topology.command()
@click.argument("pod", metavar="[[NAMESPACE/]POD]", required=False)
@click.option("--level", metavar="KEY", help="The level to measure diameters at.  [default: the pod's, else racks]")
@question_options
def room(pod: str | None, level: str | None, output: str, everything: bool, **options: Any) -> None:
    """Say how many pods like one fit in each domain, and the largest group at each diameter.

    The pod is the pending one, or the workload's, in the files. If they hold no node, the cluster is read too.

    \b
      kubenear topology room -f trainer.yaml
      kubenear topology room train-0 -f nodes.yaml -f app.yaml
    """
    from kubenear import api
    from kubenear.cli.console import answer
    from kubenear.report.group_text import room_text

    answer(lambda progress: api.room(pod, level, progress=progress, **options), room_text, output, everything)
