"""`kubenear diff`."""

from typing import Any

import click

from kubenear.cli.options import add_nodes_option, config_option, input_options, output_options

_KINDS = "not-created", "not-placed", "not-started", "rollout-hangs", "eviction", "drain", "outage"


def _kinds(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> set[str]:
    kinds = {name.strip() for each in given for name in each.split(",")} - {""}
    if unknown := kinds - set(_KINDS):
        raise click.BadParameter(f"{min(unknown)!r} is not one of {', '.join(_KINDS)}")
    return kinds


@click.command()
@input_options
@add_nodes_option
@config_option
@click.option(
    "--ignore",
    "ignored",
    metavar="KIND,KIND",
    multiple=True,
    callback=_kinds,
    help=f"Kinds of regression to leave out: {', '.join(_KINDS)}.",
)
@output_options("markdown")
def diff(ignored: set[str], output: str, everything: bool, **options: Any) -> None:
    """Say what applying manifests would change, each rollout included, and exit with 1 if anything gets worse.

    The files are compared with the snapshot among them, or else with the cluster. Nothing is applied.

    \b
      kubenear diff -R -f manifests/
      helm template chart/ | kubenear diff -f - -f snapshot.json -o markdown
    """
    if not options["files"]:
        raise click.UsageError("give the manifests to review with -f")

    from kubenear.api.diff import diff as review
    from kubenear.cli.console import answer
    from kubenear.report.diff_markdown import diff_markdown
    from kubenear.report.diff_text import diff_text

    page = (lambda result: diff_markdown(result, everything)) if output == "markdown" else None
    answer(lambda progress: review(ignored, progress=progress, **options), diff_text, output, everything, page)
