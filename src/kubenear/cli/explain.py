"""`kubenear explain`."""

from typing import Any

import click

from kubenear.cli.options import question_options


@click.command()
@click.argument("pod", metavar="[NAMESPACE/]POD")
@question_options
def explain(pod: str, output: str, everything: bool, **options: Any) -> None:
    """Say why one pod fits where it does, or nowhere.

    The pod is judged against the pods that already have a node. A workload's pods are NAME-0, NAME-1 and so on.

    \b
      kubenear explain shop/checkout-7d9f-x2
      kubenear explain web-0 -f nodes.yaml -f app.yaml
    """
    from kubenear import api
    from kubenear.cli.console import answer
    from kubenear.report.explain_text import explain_text

    answer(lambda progress: api.explain(pod, progress=progress, **options), explain_text, output, everything)
