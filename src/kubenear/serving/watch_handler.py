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

    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        for kind, listing in listings:
            self._replace_objects(kind.group_kind, listing)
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

    def _replace_objects(self, kind: GroupKind, listing: Listing) -> None:
        listed = {entry.identity for entry in listing.entries}
        gone = [identity for identity in self._cache.served if identity.kind == kind and identity not in listed]
        for identity in gone:
            self._pass_on(identity, None, "")
        for entry in listing.entries:
            self._pass_on(entry.identity, entry.value, entry.version)
        for warning in listing.warnings:
            log.warning("%s", warning)

    def _pass_on(self, identity: Identity, value: object, version: str) -> None:
        try:
            self._observe(identity, value, version)
        except Exception:  # A fault that one object brings out must not stop the watches.
            log.exception("cannot take in %s", identity)
