"""Running a group's long search in a forked process, so that pods, watches, the Lease and the probes go on."""

import asyncio
import gc
import logging
import multiprocessing
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from kubenear.control.group_search import GroupSearches
from kubenear.engine.groups.membership import Group

log = logging.getLogger("kubenear")


class SearchError(Exception):
    """A search ended with no answer."""


class _Child(NamedTuple):
    process: BaseProcess
    answers: Connection


class SearchProcess:
    """At most one child runs. Only Linux forks safely; elsewhere the scheduler makes every search itself."""

    def __init__(self, searches: GroupSearches, on_finish: Callable[[], None]) -> None:
        self._searches, self._on_finish = searches, on_finish
        self._child: _Child | None = None
        if sys.platform == "linux":
            searches.open()

    def start_next(self) -> None:
        """Fork, if a search waits and none is running."""
        group = self._searches.start_next(time.monotonic())
        if group is None:
            return
        try:
            self._child = self._fork(group)
        except OSError as error:
            self._searches.finish(SearchError(f"no process could be started for the group's search: {error}"))
            self._on_finish()
            return
        log.info("searching for room for group %s in process %s", group.name, self._child.process.pid)
        asyncio.get_running_loop().add_reader(self._child.answers, self._receive)

    def close(self) -> None:
        """Kill the child, and drop all the searches."""
        if self._child:
            self._end_child()
        self._searches.close()

    def _fork(self, group: Group) -> _Child:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe(duplex=False)
        with theirs:
            process = context.Process(target=_search, args=(self._searches, group, theirs, ours), daemon=True)
            process.start()
        return _Child(process, ours)

    def _receive(self) -> None:
        assert self._child is not None
        try:
            outcome = self._child.answers.recv()
        except Exception:  # Whatever is wrong with the answer, it must fail only this group.
            outcome = None
        status = self._end_child()
        self._searches.finish(outcome or SearchError(f"the group's search ended with status {status} and no answer"))
        self._on_finish()

    def _end_child(self) -> int | None:
        """Returns its exit status, which is negative for a signal."""
        assert self._child is not None
        (process, answers), self._child = self._child, None
        asyncio.get_running_loop().remove_reader(answers)
        answers.close()
        process.kill()
        process.join()
        return process.exitcode


def _search(searches: GroupSearches, group: Group, link: Connection, parents_end: Connection) -> None:
    """The child. It shares the parent's sockets and event loop, and must not touch them."""
    # The parent's garbage may have finalizers that close its connections.
    gc.freeze()
    # The event loop's handlers would pass the child's signals on to the parent.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # If the parent dies, sending then fails, and does not block for ever.
    parents_end.close()
    try:
        link.send(searches.answer(group))
    except BrokenPipeError:
        return
    except Exception as error:
        failure = SearchError(repr(error))
        failure.add_note(traceback.format_exc())
        link.send(failure)
