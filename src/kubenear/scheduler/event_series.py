"""Writing Events, with a repeat counted on the Event that it repeats."""

import logging
import math
import time
from collections import OrderedDict
from typing import NamedTuple

from kubenear.kube import writes
from kubenear.kube.client import Client, StatusError
from kubenear.kube.writes import Event
from kubenear.model.identity import Identity

_MOST_SERIES = 20_000
_FORBIDDEN_SECONDS = 300
"""How long a refused patch keeps others from being tried."""

log = logging.getLogger("kubenear")


class _Series(NamedTuple):
    name: str
    occurrences: int


class EventSeries:
    """Remembers each pod's last FailedScheduling Event. Past a limit, those that were least recently written go."""

    def __init__(self, client: Client, scheduler: str) -> None:
        self._client, self._scheduler = client, scheduler
        self._series: OrderedDict[tuple[Identity, str], _Series] = OrderedDict()
        self._forbidden_until = -math.inf

    def note(self, event: Event) -> None:
        """Call this as each Event arises, in order. One that is no repeat ends its object's series."""
        if not event.repeats:
            self._series.pop(event.regarding, None)

    async def write(self, event: Event) -> None:
        """Raises ClusterError. A repeat is created like any other Event if the earlier one cannot be patched."""
        earlier = self._series.get(event.regarding) if event.repeats else None
        if earlier and await self._extend(earlier, event):
            self._remember(event, _Series(earlier.name, earlier.occurrences + 1))
            return
        await writes.record(self._client, event, self._scheduler)
        if event.reason == writes.FAILED_SCHEDULING:
            self._remember(event, _Series(event.name, 1))

    async def _extend(self, series: _Series, repeat: Event) -> bool:
        """False if the earlier Event has expired, or may not be patched."""
        if time.monotonic() < self._forbidden_until:
            return False
        try:
            await writes.record_repeat(self._client, repeat, series.name, series.occurrences + 1)
        except StatusError as error:
            if error.status not in (403, 404):
                raise
            if error.status == 403:
                if self._forbidden_until == -math.inf:
                    log.warning("cannot patch Events, so each repeat gets an Event of its own: %s", error)
                self._forbidden_until = time.monotonic() + _FORBIDDEN_SECONDS
            return False
        return True

    def _remember(self, event: Event, series: _Series) -> None:
        self._series[event.regarding] = series
        self._series.move_to_end(event.regarding)
        if len(self._series) > _MOST_SERIES:
            self._series.popitem(last=False)
