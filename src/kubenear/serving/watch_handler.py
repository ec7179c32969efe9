"""Handing what the watches show to whatever keeps a cache of the cluster."""

import logging
from collections.abc import Callable, Sequence

from kubenear.control.cache import SchedulerCache
from kubenear.kube.listing import Listing
from kubenear.manifests.entries import Entry
from kubenear.manifests.kinds import Kind
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import GroupKind, Identity

log = logging.getLogger("kubenear")


class WatchHandler:
    """Turns lists and watch events into calls about single objects.

    `observe` gets each object's identity, its value or None if it is gone, and its resourceVersion.
    `set_unreadable` gets all the forbidden kinds, whenever a kind becomes forbidden or stops being so.
    """

    def __init__(
        self,
        cache: SchedulerCache,
        observe: Callable[[Identity, object, str], None],
        set_unreadable: Callable[[frozenset[GroupKind]], None] | None = None,
    ) -> None:
        self._cache, self._observe, self._set_unreadable = cache, observe, set_unreadable
        self._unreadable: frozenset[GroupKind] = frozenset()
        self._absent: set[GroupKind] = set()
        """The kinds whose last list had nothing, not even something to watch. They are listed every few seconds."""

    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        self._drop_unlisted(listings)
        for _, listing in listings:
            for entry in listing.entries:
                self._pass_on(entry.identity, entry.value, entry.version)
            for warning in listing.warnings:
                log.warning("%s", warning)
        listed = {kind.group_kind for kind, _ in listings}
        forbidden = {kind.group_kind for kind, listing in listings if listing.forbidden}
        unreadable = (self._unreadable - listed) | forbidden
        if unreadable != self._unreadable:
            self._unreadable = unreadable
            if self._set_unreadable:
                self._set_unreadable(unreadable)

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None:
        if deleted:
            self._pass_on(entry.identity, None, entry.version)
            return
        self._pass_on(entry.identity, entry.value, entry.version)
        for warning in warnings:
            log.warning("%s", warning)

    def _drop_unlisted(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        kinds = {kind.group_kind for kind, _ in listings}
        may_be_cached = kinds - self._absent
        absent = {kind.group_kind for kind, listing in listings if not (listing.entries or listing.version)}
        self._absent = (self._absent - kinds) | absent
        if not (may_be_cached and self._cache.served):
            return
        listed = {entry.identity for _, listing in listings for entry in listing.entries}
        gone = [each for each in self._cache.served if each.kind in may_be_cached and each not in listed]
        for identity in gone:
            self._pass_on(identity, None, "")

    def _pass_on(self, identity: Identity, value: object, version: str) -> None:
        try:
            self._observe(identity, value, version)
        except Exception:  # A fault that one object brings out must not stop the watches.
            log.exception("cannot take in %s", identity)
