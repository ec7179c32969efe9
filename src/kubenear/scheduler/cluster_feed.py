"""Keeping the SchedulerCore up with the cluster for as long as the process runs, whether it leads or stands by."""

import asyncio
import gc
import logging
import time

from kubenear.control.scheduler import SchedulerCore
from kubenear.control.shadow.history import Value
from kubenear.engine.state.declarations import Declaration
from kubenear.inputs import SchedulerConfig
from kubenear.kube.client import Client
from kubenear.kube.watching import Watches
from kubenear.manifests.kinds import KINDS, Watched, watched_kinds
from kubenear.model.identity import JOB, GroupKind, Identity
from kubenear.model.pod import Pod
from kubenear.scheduler.group_feed import GroupFeed
from kubenear.scheduler.settings import Settings
from kubenear.scheduler.shadow import ShadowRun
from kubenear.serving.matrix_feed import MatrixFeed
from kubenear.serving.watch_handler import WatchHandler

_YOUNG_OBJECTS = 20_000
"""With Python's default, the collector runs every few requests and scans all that are in flight."""

log = logging.getLogger("kubenear")


class ClusterFeed:
    """Lists and watches, and writes nothing."""

    def __init__(self, client: Client, settings: Settings, rules: SchedulerConfig, matrix: MatrixFeed) -> None:
        self.core = SchedulerCore(
            settings.name, rules.profiles, rules.levels, settings.preemption, settings.group_timing
        )
        self.shadow = ShadowRun(settings.name, rules, self.core.cluster) if settings.dry_run else None
        self.matrix = matrix
        self.has_news = asyncio.Event()
        """Set whenever the core has been told something."""
        self.has_listed = False
        self._unreadable: frozenset[GroupKind] = frozenset()
        kinds = watched_kinds(Watched.ALWAYS)
        if settings.preemption:
            kinds += watched_kinds(Watched.FOR_PREEMPTION)
        self.watches = Watches(client, kinds, WatchHandler(self.core.cache, self._observe, self._set_unreadable))
        self.groups = GroupFeed(client, self._change_group, self._set_group_kind_forbidden)
        if settings.reserve_after is not None:
            self.groups.want(JOB)  # Its activeDeadlineSeconds stands in for a pod's expected runtime.
        self._forbidden_for_groups: frozenset[GroupKind] = frozenset()
        self._all_watches = [self.watches, matrix.watches] if matrix.watches else [self.watches]

    def is_fresh(self) -> bool:
        now = time.monotonic()
        return all(now < each.fresh_until for each in self._all_watches)

    def stale(self) -> list[str]:
        return [plural for each in self._all_watches for plural in each.stale()]

    async def start(self) -> None:
        """Raises ClusterError if a list fails."""
        gc.set_threshold(_YOUNG_OBJECTS)
        # What is listed stays for long, and scanning it again and again would be most of the collector's work.
        gc.disable()
        try:
            await self.watches.start()
        finally:
            gc.enable()
        gc.freeze()
        self.has_listed = True

    def _observe(self, identity: Identity, value: object, version: str) -> None:
        self.core.observe(identity, value, time.monotonic(), version)
        if self.shadow and (value is None or isinstance(value, Value)):
            self.shadow.history.record(identity, value, time.monotonic())
        if isinstance(value, Pod) and value.network.may_have_size:
            self.groups.note(value)
        self.has_news.set()

    def _change_group(self, item: Declaration, present: bool) -> None:
        self.core.cache.change(item, present)
        if self.shadow:
            # A StatefulSet is watched for its selector too, under its plain identity.
            key = "group", item.kind, item.namespace, item.name
            self.shadow.history.record(key, item if present else None, time.monotonic())
        self.has_news.set()

    def _set_group_kind_forbidden(self, kind: GroupKind, forbidden: bool) -> None:
        if forbidden == (kind in self._forbidden_for_groups):
            return
        resource = f"{KINDS[kind].plural}.{kind.group}"
        if forbidden:
            log.warning("kubenear may not list and watch %s, so groups that need them stay Pending", resource)
        else:
            log.info("kubenear may now list and watch %s", resource)
        self._forbidden_for_groups ^= {kind}
        self.core.set_unreadable(self._unreadable | self._forbidden_for_groups)
        self.has_news.set()

    def _set_unreadable(self, kinds: frozenset[GroupKind]) -> None:
        for kind in KINDS.values():
            if kind.group_kind in kinds - self._unreadable:
                for_preemption = kind.watched is Watched.FOR_PREEMPTION
                effect = "preemption is off" if for_preemption else "pods that need them stay Pending"
                log.warning("kubenear may not list and watch %s, so %s", kind.plural, effect)
            elif kind.group_kind in self._unreadable - kinds:
                log.info("kubenear may now list and watch %s", kind.plural)
        self._unreadable = kinds
        self.core.set_unreadable(kinds | self._forbidden_for_groups)
        self.has_news.set()
