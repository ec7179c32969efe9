"""Carrying decisions out, and telling the SchedulerCore of those that fail."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, repeat

from kubenear.control.actions import UNSCHEDULABLE, Action, Bind, Evict, Reject
from kubenear.control.cache import pod_identity
from kubenear.control.scheduler import SchedulerCore
from kubenear.engine.plugins.dynamic_resources.reservations import ClaimReservation
from kubenear.kube import writes
from kubenear.kube.writes import FAILED_SCHEDULING, Event
from kubenear.model.diagnostic import ClusterError, plural
from kubenear.model.pod import Pod
from kubenear.scheduler.claims import ClaimWriter
from kubenear.scheduler.decision_log import log_action
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.writer import ApiWriter, pause_after, status_of

_PAUSES = (0.05, 0.2, 1.0, 3.0)
_POLL_SECONDS = 0.1
_FIRST_POLLS = (0.005, 0.01, 0.02, 0.04)
"""A device claim is ready as soon as the watch shows what was written."""
_PREEMPTION_WRITES = 16
_PRE_BIND_SECONDS = 600


def _event(pod: Pod, reason: str, action: str, note: str, related: Pod | None = None, repeats: bool = False) -> Event:
    other = (pod_identity(related), related.uid) if related else None
    return Event(
        (pod_identity(pod), pod.uid), reason, action, note, reason == FAILED_SCHEDULING, other, repeats=repeats
    )


class Executor:
    def __init__(
        self, writer: ApiWriter, core: SchedulerCore, name: str, metrics: Metrics, is_fresh: Callable[[], bool]
    ) -> None:
        self._writer, self._client, self._core = writer, writer.client, core
        self._name, self._metrics, self._is_fresh = name, metrics, is_fresh
        self._claims = ClaimWriter(writer, core, metrics, self._until_fresh)
        self.unsettled = 0
        """Bindings that are past pre-bind, and are not known to have succeeded or failed."""

    def carry_out(self, actions: Sequence[Action], decided_at: float) -> None:
        """The actions of one decision."""
        bindings = [each for each in actions if isinstance(each, Bind)]
        rejections = [each for each in actions if isinstance(each, Reject) and each.news]
        if any(each.reservations for each in bindings):
            self._writer.start(self._bind_when_ready(bindings, decided_at))
        else:
            self._bind(bindings, decided_at)
        for rejection in rejections:
            event = _event(rejection.pod, FAILED_SCHEDULING, "Scheduling", rejection.message, repeats=rejection.repeats)
            self._writer.record(event)
        unplaced = [each for each in actions if isinstance(each, Reject) and each.reason == UNSCHEDULABLE]
        if unplaced and not any(each.nomination for each in unplaced):
            self._claims.free_stuck_claims([each.pod for each in unplaced])
        if evictions := [each for each in actions if isinstance(each, Evict)]:
            self._writer.start(self._preempt(rejections, evictions))
        else:
            for rejection in rejections:
                self._writer.report(rejection.pod.key, partial(self._report, rejection))

    def _bind(self, bindings: Sequence[Bind], decided_at: float) -> None:
        for binding in bindings:
            self.unsettled += 1
            self._writer.urgent(partial(self._first_try, binding, decided_at))

    async def _first_try(self, binding: Bind, decided_at: float) -> None:
        """Nearly every binding needs no more than this, and so no task of its own."""
        error = None
        try:
            if self._is_fresh() and self._core.is_assumed(binding) and not self._core.objection(binding):
                await self._send(binding)
                self.unsettled -= 1
                self._succeeded(binding, decided_at)
                return
        except ClusterError as failure:
            error = failure
        self._writer.start(self._keep_trying(binding, decided_at, error))

    async def _send(self, binding: Bind) -> None:
        version = self._core.versions.get(binding.pod.key, "")
        await writes.bind(self._client, binding.pod, version, binding.node, binding.annotations)

    async def _keep_trying(self, binding: Bind, decided_at: float, error: ClusterError | None) -> None:
        """While it is unknown whether a binding has arrived, the pod keeps its room."""
        try:
            if await self._node_after_retries(binding, error) == binding.node:
                self._succeeded(binding, decided_at)
        finally:
            self.unsettled -= 1

    async def _node_after_retries(self, binding: Bind, error: ClusterError | None) -> str | None:
        """The node that the pod ends up on, if any. `error` is that of the first try, if one was made."""
        core, may_have_arrived = self._core, False
        tries = 0
        while True:
            refused = error is not None and not error.is_transient and status_of(error) != 409
            if error and (may_have_arrived or not refused):
                may_have_arrived |= not 0 < status_of(error) < 500
                await pause_after(error, _PAUSES[min(tries, len(_PAUSES) - 1)])
            await self._until_fresh()
            if not core.is_assumed(binding):
                latest = core.cache.pod(binding.pod)
                return latest.node if latest else None
            cause = core.objection(binding) or (str(error) if refused or tries >= len(_PAUSES) else None)
            try:
                if cause:
                    return await self._give_up(binding, cause, may_have_arrived)
                await self._writer.in_turn(partial(self._send, binding))
                return binding.node
            except ClusterError as failure:
                error, tries = failure, tries + 1

    async def _give_up(self, binding: Bind, cause: str, may_have_arrived: bool) -> str | None:
        """The binding counts as failed only once the API server is known not to have it."""
        node = await writes.node_of(self._client, binding.pod) if may_have_arrived else ""
        if node == "":
            # The rest of a group is being bound, so its member keeps its devices for its next attempt.
            if not self._core.cluster.groups.size_for(binding.pod):
                await self._claims.release([binding])
            self._failed(binding, cause)
        return node

    async def _until_fresh(self) -> None:
        while not self._is_fresh():
            await asyncio.sleep(_POLL_SECONDS)

    def _succeeded(self, binding: Bind, decided_at: float) -> None:
        self._metrics.bound(binding, decided_at, time.monotonic())
        log_action(binding)
        note = f"Successfully assigned {binding.pod.key} to {binding.node}"
        self._writer.record(_event(binding.pod, "Scheduled", "Binding", note))

    def _failed(self, binding: Bind, cause: str) -> None:
        if rejection := self._core.binding_failed(binding, cause, time.monotonic()):
            self._metrics.attempted("error", 0)
            self._metrics.failed_writes.labels("a binding").inc()
            log_action(rejection)
            self.carry_out([rejection], 0)

    async def _bind_when_ready(self, bindings: list[Bind], decided_at: float) -> None:
        """No member of a group is bound until the reservations of all are ready."""
        if cause := await self._pre_bind(bindings):
            await self._claims.release(bindings)
            for binding in bindings:
                self._failed(binding, cause)
        else:
            self._bind(bindings, decided_at)

    async def _pre_bind(self, bindings: list[Bind]) -> str | None:
        """Write the reservations and wait until they are ready. Returns why the bindings have to be given up, if so."""
        await self._until_fresh()
        reservations = list({each.identity: each for binding in bindings for each in binding.reservations}.values())
        if cause := await self._claims.reserve(bindings):
            return cause
        patched = [each for each in reservations if not isinstance(each, ClaimReservation)]
        sending = (self._writer.in_turn(partial(writes.reserve, self._client, each)) for each in patched)
        for reservation, outcome in zip(patched, await asyncio.gather(*sending, return_exceptions=True), strict=True):
            if isinstance(outcome, ClusterError):
                return f"cannot reserve a {reservation.noun}: {outcome}"
            if outcome is not None:
                raise outcome
        for pause in chain(_FIRST_POLLS, repeat(_POLL_SECONDS, round(_PRE_BIND_SECONDS / _POLL_SECONDS))):
            statuses = [self._core.pre_bind_status(each) for each in bindings]
            if failure := next((each.failure for each in statuses if each.failure), None):
                return failure
            if all(each.ready for each in statuses):
                return self._claims.rival(bindings)
            await asyncio.sleep(pause)
        nouns = " and ".join(sorted({plural(each.noun) for each in reservations}))
        return f"its {nouns} were not ready after {_PRE_BIND_SECONDS} s"

    async def _report(self, rejection: Reject) -> None:
        pod, condition = rejection.pod, (rejection.reason, rejection.message)
        try:
            if self._core.is_waiting(pod):
                version, latest = self._core.versions.get(pod.key, ""), self._core.cache.pod(pod)
                first = latest is not None and latest.unscheduled is None
                await writes.mark_unscheduled(self._client, pod, version, condition, rejection.nomination, first)
        except ClusterError as error:
            if status_of(error) not in (404, 409):
                self._writer.failed("a pod's condition", error)
            self._writer.start(self._report_later(rejection, error))

    async def _report_later(self, rejection: Reject, error: ClusterError) -> None:
        await pause_after(error, _PAUSES[1 if status_of(error) == 409 else -1])
        await self._until_fresh()
        if self._core.stands(rejection):
            self._writer.report(rejection.pod.key, partial(self._report, rejection))

    async def _preempt(self, rejections: list[Reject], evictions: list[Evict]) -> None:
        """The nominations go first, so that a scheduler that takes over knows what the room is for."""
        self._metrics.preemptions.inc()
        self._metrics.victims.observe(len(evictions))
        for rejection in rejections:
            self._writer.write_queue.reports.waiting.pop(rejection.pod.key, None)
        # A large group's writes go a few at a time, or other pods' bindings would wait behind all of them.
        for start in range(0, len(rejections), _PREEMPTION_WRITES):
            some = rejections[start : start + _PREEMPTION_WRITES]
            await asyncio.gather(*(self._writer.in_turn(partial(self._report, each)) for each in some))
        for start in range(0, len(evictions), _PREEMPTION_WRITES):
            await asyncio.gather(*map(self._evict, evictions[start : start + _PREEMPTION_WRITES]))

    async def _evict(self, eviction: Evict) -> None:
        victim, preemptor = eviction.victim, eviction.preemptor
        await self._until_fresh()
        try:
            if not self._core.is_waiting(preemptor):
                self._core.eviction_failed(eviction)
                return
            await self._writer.in_turn(partial(writes.evict, self._client, victim, self._name))
        except ClusterError as error:
            if status_of(error) != 404:
                self._writer.failed("an eviction", error)
                await pause_after(error, _PAUSES[-1])
                self._core.eviction_failed(eviction)
            return
        log_action(eviction)
        note = f"Preempted by pod {preemptor.uid} on node {victim.node}"
        if eviction.broken_group:
            note += f", which breaks group {eviction.broken_group}"
        self._writer.record(_event(victim, "Preempted", "Preempting", note, preemptor))
