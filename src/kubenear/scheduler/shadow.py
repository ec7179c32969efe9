"""Shadow mode: a dry run's verdicts on the bindings of the scheduler whose name it was given, as logs and metrics."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from kubenear.control.shadow.history import Change
from kubenear.control.shadow.judge import Shadow
from kubenear.control.shadow.verdicts import Judgement, Verdict
from kubenear.engine.state.cluster import Cluster
from kubenear.inputs import SchedulerConfig
from kubenear.model.diagnostic import counted
from kubenear.model.network import plain_number

_POLL_SECONDS, _TURN_SECONDS = 0.2, 0.01
_LAST_TURN_SECONDS = 10.0

log = logging.getLogger("kubenear")


class ShadowRun(Collector):
    """`followed` is the dry run's own cluster. Its matrix, its release and its forbidden kinds are copied."""

    def __init__(self, scheduler_name: str, rules: SchedulerConfig, followed: Cluster) -> None:
        self._name, self._followed = scheduler_name, followed
        self._shadow = Shadow(scheduler_name, rules.profiles, rules.levels)
        self.history = self._shadow.history

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        self.history.has_listed = True
        while True:
            is_done = self._turn(time.monotonic(), _TURN_SECONDS)
            await asyncio.sleep(_POLL_SECONDS if is_done else 0)

    def finish(self) -> None:
        """Judge the bindings that are still held back, and log the summary."""
        self._turn(math.inf, _LAST_TURN_SECONDS)
        shadow, counts = self._shadow, self._shadow.verdicts
        if not counts:
            log.info("saw no binding by %s to judge", self._name, extra={"event": "ShadowSummary"})
            return
        parts = ", ".join(f"{counts[each]:,} {each.replace('_', ' ')}" for each in Verdict)
        summary = f"judged {counted(counts.total(), 'binding')} by {self._name}: {parts}"
        if shadow.plugins:
            summary += "; the differences come from "
            summary += ", ".join(f"{plugin} ({count:,})" for plugin, count in shadow.plugins.most_common())
        if shadow.distance_saved:
            summary += (
                f"; kubenear would have saved a distance of {plain_number(round(shadow.distance_saved, 3))} in all"
            )
        log.info("%s", summary, extra={"event": "ShadowSummary"})

    def _turn(self, now: float, seconds: float) -> bool:
        """Apply the changes that are due, for so long at the most. True if none is left."""
        cluster, end = self._shadow.cluster, time.monotonic() + seconds
        cluster.set_matrix(self._followed.matrix)
        cluster.set_release(self._followed.release)
        cluster.set_unreadable(self._followed.unreadable)
        while change := self.history.take(now):
            self._step(change)
            if time.monotonic() > end:
                return False
        return True

    def _step(self, change: Change) -> None:
        try:
            judgement = self._shadow.step(change)
        except Exception:  # A fault that one object brings out must not stop the others.
            log.exception("cannot judge a change")
            return
        if judgement and judgement.differs:
            self._log_difference(judgement)
        elif judgement and judgement.verdict is Verdict.UNCLEAR:
            log.debug("cannot judge %s on %s: %s", judgement.pod.key, judgement.node, judgement.reason)

    def _log_difference(self, judgement: Judgement) -> None:
        pod, node = judgement.pod.key, judgement.node
        what = "is infeasible" if judgement.verdict is Verdict.INFEASIBLE else "ranks lower"
        instead = f"kubenear would choose {judgement.ours}" if judgement.ours else "kubenear would leave it Pending"
        extra = {"event": "ShadowDifference", "pod": pod, "node": node, "verdict": judgement.verdict}
        log.info(
            "%s bound %s to %s, which %s: %s; %s", self._name, pod, node, what, judgement.reason, instead, extra=extra
        )

    def collect(self) -> Iterator[Metric]:
        about = "Bindings by the scheduler that is shadowed"
        bindings = CounterMetricFamily("kubenear_shadow_bindings", about, labels=("verdict",))
        for verdict in Verdict:
            bindings.add_metric((verdict.value,), self._shadow.verdicts[verdict])
        yield bindings
        about = "How much nearer kubenear would have placed that scheduler's pods, in all"
        yield CounterMetricFamily("kubenear_shadow_distance_saved", about, self._shadow.distance_saved)
