"""Handing what the watches show to whatever keeps a mirror of the cluster."""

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
    """`observe` gets each object's identity, its value or None, and its resourceVersion."""

    def __init__(self, cache: SchedulerCache, observe: Callable[[Identity, object, str], None]) -> None:
        self._cache, self._observe = cache, observe
        self.forbidden: set[GroupKind] = set()
        """The kinds that may not be listed, and can be done without."""

    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        for kind, listing in listings:
            (self.forbidden.add if listing.forbidden else self.forbidden.discard)(kind.group_kind)
            listed = {entry.identity for entry in listing.entries}
            for identity in [
                each for each in self._cache.served if each.kind == kind.group_kind and each not in listed
            ]:
                self._pass_on(identity, None, "")
            for entry in listing.entries:
                self._pass_on(entry.identity, entry.value, entry.version)
            for warning in listing.warnings:
                log.warning("%s", warning)

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None:
        self._pass_on(entry.identity, None if deleted else entry.value, entry.version)
        for warning in () if deleted else warnings:
            log.warning("%s", warning)

    def _pass_on(self, identity: Identity, value: object, version: str) -> None:
        try:
            self._observe(identity, value, version)
        except Exception:  # A fault that one object brings out must not stop the watches.
            log.exception("cannot take in %s", identity)
