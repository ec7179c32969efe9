"""`kubenear snapshot`."""

from typing import Any

import click

from kubenear.cli.options import connection_options


@click.command()
@click.argument("file", default="-")
@click.option("-n", "--namespace", metavar="NAME", help="The namespace to save if you may not read them all.")
@connection_options
def snapshot(file: str, namespace: str | None, **access: Any) -> None:
    """Save what placement depends on in a cluster, to FILE or standard output.

    Give it to the other commands with -f. It holds no Secrets, environment values, commands or arguments.

    \b
      kubenear snapshot cluster.json
      kubenear plan -f cluster.json -f app.yaml
    """
    import asyncio

    from kubenear.cli.console import failures, progress_bar, show_findings, write_results
    from kubenear.kube.whole_cluster import list_cluster
    from kubenear.kube.writes import timestamp
    from kubenear.manifests.snapshot import Recorder
    from kubenear.model.access import ClusterAccess

    recorder = Recorder()
    with failures(), progress_bar() as progress:
        listing = asyncio.run(list_cluster(ClusterAccess(**access), progress, recorder, [namespace]))
    show_findings(listing.warnings)
    forbidden = list(listing.gaps.forbidden)
    write_results(
        {file: recorder.snapshot(listing.entries, forbidden, timestamp(), listing.kube_version, listing.gaps)}
    )
