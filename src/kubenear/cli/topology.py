"""`kubenear topology`."""

from typing import Any

import click

from kubenear.cli.importing import importing
from kubenear.cli.options import config_option, input_options, output_options, question_options


@click.group()
def topology() -> None:
    """Import the network, check it, and ask about it."""


topology.add_command(importing)


@topology.command()
@click.argument("pod", metavar="[[NAMESPACE/]POD|KIND/NAME]", required=False)
@click.option("--level", metavar="KEY", help="The level to measure diameters at.  [default: the pod's, else racks]")
@question_options
def room(pod: str | None, level: str | None, output: str, everything: bool, **options: Any) -> None:
    """Say how many pods like one fit in each domain, and the largest group at each diameter.

    Name a pod, or a workload as in deploy/NAME; else it is the pending one in the files. If they hold no node, the
    cluster is read too.

    \b
      kubenear topology room -f trainer.yaml
      kubenear topology room sts/train -f nodes.yaml -f app.yaml
    """
    from kubenear.api import topology
    from kubenear.cli.console import answer
    from kubenear.report.group_text import room_text

    answer(lambda progress: topology.room(pod, level, progress=progress, **options), room_text, output, everything)


@topology.command()
@click.option("--against", metavar="OLD", help="An earlier matrix. Lists what this one changes for running pods.")
@input_options
@output_options()
def check(against: str | None, output: str, everything: bool, **options: Any) -> None:
    """Find gaps in the labels and the matrix, and running pods that break their rules.

    \b
      kubenear topology check
      kubenear topology check --matrix new.json --against old.json
    """
    if against == "-" and "-" in (*options["files"], options["matrix"]):
        raise click.UsageError("standard input (-) can be read only once")

    from kubenear.api import topology
    from kubenear.cli.console import answer
    from kubenear.report.topology_text import audit_text

    answer(lambda progress: topology.check(against, progress=progress, **options), audit_text, output, everything)


@topology.command()
@click.argument("names", nargs=2, metavar="A B")
@click.option("--level", metavar="KEY", help="Measure between the domains of this level that they lie in.")
@click.option("--metric", metavar="NAME", help="[default: the matrix's only one, else hop_count]")
@input_options
@output_options()
def distance(
    names: tuple[str, str], level: str | None, metric: str | None, output: str, everything: bool, **options: Any
) -> None:
    """Say how far apart two domains or nodes are, and which rule and path give that.

    \b
      kubenear topology distance rack-07 rack-12
      kubenear topology distance node-1 node-9 --level node.topology/rack
    """
    from kubenear.api import topology
    from kubenear.cli.console import answer
    from kubenear.report.topology_text import distance_text

    answer(
        lambda progress: topology.distance(names, level, metric, progress=progress, **options),
        distance_text,
        output,
        everything,
    )


@topology.command()
@click.option("--planned", is_flag=True, help="As it would be with the pending pods placed.")
@input_options
@config_option
@output_options("html")
def show(planned: bool, output: str, everything: bool, **options: Any) -> None:
    """Print the tree of domains, with their free capacity and the groups in them.

    \b
      kubenear topology show
      kubenear topology show -o html > topology.html
    """
    from kubenear.api import topology
    from kubenear.cli.console import answer
    from kubenear.report.topology_text import overview_text

    if output == "html":
        _print_page(planned, everything, options)
    else:
        answer(
            lambda progress: topology.show(planned, False, progress=progress, **options),
            overview_text,
            output,
            everything,
        )


@topology.command()
@click.option("--planned", is_flag=True, help="As it would be with the pending pods placed.")
@input_options
@config_option
@output_options("html")
def traffic(planned: bool, output: str, everything: bool, **options: Any) -> None:
    """Say how far the calls that pods declare with `near` travel, and how much of them crosses each level.

    \b
      kubenear topology traffic
      kubenear topology traffic --planned -f nodes.yaml -f app.yaml
      kubenear topology traffic -o html > topology.html
    """
    from kubenear.api import traffic
    from kubenear.cli.console import answer
    from kubenear.report.traffic_text import traffic_text

    if output == "html":
        _print_page(planned, everything, options)
    else:
        answer(
            lambda progress: traffic.traffic(planned, progress=progress, **options), traffic_text, output, everything
        )


def _print_page(planned: bool, everything: bool, options: dict[str, Any]) -> None:
    from kubenear.api import traffic
    from kubenear.cli.console import answer
    from kubenear.report.overview_html import page_html

    answer(lambda progress: traffic.page(planned, progress=progress, **options), None, "html", everything, page_html)
