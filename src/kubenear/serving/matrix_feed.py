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

    def fault_event(self) -> list[Event]:
        """For a new leader, which cannot know whether the old one has told of the fault."""
        first = next((self.entries[each] for each in SOURCES if each in self.entries), None)
        if first is None or not (fault := self.matrices.fault):
            return []
        effect = "the last good one stays in force" if self.matrices.source else "pods that need a distance wait"
        return [Event((first.identity, first.uid), "MatrixRejected", "LoadMatrix", f"{fault}; {effect}", warning=True)]

    def _observe(self, changes: dict[Identity, Entry | None]) -> None:
        matrices, before = self.matrices, dict(self.entries)
        old, old_source, old_fault = matrices.current, matrices.source, matrices.fault
        matrices.observe({identity: entry.value if entry else None for identity, entry in changes.items()})
        self.entries = {identity: entry for identity, entry in (before | changes).items() if entry}
        events, current, source = [], matrices.current, matrices.source
        if source and current and (current, source) != (old, old_source):
            note = f"distances come from matrix {current.version or 'with no version'}"
            events.append(Event((source, self.entries[source].uid), "MatrixApplied", "LoadMatrix", note))
        elif old and not current:
            gone = next(entry for identity, entry in before.items() if identity not in self.entries)
            note = f"distances come from labels, as {gone.identity} is gone"
            events.append(Event((gone.identity, gone.uid), "MatrixRemoved", "LoadMatrix", note, warning=True))
        if matrices.fault != old_fault:
            events += self.fault_event()
        for event in events:
            extra = {"event": event.reason, "matrix": current.version if current else None}
            log.log(logging.WARNING if event.warning else logging.INFO, "%s", event.note, extra=extra)
        self.listener(events)

    def collect(self) -> Iterator[Metric]:
        current, source = self.current, self.matrices.source
        yield GaugeMetricFamily("kubenear_matrix_valid", "0 while the matrix is broken", not self.matrices.fault)
        info = GaugeMetricFamily("kubenear_matrix_info", "The matrix in force", labels=("source", "version"))
        kind = "file" if self._fixed else source.kind.kind if source else "none" if current else "labels"
        info.add_metric((kind, (current and current.version) or ""), 1)
        yield info
