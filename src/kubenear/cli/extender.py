"""`kubenear extender`."""

from typing import Any

import click

from kubenear.cli.options import cluster_options, server_options


@click.command()
@cluster_options
@server_options(10262)
@click.option("--tls-cert-file", "certificate", metavar="FILE", help="Serve HTTPS with this certificate.")
@click.option("--tls-private-key-file", "key", metavar="FILE", help="Its key.")
@click.option("--client-ca-file", "client_ca", metavar="FILE", help="Answer only clients with a certificate from it.")
@click.option(
    "--max-request-bytes", "most_bytes", type=click.IntRange(1), default=64 << 20, show_default=True, metavar="N"
)
def extender(listen: tuple[str, int] | None, log_format: str, **options: Any) -> None:
    """Apply the topology rules inside the stock kube-scheduler.

    Serves the extender verbs /filter and /preempt. Runs until it is stopped.
    """
    own = {name: options.pop(name) for name in ("certificate", "key", "client_ca", "most_bytes")}
    if bool(own["certificate"]) != bool(own["key"]) or (own["client_ca"] and not own["key"]):
        raise click.UsageError("TLS needs both --tls-cert-file and --tls-private-key-file")

    import asyncio

    from kubenear.cli.console import failures
    from kubenear.extender.service import Settings, serve
    from kubenear.inputs import InputOptions
    from kubenear.serving.logs import start_logging

    start_logging(log_format)
    with failures():
        asyncio.run(serve(InputOptions(**options), Settings(address=listen, **own)))
