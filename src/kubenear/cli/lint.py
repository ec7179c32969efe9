"""`kubenear lint`."""

from typing import Any

import click

from kubenear.cli.options import add_nodes_option, config_option, input_options, output_options


@click.command()
@click.option("--extender", is_flag=True, help="kube-scheduler calls the extender, so pods need no schedulerName.")
@input_options
@add_nodes_option
@config_option
@output_options("sarif")
@click.option(
    "--sarif-location",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help="With -o sarif, the file on which to show findings from standard input, a snapshot or a cluster.",
)
def lint(extender: bool, output: str, everything: bool, sarif_location: str | None, **options: Any) -> None:
    """Find mistakes in how manifests place their pods, and rollouts that would hang.

    It runs without nodes, and says which rules it then skipped. To waive rules for one object, give it the
    annotation lint.kubenear/ignore with their ids.

    \b
      kubenear lint -R -f manifests/
      helm template chart/ | kubenear lint -f - -f snapshot.json -o sarif
    """
    if sarif_location and output != "sarif":
        raise click.UsageError("--sarif-location needs -o sarif")

    from kubenear.api import advice
    from kubenear.cli.console import answer, show_findings
    from kubenear.report.lint_text import lint_text
    from kubenear.report.sarif import lint_sarif, sarif_warnings
    from kubenear.results.lint import LintReport

    def sarif(report: LintReport) -> bytes:
        show_findings(sarif_warnings(report))
        return lint_sarif(report, sarif_location)

    page = sarif if output == "sarif" else None
    answer(lambda progress: advice.lint(extender, progress=progress, **options), lint_text, output, everything, page)
