"""`kubenear plan`."""

from typing import Any

import click

from kubenear.cli.options import add_nodes_option, question_options


@click.command()
@question_options
@add_nodes_option
def plan(output: str, everything: bool, **options: Any) -> None:
    """Say where every pending pod would go.

    Workloads expand to the pods that they lack. Nothing is changed, in the files or the cluster.

    \b
      kubenear plan -f nodes.yaml -f app.yaml
      helm template ./chart | kubenear plan --live -f -
    """
    from kubenear import api
    from kubenear.cli.console import answer
    from kubenear.report.plan_text import plan_text

    answer(lambda progress: api.plan(progress=progress, **options), plan_text, output, everything)
