"""What a run of `--apply` has of the cluster: the Lease, the held nodes, and a way to wait that a signal can end."""

import asyncio
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from kubenear.advice.rebalance.holds import HOLD_KEY
from kubenear.control.lease import Timing
from kubenear.kube.client import Client, connect
from kubenear.kube.election import Election
from kubenear.kube.node_holds import as_written, nodes_with_taint, set_taint
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError, counted, some
from kubenear.model.node import Taint

LEASE_NAMESPACE, LEASE_NAME = "kube-system", "kubenear-rebalance"
_LEASE_PATH = f"/apis/coordination.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/leases/{LEASE_NAME}"
_TIMING = Timing(duration=10, renew_deadline=7, retry_period=1)
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_RELEASE_SECONDS = 20
"""Less than a pod's default grace period."""

TAINT_SECONDS = 1.0
"""The time that schedulers are given to see a taint. They watch nodes and pods apart."""

T = TypeVar("T")
Say = Callable[[str], None]


class StoppedError(Exception):
    """The run ends early. The message says why, as a sentence."""


class Session:
    def __init__(self, client: Client, election: Election, say: Say) -> None:
        self.client, self._election, self.say = client, election, say
        self.interrupted = asyncio.Event()
        self._taint: Taint | None = None
        """The one that this run has put on nodes."""
        self._held: dict[str, bool] = {}
        """The nodes that may have a taint with our key, and whether it is known to be `_taint`."""

    async def pause(self, seconds: float) -> None:
        """Raises StoppedError after a signal. Only waits are interrupted, so no write is ever left half done."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.interrupted.wait(), seconds)
        if self.interrupted.is_set():
            raise StoppedError("it was interrupted.")

    async def in_background(self, work: Callable[[], T]) -> T:
        """In a thread that a signal need not wait for."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[T] = loop.create_future()

        def run() -> None:
            with suppress(RuntimeError):  # The loop may have ended.
                try:
                    loop.call_soon_threadsafe(done.set_result, work())
                except Exception as error:
                    loop.call_soon_threadsafe(done.set_exception, error)

        threading.Thread(target=run, daemon=True).start()
        while not done.done():
            await asyncio.wait([done], timeout=0.1)
            await self.pause(0)
        return done.result()

    async def acquire(self) -> None:
        """Take the Lease, which a run that was killed gives up within its duration. Raises ClusterError."""
        give_up = time.monotonic() + _TIMING.duration + 3 * _TIMING.retry_period
        if not self._election.leads():
            self.say(f"Waiting to see whether the run of {self._election.holder} is still alive.")
        renewals: set[str] = set()
        while not self._election.leads():
            spec = (await self.client.call("GET", _LEASE_PATH)).get("spec") or {}
            if spec.get("holderIdentity") not in (None, "", self._election.candidate.identity):
                renewals.add(spec.get("renewTime", ""))
            if len(renewals) > 1 or time.monotonic() > give_up:
                raise self._election.error or ClusterError(
                    f"another `rebalance --apply` is running: {self._election.holder} holds the Lease "
                    f"{LEASE_NAMESPACE}/{LEASE_NAME}"
                )
            await self.pause(0.25)
        term = self._election.candidate.term
        self.client.may_write = lambda: self._election.leads(term)

    async def lift_earlier_holds(self, but: Taint | None) -> bool:
        """Take off the taints of a run that was killed, and adopt those equal to `but`. True if any was taken off."""
        found = await nodes_with_taint(self.client, HOLD_KEY)
        kept = [name for name, taints in found.items() if but and taints == [as_written(but)]]
        self._taint, self._held = but, {name: name in kept for name in found}
        await self.hold(kept, but)
        if len(kept) < len(found):
            self.say(f"Released {some(sorted(found.keys() - set(kept)))}, which an earlier run had left held.")
        return len(kept) < len(found)

    @property
    def held(self) -> set[str]:
        return set(self._held)

    async def hold(self, nodes: Collection[str], taint: Taint | None) -> bool:
        """Have the taint on just these nodes. True if any node has changed."""
        if taint != self._taint:
            self._taint, self._held = taint, dict.fromkeys(self._held, False)
        added, lifted = {name for name in nodes if not self._held.get(name)}, self._held.keys() - set(nodes)
        self._held |= dict.fromkeys(added, False)
        await set_taint(self.client, added, HOLD_KEY, taint)
        self._held |= dict.fromkeys(added, True)
        await set_taint(self.client, lifted, HOLD_KEY, None)
        self._held = dict.fromkeys(nodes, True)
        return bool(added or lifted)

    async def release(self) -> None:
        """Take off what is held, trying for a while. Raises ClusterError, with what is left to do."""
        if not self._held:
            return
        if self._election.holder not in (None, "", self._election.candidate.identity):
            return  # Another run has taken over, and these nodes are its to release.
        self.client.may_write = lambda: True
        names, give_up = sorted(self._held), time.monotonic() + _RELEASE_SECONDS
        while self._held:
            try:
                await self.hold((), None)
            except ClusterError as error:
                if error.is_transient and time.monotonic() < give_up:
                    await asyncio.sleep(1)
                    continue
                still_held = names
                with suppress(ClusterError):
                    still_held = sorted(await nodes_with_taint(self.client, HOLD_KEY))
                if not still_held:
                    return
                raise ClusterError(
                    f"could not release {some(still_held)}: {error}; the next `rebalance --apply` does, "
                    f"and so does `kubectl taint nodes --all {HOLD_KEY}-`"
                ) from error
        self.say(f"Released {counted(len(names), 'node')}.")


@asynccontextmanager
async def open_session(access: ClusterAccess, say: Say) -> AsyncIterator[Session]:
    """Whatever ends the block, the held nodes are released, and then the Lease."""
    async with connect(access) as client:
        election = Election(client.credentials, LEASE_NAMESPACE, LEASE_NAME, _TIMING)
        session = Session(client, election, say)
        if threading.current_thread() is threading.main_thread():
            for name in _SIGNALS:
                with suppress(AttributeError, NotImplementedError):  # As on Windows.
                    asyncio.get_running_loop().add_signal_handler(getattr(signal, name), session.interrupted.set)
        await election.start()
        try:
            yield session
        finally:
            try:
                await session.release()
            finally:
                await election.stop()
