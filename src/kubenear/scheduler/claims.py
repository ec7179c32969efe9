"""The pre-bind phase of pods with device claims, and undoing it.

The scheduler cache holds a pod's devices for as long as the pod is assumed. So a binding is reported as failed only
once its claims are known to have been released, and no device is free in the cache while a claim of ours still has it.
"""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import count

from kubenear.control.actions import Bind
from kubenear.control.scheduler import SchedulerCore
from kubenear.control.stuck_claims import stuck_claims
from kubenear.engine.framework.reservation import ReservationConflictError
from kubenear.engine.plugins.dynamic_resources.reservations import ClaimReservation
from kubenear.engine.plugins.dynamic_resources.rivals import rival_allocation
from kubenear.kube.claim_writes import release_claim, reserve_claim
from kubenear.model.devices import ResourceClaim
from kubenear.model.diagnostic import ClusterError
from kubenear.model.pod import Pod
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.writer import ApiWriter, Write, pause_after, status_of

_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 3.0)
_TRIES_TO_RESERVE = 10

log = logging.getLogger("kubenear")


def _by_claim(bindings: Iterable[Bind]) -> list[list[ClaimReservation]]:
    found: defaultdict[str, list[ClaimReservation]] = defaultdict(list)
    for binding in bindings:
        for reservation in binding.reservations:
            if isinstance(reservation, ClaimReservation):
                found[reservation.claim.key].append(reservation)
    return list(found.values())


class ClaimWriter:
    def __init__(
        self, writer: ApiWriter, core: SchedulerCore, metrics: Metrics, until_fresh: Callable[[], Awaitable[None]]
    ) -> None:
        self._writer, self._core, self._metrics, self._until_fresh = writer, core, metrics, until_fresh
        self._turns: dict[str, asyncio.Future[None]] = {}
        """For each claim that is being written, the end of the last write that waits for it."""

    async def reserve(self, bindings: Sequence[Bind]) -> str | None:
        """Write the claims of one decision. Returns why its bindings have to be given up, if they do."""
        causes = await asyncio.gather(*(self._reserve(each) for each in _by_claim(bindings)))
        return next(filter(None, causes), None)

    async def _reserve(self, reservations: list[ClaimReservation]) -> str | None:
        async def write() -> None:
            if any(each.pod.key not in self._core.cache.assumed for each in reservations):
                raise ReservationConflictError("its pod was deleted or bound meanwhile")
            if rival := self._rival(reservations):
                raise ReservationConflictError(rival)
            await reserve_claim(self._writer.client, reservations)

        try:
            await self._keep_trying(reservations[0].claim, write, range(_TRIES_TO_RESERVE))
        except (ClusterError, ReservationConflictError) as error:
            return f"cannot reserve a {ClaimReservation.noun}: {error}"
        return None

    def rival(self, bindings: Sequence[Bind]) -> str | None:
        """Why the bindings have to be given up, if another claim holds a device that one of theirs was given.

        A watch keeps the server's order. So once it shows our allocation, it has shown every one written before.
        """
        return next(filter(None, map(self._rival, _by_claim(bindings))), None)

    def _rival(self, reservations: list[ClaimReservation]) -> str | None:
        cluster, first = self._core.cluster, reservations[0]
        own = {each.pod.name for each in reservations}
        others = (f"{first.claim.namespace}/{user.name}" for user in first.claim.users if user.name not in own)
        if any(key in cluster.pods.by_key and key not in self._core.cache.assumed for key in others):
            return None  # A pod runs on these devices already, so they cannot be given back.
        rival = rival_allocation(cluster, first)
        if rival:
            self._metrics.device_conflicts.inc()
        return rival

    async def release(self, bindings: Sequence[Bind]) -> None:
        """Undo what `reserve` may have written. It waits for as long as the API server cannot be reached."""
        claims = [(each[0].claim, [reservation.pod for reservation in each]) for each in _by_claim(bindings)]
        client = self._writer.client
        await asyncio.gather(
            *(self._write_or_warn(claim, partial(release_claim, client, claim, pods)) for claim, pods in claims)
        )

    def free_stuck_claims(self, pods: Sequence[Pod]) -> None:
        """For the pods that one decision has left with no node. Freeing a claim wakes them."""
        if self._core.cluster.devices.claims:
            for claim in stuck_claims(self._core.engine, pods):
                self._writer.start(self._free_stuck(claim, pods))

    async def _free_stuck(self, claim: ResourceClaim, pods: Sequence[Pod]) -> None:
        async def write() -> None:
            is_unchanged = self._core.cluster.devices.claims.get((claim.namespace, claim.name)) == claim
            if is_unchanged and all(map(self._core.is_waiting, pods)):
                log.info("deallocating claim %s, whose pod fits no node that reaches its devices", claim.key)
                await release_claim(self._writer.client, claim, pods)

        await self._write_or_warn(claim, write)

    async def _write_or_warn(self, claim: ResourceClaim, write: Write) -> None:
        try:
            await self._keep_trying(claim, write, count())
        except ClusterError as error:
            if status_of(error) != 404:
                self._writer.failed("a device claim", error)

    async def _keep_trying(self, claim: ResourceClaim, write: Write, tries: Iterable[int]) -> None:
        """Writes to one claim go one after another, in the order in which they were decided on."""
        earlier, done = self._turns.get(claim.key), asyncio.get_running_loop().create_future()
        self._turns[claim.key] = done
        try:
            if earlier:
                await asyncio.shield(earlier)
            await self._with_retries(write, tries)
        finally:
            done.set_result(None)
            if self._turns[claim.key] is done:
                del self._turns[claim.key]

    async def _with_retries(self, write: Write, tries: Iterable[int]) -> None:
        failure = None
        for number in tries:
            if failure:
                await pause_after(failure, _PAUSES[min(number, len(_PAUSES) - 1)] * random.uniform(0.5, 1))
            await self._until_fresh()
            try:
                await self._writer.in_turn(write)
                return
            except ClusterError as error:
                if not error.is_transient and status_of(error) != 409:
                    raise
                failure = error
        assert failure is not None
        raise failure
