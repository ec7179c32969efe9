"""`kubenear run`."""

from typing import Any

import click

from kubenear.cli.options import cluster_options


def _address(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and int(port) < 65536):
        raise click.BadParameter("write HOST:PORT, such as 127.0.0.1:10261")
    return host.strip("[]") or "127.0.0.1", int(port)


@click.command()
@cluster_options
@click.option("--scheduler-name", metavar="NAME", default="kubenear", show_default=True, help="The pods to schedule.")
@click.option(
    "--leader-elect",
    type=bool,
    default=False,
    is_flag=False,
    flag_value=True,
    help="Only false is supported, so run one copy.",
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    callback=_address,
    help="Where to serve /healthz, /readyz and /metrics; port 0 picks a free one.  [default: 127.0.0.1:10261]",
)
def run(scheduler_name: str, leader_elect: bool, listen: tuple[str, int] | None, **options: Any) -> None:
    """Schedule a cluster's pods that ask for kubenear.

    Binds each pod with `schedulerName: kubenear`, or says in its PodScheduled condition why it cannot.
    Runs until it is stopped.
    """
    if leader_elect:
        raise click.BadParameter("kubenear has no leader election; run one copy", param_hint="--leader-elect")

    import asyncio
    import logging

    from kubenear.cli.console import failures
    from kubenear.inputs import Options
    from kubenear.report.layout import safe
    from kubenear.scheduler.service import serve

    class OneLine(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return safe(super().formatMessage(record))

    handler = logging.StreamHandler()
    handler.setFormatter(OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    with failures():
        asyncio.run(serve(Options(**options), scheduler_name, listen))
