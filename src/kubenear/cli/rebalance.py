"""`kubenear rebalance`."""

import math
import sys
from contextlib import suppress
from typing import Any

import click

from kubenear.cli.options import question_options
from kubenear.model.durations import parse_duration


def _gain(_context: click.Context, _option: click.Parameter, gain: float) -> float:
    if not (math.isfinite(gain) and gain >= 0):
        raise click.BadParameter("write a number of 0 or more")
    return gain


def _timeout(_context: click.Context, _option: click.Parameter, text: str) -> float:
    seconds = parse_duration(text.strip()) or parse_duration(f"{text.strip()}s")
    if not seconds:
        raise click.BadParameter("write a time above zero, such as 90s or 10m")
    return seconds


@click.command()
@click.option("--for", "wanted", metavar="WORKLOAD", help="Make room for this Pending pod, workload or group instead.")
@click.option(
    "--min-gain", type=float, default=0, callback=_gain, help="The least by which a move has to lower the cost."
)
@click.option("--max-moves", type=click.IntRange(0), metavar="N", help="The most pods to move.")
@click.option("--apply", "applies", is_flag=True, help="Make the moves, one at a time, through the Eviction API.")
@click.option("--allow-downtime", is_flag=True, help="With --apply, move a workload's only ready pod too.")
@click.option(
    "--timeout",
    metavar="TIME",
    default="5m",
    show_default=True,
    callback=_timeout,
    help="With --apply, how long each replacement has to become ready.",
)
@question_options
def rebalance(
    wanted: str | None,
    min_gain: float,
    max_moves: int | None,
    applies: bool,
    allow_downtime: bool,
    timeout: float,
    output: str,
    everything: bool,
    **options: Any,
) -> None:
    """Say which running pods to move, to mend topology rules and bring pods nearer, or to make room.

    Nothing is changed without --apply. If the files hold no node, the cluster is read too.

    \b
      kubenear rebalance
      kubenear rebalance --for job/train --apply
    """
    files = options.pop("files")
    if applies and files:
        raise click.UsageError("--apply acts on the cluster as it is, so it takes no -f")
    if wanted is not None and min_gain:
        raise click.UsageError("--min-gain does not go with --for, whose moves need gain nothing")

    from kubenear.advice.rebalance.movable import Limits
    from kubenear.cli.console import answer
    from kubenear.report.rebalance_text import rebalancing_text

    if not applies:
        from kubenear.api import rebalance as api

        limits = Limits(max_moves, min_gain)
        answer(
            lambda progress: api.rebalance(wanted, limits, files, progress=progress, **options),
            rebalancing_text,
            output,
            everything,
        )

    from kubenear.api.moving.run import apply_moves

    limits = Limits(max_moves, min_gain, keeps_only_ready_pods=not allow_downtime, needs_all_ready=True)
    answer(lambda _: apply_moves(wanted, limits, timeout, _say, **options), rebalancing_text, output, everything)


def _say(line: str) -> None:
    """A terminal that has gone away must not keep the run from releasing what it holds."""
    from kubenear.report.layout import safe

    if sys.stderr is not None:
        with suppress(OSError):
            print(safe(line), file=sys.stderr, flush=True)
