"""The matrix as the cluster has it, and the news about it. A standby follows it too, to have the last good one."""

import logging
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kubenear.control.matrices import SOURCES, Matrices
from kubenear.kube.client import Client
from kubenear.kube.listing import Listing
from kubenear.kube.watching import Watches
from kubenear.kube.writes import Event
from kubenear.manifests.entries import Entry
from kubenear.manifests.kinds import Kind, Watched, watched_kinds
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.identity import Identity
from kubenear.model.network import Matrix

log = logging.getLogger("kubenear")


class MatrixFeed(Collector):
    def __init__(self, client: Client, fixed: Matrix | None) -> None:
        """A `fixed` matrix outranks the cluster's, which is then not read."""
        self._fixed, self.matrices = fixed, Matrices()
        self.watches = None if fixed else Watches(client, watched_kinds(Watched.FOR_MATRIX), self)
        self.entries: dict[Identity, Entry] = {}
        self.listener: Callable[[list[Event]], None] = lambda _: None
        """Called after each change, with the Events that it deserves."""

    @property
    def current(self) -> Matrix | None:
        return self._fixed or self.matrices.current

    def replace(self, listings: Sequence[tuple[Kind, Listing]]) -> None:
        self._observe({kind.only: next(iter(listing.entries), None) for kind, listing in listings if kind.only})

    def update(self, entry: Entry, deleted: bool, warnings: list[Diagnostic]) -> None:
        self._observe({entry.identity: None if deleted else entry})

    def fault_events(self) -> list[Event]:
        """The Event about a broken matrix, if it is broken. A new leader cannot know whether the old one sent it."""
        first = next((self.entries[each] for each in SOURCES if each in self.entries), None)
        fault = self.matrices.fault
        if first is None or not fault:
            return []
        effect = "the last good one stays in force" if self.matrices.source else "pods that need a distance wait"
        return [Event((first.identity, first.uid), "MatrixRejected", "LoadMatrix", f"{fault}; {effect}", warning=True)]

    def _observe(self, changes: dict[Identity, Entry | None]) -> None:
        matrices, old_entries = self.matrices, self.entries
        old, old_source, old_fault = matrices.current, matrices.source, matrices.fault
        matrices.observe({identity: entry.value if entry else None for identity, entry in changes.items()})
        self.entries = {identity: entry for identity, entry in (old_entries | changes).items() if entry}
        events = self._change_events(old, old_source, old_entries)
        if matrices.fault != old_fault:
            events += self.fault_events()
        for event in events:
            extra = {"event": event.reason, "matrix": matrices.current.version if matrices.current else None}
            log.log(logging.WARNING if event.warning else logging.INFO, "%s", event.note, extra=extra)
        self.listener(events)

    def _change_events(
        self, old: Matrix | None, old_source: Identity | None, old_entries: dict[Identity, Entry]
    ) -> list[Event]:
        """The Event that says where distances now come from, if that has changed."""
        current, source = self.matrices.current, self.matrices.source
        if source and current and (current, source) != (old, old_source):
            note = f"distances come from matrix {current.version or 'with no version'}"
            return [Event((source, self.entries[source].uid), "MatrixApplied", "LoadMatrix", note)]
        if old and not current:
            gone = next(entry for identity, entry in old_entries.items() if identity not in self.entries)
            note = f"distances come from labels, as {gone.identity} is gone"
            return [Event((gone.identity, gone.uid), "MatrixRemoved", "LoadMatrix", note, warning=True)]
        return []

    def _source_label(self) -> str:
        if self._fixed:
            return "file"
        if self.matrices.source:
            return self.matrices.source.kind.kind
        return "none" if self.current else "labels"

    def collect(self) -> Iterator[Metric]:
        current = self.current
        yield GaugeMetricFamily("kubenear_matrix_valid", "0 while the matrix is broken", not self.matrices.fault)
        info = GaugeMetricFamily("kubenear_matrix_info", "The matrix in force", labels=("source", "version"))
        info.add_metric((self._source_label(), (current and current.version) or ""), 1)
        yield info
