"""`kubenear lint`."""

from typing import Any

import click

from kubenear.cli.options import config_option, input_options, output_options


@click.command()
@click.option("--extender", is_flag=True, help="kube-scheduler calls the extender, so pods need no schedulerName.")
@input_options
@config_option
@output_options("sarif")
def lint(extender: bool, output: str, everything: bool, **options: Any) -> None:
    """Find mistakes in how manifests place their pods, and rollouts that would hang.

    It runs without nodes, and says which rules it then skipped. To waive rules for one object, give it the
    annotation lint.kubenear/ignore with their ids.

    \b
      kubenear lint -R -f manifests/
      helm template chart/ | kubenear lint -f - -f snapshot.json -o sarif
    """
    from kubenear.api import advice
    from kubenear.cli.console import answer
    from kubenear.report.lint_text import lint_sarif, lint_text

    page = lint_sarif if output == "sarif" else None
    answer(lambda progress: advice.lint(extender, progress=progress, **options), lint_text, output, everything, page)
