"""`kubenear explain`."""

from typing import Any

import click

from kubenear.cli.options import add_nodes_option, config_option, input_options, output_options


@click.command()
@click.argument("pod", metavar="[NAMESPACE/]POD", required=False)
@click.option("--node", metavar="NAME", help="Say why not this node, and what would let the pod in there.")
@click.option("-A", "--all-pending", is_flag=True, help="Instead of one pod, group all the pending ones by cause.")
@input_options
@config_option
@add_nodes_option
@output_options("html")
def explain(
    pod: str | None, node: str | None, all_pending: bool, output: str, everything: bool, **options: Any
) -> None:
    """Say why a pod fits where it does, or nowhere, and which changes would let it in.

    The pod is judged against the pods that already have a node. A workload's pods are NAME-0, NAME-1 and so on;
    deploy/NAME, sts/NAME or job/NAME means the first of them that does not fit.

    \b
      kubenear explain shop/checkout-7d9f-x2
      kubenear explain deploy/web -f nodes.yaml -f app.yaml
      kubenear explain -A
    """
    if all_pending and (pod or node or output == "html"):
        raise click.UsageError("-A takes no pod, no --node and no -o html")
    if not (all_pending or pod):
        raise click.UsageError("name a pod, or give -A for all the pending ones")

    from kubenear import api
    from kubenear.cli.console import answer
    from kubenear.report.explain_text import backlog_text, explain_text

    if pod is None:
        from kubenear.api import advice

        answer(lambda progress: advice.backlog(progress=progress, **options), backlog_text, output, everything)
    if output == "html":
        from kubenear.report.explain_html import explain_html

        answer(
            lambda progress: api.illustrated(pod, node=node, progress=progress, **options),
            None,
            output,
            everything,
            explain_html,
        )
    answer(lambda progress: api.explain(pod, node=node, progress=progress, **options), explain_text, output, everything)
