"""`kubenear lint`."""

from typing import Any

import click

from kubenear.cli.options import add_nodes_option, config_option, input_options, output_options


@click.command()
@click.option("--extender", is_flag=True, help="kube-scheduler calls the extender, so pods need no schedulerName.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Files or directories to leave out; repeatable.")
@click.option("--disable", metavar="RULE,RULE", multiple=True, help="Rules not to report; repeatable.")
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "never"]),
    default="warning",
    show_default=True,
    help="The least severity that gives exit status 1.",
)
@click.option("--baseline", metavar="FILE", help="Report only the findings that this file lacks.")
@click.option("--write-baseline", metavar="FILE", help="Save the findings as a baseline, and exit with 0.")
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
def lint(output: str, everything: bool, sarif_location: str | None, write_baseline: str | None, **options: Any) -> None:
    """Find mistakes in how manifests place their pods, and rollouts that would hang.

    It runs without nodes, and says which rules it then skipped. To waive rules for one object, give it the
    annotation lint.kubenear/ignore with their ids.

    \b
      kubenear lint -R -f manifests/
      kubenear lint -R -f . --exclude vendor --baseline lint-baseline.json
      helm template chart/ | kubenear lint -f - -f snapshot.json -o sarif
    """
    if sarif_location and output != "sarif":
        raise click.UsageError("--sarif-location needs -o sarif")
    if write_baseline is not None and options["baseline"] is not None:
        raise click.UsageError("--write-baseline saves every finding, so it cannot go with --baseline")
    if "-" in (write_baseline, options["baseline"]):
        raise click.UsageError("a baseline must be a file")

    from kubenear.advice.lint.baseline import baseline_json
    from kubenear.api import lint as api
    from kubenear.cli.console import answer, show_findings, write_results
    from kubenear.report.lint_text import lint_text
    from kubenear.report.sarif import lint_sarif, sarif_warnings
    from kubenear.results.lint import LintReport
    from kubenear.results.placement import Progress

    fail_on = options.pop("fail_on")
    lint_options = api.LintOptions(
        extender=options.pop("extender"),
        exclude=options.pop("exclude"),
        disable=tuple(name.strip() for each in options.pop("disable") for name in each.split(",") if name.strip()),
        fail_on=fail_on if write_baseline is None else "never",
        baseline=options.pop("baseline"),
    )

    def ask(progress: Progress | None) -> LintReport:
        report = api.lint(lint_options, progress=progress, **options)
        if write_baseline is not None:
            write_results({write_baseline: baseline_json(report.findings)})
        return report

    def sarif(report: LintReport) -> bytes:
        show_findings(sarif_warnings(report))
        return lint_sarif(report, sarif_location)

    answer(ask, lint_text, output, everything, sarif if output == "sarif" else None)
