"""Evicting the rest of a group through the Eviction API, which applies disruption budgets."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from kubenear.control.actions import EvictGroup
from kubenear.control.cache import pod_identity
from kubenear.control.scheduler import SchedulerCore
from kubenear.kube.client import path_of
from kubenear.kube.writes import Event
from kubenear.model.diagnostic import ClusterError
from kubenear.model.pod import Pod
from kubenear.scheduler.decision_log import log_action
from kubenear.scheduler.metrics import Metrics
from kubenear.scheduler.writer import ApiWriter, status_of

_AT_ONCE = 16
"""A large group's evictions go a few at a time, or other pods' bindings would wait behind all of them."""
_POLL_SECONDS = 0.1


class GroupEvictor:
    def __init__(self, writer: ApiWriter, core: SchedulerCore, metrics: Metrics, is_fresh: Callable[[], bool]) -> None:
        self._writer, self._core, self._metrics, self._is_fresh = writer, core, metrics, is_fresh
        self.unsettled = 0
        """Groups whose evictions are under way."""

    def start(self, eviction: EvictGroup) -> None:
        self.unsettled += 1
        self._writer.start(self._carry_out(eviction))

    async def _carry_out(self, eviction: EvictGroup) -> None:
        """No member is evicted until the API server has accepted a dry run for every one."""
        try:
            while not self._is_fresh():
                await asyncio.sleep(_POLL_SECONDS)
            left = list(eviction.members)
            errors = await self._evict_all(eviction, dry_run=True)
            if not errors:
                errors = await self._evict_all(eviction, dry_run=False)
                left = [pod for pod in left if pod.key in errors]
            if errors:
                error = next(iter(errors.values()))
                self._writer.failed("a group's evictions", error)
                self._core.group_eviction_failed(eviction, left, str(error), time.monotonic())
            else:
                self._core.life.restarts.succeeded(eviction, time.monotonic())
                self._metrics.group_restarts.labels(eviction.cause).inc()
                log_action(eviction)
        finally:
            self.unsettled -= 1

    async def _evict_all(self, eviction: EvictGroup, dry_run: bool) -> dict[str, ClusterError]:
        """By key, the error of each member that was not evicted."""
        errors: dict[str, ClusterError] = {}
        for start in range(0, len(eviction.members), _AT_ONCE):
            some: Sequence[Pod] = eviction.members[start : start + _AT_ONCE]
            outcomes = await asyncio.gather(*(self._evict(eviction, pod, dry_run) for pod in some))
            errors |= {pod.key: error for pod, error in zip(some, outcomes, strict=True) if error}
            if errors and dry_run:
                break
        return errors

    async def _evict(self, eviction: EvictGroup, pod: Pod, dry_run: bool) -> ClusterError | None:
        """A pod that is gone, or whose name another has taken, needs no eviction."""
        options: dict[str, object] = {"preconditions": {"uid": pod.uid}}
        if dry_run:
            options["dryRun"] = ["All"]
        metadata = {"name": pod.name, "namespace": pod.namespace}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
        path = f"{path_of(pod_identity(pod))}/eviction"
        try:
            await self._writer.in_turn(partial(self._writer.client.send, "POST", path, body))
        except ClusterError as error:
            is_gone = status_of(error) == 404 or self._core.cache.pod(pod) is None
            return None if is_gone else error
        if not dry_run:
            note = f"Evicted with the rest of group {eviction.group}, since {eviction.reason}"
            lost = pod_identity(eviction.lost), eviction.lost.uid
            self._writer.record(Event((pod_identity(pod), pod.uid), "GroupRestart", "Evicting", note, related=lost))
        return None
