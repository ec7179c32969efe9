"""Holding a Lease. It has a thread of its own, so that a long list or search cannot cost the leader its place."""

import asyncio
import logging
import math
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from kubenear.control.lease import Candidate, Timing
from kubenear.kube.client import Client, StatusError, connect_with
from kubenear.kube.credentials import Credentials
from kubenear.kube.writes import timestamp
from kubenear.model.diagnostic import ClusterError

_STANDBY_SECONDS = 0.4
"""A standby reads the Lease at least this often, to notice a hand-over. It has no right to watch it."""

log = logging.getLogger("kubenear")


class Election:
    """Other threads read its attributes, and never write them."""

    def __init__(self, credentials: Credentials, namespace: str, name: str, timing: Timing) -> None:
        self._credentials = credentials.for_another_loop()
        self._timing, self._name = timing, name
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{quote(namespace, safe='')}/leases"
        self._path = f"{self._leases}/{quote(name, safe='')}"
        self.candidate = Candidate(f"{socket.gethostname()}_{uuid.uuid4()}", timing)
        self.holder: str | None = None
        self.error: ClusterError | None = None
        self.rounds = 0
        self.in_touch_until = -math.inf
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def leads(self, term: int | None = None) -> bool:
        return time.monotonic() < self.candidate.leads_until and term in (None, self.candidate.term)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    async def start(self) -> None:
        """Returns after the first try, and raises its error."""
        self._thread.start()
        while not self.rounds and self.is_running:
            await asyncio.sleep(0.005)
        if self.error:
            await self.stop()
            raise self.error

    async def stop(self) -> None:
        """Hands the Lease over. Nothing may be written after this."""
        self._stopping.set()
        await asyncio.to_thread(self._thread.join, 3)

    async def _run(self) -> None:
        try:
            async with connect_with(self._credentials) as client:
                while not self._stopping.is_set():
                    await self._round(client)
                    self._stopping.wait(self._pause())
                with suppress(ClusterError, TimeoutError):
                    async with asyncio.timeout(2):
                        await self._resign(client)
        except ClusterError as error:
            self.error = error

    def _pause(self) -> float:
        if self.leads():
            return self._timing.retry_period
        longest = self._timing.retry_period if self.error else min(self._timing.retry_period, _STANDBY_SECONDS)
        return longest * random.uniform(0.5, 1)

    async def _round(self, client: Client) -> None:
        try:
            async with asyncio.timeout(self._timing.renew_deadline / 2):
                await self._bid(client)
            self.error, self.in_touch_until = None, time.monotonic() + self._timing.duration
        except (ClusterError, TimeoutError) as cause:
            error = cause if isinstance(cause, ClusterError) else ClusterError("the API server does not answer")
            if self.rounds and str(error) != str(self.error):
                log.warning("cannot hold or check the Lease: %s", error)
            self.error = error
        self.rounds += 1

    async def _read(self, client: Client) -> dict[str, Any] | None:
        try:
            return await client.call("GET", self._path)
        except StatusError as error:
            if error.status != 404:
                raise
            return None

    async def _bid(self, client: Client) -> None:
        lease = await self._read(client)
        spec = None if lease is None else lease.get("spec") or {}
        asked_at = time.monotonic()
        self.holder = spec.get("holderIdentity") if spec else None
        if (bid := self.candidate.bid(spec, asked_at, timestamp(precise=True))) is None:
            return
        try:
            if lease:
                await client.send("PUT", self._path, lease | {"spec": bid})
            else:
                await client.send("POST", self._leases, {"metadata": {"name": self._name}, "spec": bid})
        except StatusError as error:
            if error.status != 409:
                raise
        else:
            self.holder = self.candidate.identity
            self.candidate.won(asked_at, time.monotonic())

    async def _resign(self, client: Client) -> None:
        if self.holder != self.candidate.identity:
            return
        lease = await self._read(client)
        if lease is None:
            return
        if spec := self.candidate.resignation(lease.get("spec") or {}, timestamp(precise=True)):
            await client.send("PUT", self._path, lease | {"spec": spec})
