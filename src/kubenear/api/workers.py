"""Independent questions about one cluster, spread over the machine's cores."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")

_MOST_WORKERS = 4
"""Each comes to hold its own copy of much of the cluster."""


def _work(ask: Callable[[int], object], numbers: range, link: Connection, others: list[Connection]) -> None:
    """It ends by itself once nobody listens. A question that fails here is asked again where it can be reported."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for each in others:
        each.close()
    with suppress(Exception):
        for number in numbers:
            link.send(ask(number))


def answers(ask: Callable[[int], T], count: int, worth_forking: bool) -> Iterator[T]:
    """`ask(0)` to `ask(count - 1)`, in order. Only Linux forks safely; elsewhere this process does it all."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" and worth_forking else 1
    shares = min(cores, _MOST_WORKERS, count)
    links: list[Connection] = []
    workers = []
    try:
        with suppress(OSError):
            for share in range(shares if shares > 1 else 0):
                context = multiprocessing.get_context("fork")
                ours, theirs = context.Pipe(duplex=False)
                with theirs:
                    worker = context.Process(
                        target=_work, args=(ask, range(share, count, shares), theirs, [*links, ours])
                    )
                    worker.start()
                links.append(ours)
                workers.append(worker)
        for number in range(count):
            try:
                found = links[number % shares].recv()
            except (IndexError, EOFError, OSError):
                found = ask(number)
            yield found
    finally:
        for worker, link in zip(workers, links, strict=True):
            worker.kill()
            worker.join()
            link.close()
