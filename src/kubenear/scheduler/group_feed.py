"""Watching the objects that say what groups are: PodGroups, and the workloads behind `group-size: auto`.

A kind is listed and watched from the first pod that refers to it, so a cluster that uses none pays nothing. A failure
here keeps only the pods of those groups Pending.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence

from kubenear.engine.state.declarations import Declaration
from kubenear.kube.client import Client
from kubenear.kube.listing import Listing
from kubenear.kube.watching import Watches
from kubenear.manifests.entries import Entry
from kubenear.manifests.kinds import Kind, Watched, watched_kinds
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import GroupKind, Identity
from kubenear.model.pod import Pod

log = logging.getLogger("kubenear")


class GroupFeed:
    """`change` gets each object that comes, changes or goes. `set_forbidden` is told when a kind's rights change."""

    def __init__(
        self,
        client: Client,
        change: Callable[[Declaration, bool], None],
        set_forbidden: Callable[[GroupKind, bool], None],
    ) -> None:
        self._client, self._change, self._set_forbidden = client, change, set_forbidden
        self._unwatched = {kind.group_kind: kind for kind in watched_kinds(Watched.FOR_GROUPS)}
        self._wanted: asyncio.Queue[Kind] = asyncio.Queue()
        self._objects: dict[Identity, Declaration] = {}

    def note(self, pod: Pod) -> None:
        """Start to watch the kinds that the pod refers to."""
        for reference in (pod.network.declared_by, pod.network.sized_by):
            if reference:
                self.want(reference.kind)

    def want(self, kind: GroupKind) -> None:
        if kind in self._unwatched:
            self._wanted.put_nowait(self._unwatched.pop(kind))

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                kind = await self._wanted.get()
                tasks.create_task(Watches(self._client, [kind], self).follow())

    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        for kind, listing in listings:
            listed = {entry.identity for entry in listing.entries}
            for identity in [each for each in self._objects if each.kind == kind.group_kind and each not in listed]:
                self._change(self._objects.pop(identity), False)
            for entry in listing.entries:
                self.update(entry, False, [])
            for warning in listing.warnings:
                log.warning("%s", warning)
            self._set_forbidden(kind.group_kind, listing.forbidden is not None)

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None:
        if deleted or entry.value is None:
            if old := self._objects.pop(entry.identity, None):
                self._change(old, False)
            return
        if self._objects.get(entry.identity) != entry.value:
            self._objects[entry.identity] = entry.value
            self._change(entry.value, True)
            for warning in warnings:
                log.warning("%s", warning)
