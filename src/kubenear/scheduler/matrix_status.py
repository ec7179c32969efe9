"""Telling the cluster what became of its matrix: Events, and the TopologyMatrix's status."""

from functools import partial

from kubenear.engine.state.cluster import Cluster
from kubenear.kube import writes
from kubenear.kube.writes import Event
from kubenear.manifests.entries import Entry
from kubenear.manifests.readers.matrix import RESOURCE
from kubenear.model.diagnostic import ClusterError
from kubenear.scheduler.writer import ApiWriter, pause_after, status_of
from kubenear.serving.matrix_feed import MatrixFeed

_MOST_WARNINGS = 20
_RETRY_SECONDS = 3


class MatrixStatus:
    def __init__(self, feed: MatrixFeed, writer: ApiWriter, cluster: Cluster) -> None:
        self._feed, self._writer, self._cluster = feed, writer, cluster
        self._told: tuple[str, int] | None = None

    def publish(self, events: list[Event]) -> None:
        for event in events:
            # An object that may not be read has no uid, and may not exist.
            if event.regarding[1]:
                self._writer.record(event)
        entry = self._feed.entries.get(RESOURCE)
        if entry is None or not entry.uid or self._told == (entry.uid, entry.generation):
            return
        self._told = entry.uid, entry.generation
        self._writer.report("the matrix", partial(self._write, self._status_of(entry)))

    def _status_of(self, entry: Entry) -> dict[str, object]:
        fault, current = entry.value.fault, self._feed.current
        warnings = [] if fault else self._cluster.network.warnings()[:_MOST_WARNINGS]
        condition = {
            "type": "Accepted",
            "status": "False" if fault else "True",
            "reason": "Invalid" if fault else "Valid",
            "message": fault or "it is in force",
            "observedGeneration": entry.generation,
            "lastTransitionTime": writes.timestamp(),
        }
        return {
            "observedGeneration": entry.generation,
            "activeVersion": current.version if current else None,
            "conditions": [condition],
            "warnings": warnings or None,
        }

    async def _write(self, status: dict[str, object]) -> None:
        try:
            await writes.set_matrix_status(self._writer.client, RESOURCE, status)
        except ClusterError as error:
            if error.is_transient:
                self._writer.start(self._write_later(error))
            elif status_of(error) != 404:
                self._writer.failed("the matrix's status", error)

    async def _write_later(self, error: ClusterError) -> None:
        await pause_after(error, _RETRY_SECONDS)
        self._told = None
        self.publish([])
