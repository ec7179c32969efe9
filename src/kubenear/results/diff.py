"""What `diff` returns. Field names are the keys of the JSON output."""

from enum import StrEnum

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic
from kubenear.model.release import DEFAULT_RELEASE


class RegressionKind(StrEnum):
    NOT_CREATED = "not-created"
    NOT_PLACED = "not-placed"
    NOT_STARTED = "not-started"
    ROLLOUT_HANGS = "rollout-hangs"
    EVICTION = "eviction"
    DRAIN = "drain"
    OUTAGE = "outage"


class WorkloadCounts(Struct, frozen=True):
    object: str
    wanted: int
    before: int
    """How many of its pods have a node now."""
    after: int
    """How many have one once every rollout has gone as far as it can, old pods included."""


class Regression(Struct, frozen=True):
    object: str
    kind: RegressionKind
    summary: str


class Note(Struct, frozen=True):
    """What a reviewer should know of an object, though it is no regression."""

    object: str
    summary: str


class Review(Struct, frozen=True, kw_only=True):
    workloads: tuple[WorkloadCounts, ...]
    """Those of the files, and any other whose number of pods changes."""
    regressions: tuple[Regression, ...]
    changes: dict[str, str]
    """For each of the workloads that the files change, a few words on how."""
    notes: tuple[Note, ...] = ()
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.regressions
