"""Why a pod got no node, as values. Each words itself as kube-scheduler does, and no code reads those words."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.engine.scheduling.cycle import CheckResult


class Failure(Struct, frozen=True):
    @property
    def reason(self) -> str:
        raise NotImplementedError

    @property
    def gist(self) -> Hashable:
        """Equal for failures that differ only in their counts of nodes."""
        return self.reason

    def message(self, node_count: int) -> str:
        """For the pod's PodScheduled condition."""
        reason = self.reason
        return f"0/{node_count} nodes are available: {reason}{'' if reason.endswith('?') else '.'}"


class NoNodes(Failure, frozen=True):
    @property
    def reason(self) -> str:
        return "no nodes available to schedule pods"

    def message(self, node_count: int) -> str:
        return self.reason


class Rejected(Failure, frozen=True):
    """No node was looked at."""

    rejection: PreFilterRejection

    @property
    def reason(self) -> str:
        return self.rejection.message

    def message(self, node_count: int) -> str:
        if self.rejection.code in (RejectionCode.FILTER_ERROR, RejectionCode.NOT_CREATED):
            return self.reason
        return super().message(node_count)


class Unscorable(Rejected, frozen=True):
    """Several nodes are feasible, and a scorer cannot make sense of the pod."""

    def message(self, node_count: int) -> str:
        return self.reason


class FitError(Failure, frozen=True):
    """Every node failed a filter."""

    counts: dict[str, int]
    """How many nodes report each check's message. A node reports those of the first plugin that it fails."""

    @property
    def reason(self) -> str:
        return ", ".join(sorted(f"{count} {message}" for message, count in self.counts.items()))

    @property
    def gist(self) -> Hashable:
        return frozenset(self.counts)


class Diagnosis(NamedTuple):
    failure: FitError
    resolvable: Mask
    """The nodes on which evictions may help."""


def diagnose(results: list[CheckResult], node_count: int) -> Diagnosis:
    counts: Counter[str] = Counter()
    left = np.ones(node_count, dtype=np.bool_)
    resolvable = ~left
    reporting, current = left, None
    for result in results:
        if result.filter is not current or not result.filter.reports_all:
            reporting, current = left, result.filter
        failed = reporting & ~result.passed
        if count := int(np.count_nonzero(failed)):
            if result.check.node_message:
                counts.update(map(result.check.node_message, failed.nonzero()[0].tolist()))
            else:
                counts[result.check.message] += count
            resolvable |= failed & result.check.resolvable
            left = left & result.passed
    return Diagnosis(FitError(dict(counts)), resolvable)
