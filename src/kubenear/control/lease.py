"""Leader election on a Lease. Only our own monotonic clock is read, never the times that others have written."""

import math
from typing import Any

from msgspec import Struct

Spec = dict[str, Any]


class Timing(Struct, frozen=True):
    """In seconds, each longer than the next."""

    duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2


class Candidate:
    def __init__(self, identity: str, timing: Timing) -> None:
        self.identity, self._timing = identity, timing
        self.leads_until = -math.inf
        self.term = 0
        """Counts the times that it has come to lead. What it knew in an earlier term is not to be trusted."""
        self._seen: Spec | None = None
        self._seen_at = 0.0

    def bid(self, spec: Spec | None, now: float, stamp: str) -> Spec | None:
        """What to write over the Lease as it was just read, or None while it is another's. `stamp` is for people."""
        if spec is None and self._seen and self._seen.get("holderIdentity") != self.identity:
            # The holder of a deleted Lease leads on until it notices.
            spec = self._seen
        spec = spec or {}
        if spec != self._seen:
            self._seen, self._seen_at = spec, now
        holder = spec.get("holderIdentity")
        if holder and holder != self.identity:
            self.leads_until = -math.inf
            if now < self._seen_at + (spec.get("leaseDurationSeconds") or self._timing.duration):
                return None
        bid = spec | {"leaseDurationSeconds": math.ceil(self._timing.duration), "renewTime": stamp}
        if holder != self.identity:
            transitions = spec.get("leaseTransitions", 0) + 1 if spec else 0
            bid |= {"holderIdentity": self.identity, "acquireTime": stamp, "leaseTransitions": transitions}
        return bid

    def won(self, asked_at: float, now: float) -> None:
        """The bid was written. It counts from when it was sent, as others may have seen it at any time since."""
        if now >= self.leads_until:
            self.term += 1
        self.leads_until = asked_at + self._timing.renew_deadline

    def resignation(self, spec: Spec, stamp: str) -> Spec | None:
        self.leads_until = -math.inf
        if spec.get("holderIdentity") != self.identity:
            return None
        return spec | {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": stamp}
