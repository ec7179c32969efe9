"""One move: the eviction, and the waits for what follows from it."""

import time
from collections.abc import Awaitable, Callable, Sequence

from kubenear.api.moving.session import Session, StoppedError
from kubenear.kube.replacements import Sibling, allows_disruption, min_ready_seconds, request_eviction, siblings_of
from kubenear.model.diagnostic import ClusterError
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.labels import Selector
from kubenear.model.pod import Pod

_BUDGET_SECONDS = 30
_REPORT_EVERY_SECONDS = 30


async def wait_until(session: Session, seconds: float, is_done: Callable[[], Awaitable[bool]]) -> bool:
    """False if the time runs out. An API server that is briefly away is asked again."""
    started = time.monotonic()
    while True:
        try:
            if await is_done():
                return True
        except ClusterError as error:
            if not error.is_transient or time.monotonic() - started > seconds:
                raise
        waited = time.monotonic() - started
        if waited > seconds:
            return False
        await session.pause(min(0.1 + waited / 10, 2))


class OneMove:
    """Each wait raises StoppedError if the run should not go on."""

    def __init__(self, session: Session, pod: Pod, selector: Selector | None, timeout: float) -> None:
        """`selector` is that of the pod's controller, if it is known."""
        self._session, self._client = session, session.client
        self.pod, self._selector, self._timeout = pod, selector, timeout
        self._earlier: set[str] = set()
        """The uids of the controller's pods before the eviction."""
        self._evicted_at = self._reported_at = 0.0
        self.replacement: Sibling | None = None

    async def evict(self, may_be_last: bool) -> bool:
        """False, with nothing evicted, if the pod has changed or has just become its controller's last ready one."""
        siblings = await siblings_of(self._client, self.pod, self._selector)
        ready = {each.uid for each in siblings if each.is_ready and not each.is_terminating}
        if self.pod.uid not in ready or not (may_be_last or len(ready) > 1):
            return False
        self._earlier = {each.uid for each in siblings}
        await request_eviction(self._client, self.pod)
        self._evicted_at = self._reported_at = time.monotonic()
        return True

    async def wait_for_node(self) -> str:
        async def has_node() -> bool:
            return bool(await self._look() and self.replacement and self.replacement.node)

        if not await wait_until(self._session, self._timeout, has_node):
            raise StoppedError(f"{self._state()} after {self._timeout:g} s.")
        assert self.replacement is not None
        return self.replacement.node

    async def wait_until_ready(self) -> None:
        """It has to stay ready for its controller's minReadySeconds. A Job's pod may also run to its end."""
        steady = await min_ready_seconds(self._client, self.pod)
        ready_since: dict[str, float] = {}

        async def is_available() -> bool:
            new = await self._look()
            if new is None or not new.is_ready:
                ready_since.clear()
                return new is not None and new.has_succeeded
            return time.monotonic() - ready_since.setdefault(new.uid, time.monotonic()) >= steady

        left = self._evicted_at + self._timeout + steady - time.monotonic()
        if not await wait_until(self._session, left, is_available):
            raise StoppedError(f"{self._state()} after {self._timeout:g} s.")

    async def wait_until_gone(self) -> bool:
        async def is_gone() -> bool:
            return all(each.uid != self.pod.uid for each in await siblings_of(self._client, self.pod, self._selector))

        if await is_gone():
            return True
        self._session.say(f"  waiting for {self.pod.name} to terminate")
        return await wait_until(self._session, self._evicted_at + self._timeout - time.monotonic(), is_gone)

    async def wait_for_budgets(self, budgets: Sequence[DisruptionBudget]) -> None:
        """Their controller takes a moment to count the replacement, and until then they look used up."""

        async def have_recovered() -> bool:
            return all([await allows_disruption(self._client, each) for each in budgets])

        await wait_until(self._session, min(self._timeout, _BUDGET_SECONDS), have_recovered)

    async def _look(self) -> Sibling | None:
        """The replacement. If the controller has made several pods meanwhile, it is the one that is least far along."""
        siblings = await siblings_of(self._client, self.pod, self._selector)
        new = [each for each in siblings if each.uid not in self._earlier and not each.is_terminating]
        self.replacement = min(
            new, key=lambda each: (not each.has_failed, bool(each.node), each.is_ready), default=None
        )
        if self.replacement and self.replacement.has_failed:
            raise StoppedError(f"{self._state()}.")
        if time.monotonic() - self._reported_at > _REPORT_EVERY_SECONDS:
            self._reported_at = time.monotonic()
            self._session.say(f"  {self._state()}")
        return self.replacement

    def _state(self) -> str:
        new = self.replacement
        if new is None:
            return f"no pod has replaced {self.pod.key}"
        if not new.node:
            return f"the replacement {new.name} has no node ({new.state})"
        if new.is_ready:
            return f"the replacement {new.name} has not been ready for its minReadySeconds"
        return f"the replacement {new.name} on {new.node} is not ready ({new.state})"
