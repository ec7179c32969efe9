"""`kubenear run`."""

import gc
import os
from collections.abc import Callable
from typing import Any

import click

from kubenear.cli.options import Command, cluster_options, config_option, server_options
from kubenear.model.durations import parse_duration


def _seconds(_context: click.Context, _option: click.Parameter, text: str) -> float:
    """A number alone is taken as seconds."""
    seconds = parse_duration(text) or parse_duration(f"{text}s")
    if not seconds:
        raise click.BadParameter("write a time above zero, such as 15s or 500ms")
    return seconds


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    seconds = parse_duration(text.strip())
    if seconds is None:
        raise click.BadParameter("write a duration with its unit, such as 90s, 10m or 1h30m")
    return seconds


def _switch(name: str, default: bool | None, about: str) -> Callable[[Command], Command]:
    """As in Kubernetes' own programs: `--name`, `--name=true` or `--name=false`."""
    return click.option(name, type=bool, default=default, is_flag=False, flag_value=True, help=about)


def _time(name: str, default: str, about: str) -> Callable[[Command], Command]:
    option = f"--leader-elect-{name}", name.replace("-", "_")
    return click.option(*option, metavar="TIME", default=default, show_default=True, callback=_seconds, help=about)


def _import_aiohttp() -> None:
    """On import it loads the system's authorities twice, for two TLS contexts. Every request here brings its own."""
    kept = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    import kubenear.kube.sessions  # noqa: F401

    if kept is None:
        del os.environ["SSL_CERT_FILE"]
    else:
        os.environ["SSL_CERT_FILE"] = kept


@click.command()
@cluster_options
@config_option
@click.option("--scheduler-name", metavar="NAME", default="kubenear", show_default=True, help="The pods to schedule.")
@_switch("--preemption", True, "Evict pods of lower priority to make room.  [default: true]")
@click.option(
    "--reserve-after",
    metavar="DURATION",
    callback=_duration,
    help="Reserve room for the oldest group that has waited this long. Pods then need estimates of their run time.",
)
@click.option(
    "--restart-after",
    metavar="DURATION",
    default="5m",
    show_default=True,
    callback=_duration,
    help="Restart a group with `disruption: group` once a lost member has found no place for this long.",
)
@click.option("--dry-run", is_flag=True, help="Decide and log, but write nothing. Needs only the right to read.")
@_switch("--leader-elect", None, "Bind only while holding a Lease.  [default: if it has the right to]")
@click.option("--leader-elect-resource-name", "lease_name", metavar="NAME", help="[default: the scheduler's name]")
@click.option(
    "--leader-elect-resource-namespace", "lease_namespace", metavar="NAME", default="kube-system", show_default=True
)
@_time("lease-duration", "15s", "How long others wait for a leader that has stopped renewing.")
@_time("renew-deadline", "10s", "How long a leader goes on after its last renewal.")
@_time("retry-period", "2s", "The pause between tries.")
@server_options(10261)
def run(
    scheduler_name: str,
    leader_elect: bool | None,
    listen: Any,
    log_format: str,
    lease_duration: float,
    renew_deadline: float,
    retry_period: float,
    **options: Any,
) -> None:
    """Schedule a cluster's pods that ask for kubenear.

    Binds each pod with `schedulerName: kubenear`, or says in its PodScheduled condition why it cannot.
    Runs until it is stopped.
    """
    if not lease_duration > renew_deadline > retry_period:
        raise click.UsageError(
            "the lease duration must be longer than the renew deadline, and that than the retry period"
        )
    own_names = "preemption", "dry_run", "lease_name", "lease_namespace", "reserve_after", "restart_after"
    own = {name: options.pop(name) for name in own_names}

    gc.set_threshold(200_000)  # Imports make next to no garbage. The ClusterFeed sets the lasting pace.
    _import_aiohttp()
    import uvloop

    from kubenear.cli.console import failures
    from kubenear.control.lease import Timing
    from kubenear.inputs import InputOptions
    from kubenear.scheduler.service import serve
    from kubenear.scheduler.settings import Settings
    from kubenear.serving.logs import start_logging

    start_logging(log_format)
    timing = Timing(lease_duration, renew_deadline, retry_period)
    settings = Settings(name=scheduler_name, address=listen, elect=leader_elect, timing=timing, **own)
    with failures():
        uvloop.run(serve(InputOptions(**options), settings))
