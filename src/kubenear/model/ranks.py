"""The order of a group's members, and the number that each one has in it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from kubenear.model.labels import Labels
from kubenear.model.pod import Pod

_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_JOB_GLOBAL_INDEX = "jobset.sigs.k8s.io/job-global-index"
_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_INDEX_LABELS = (
    ("kueue.x-k8s.io/pod-group-pod-index",),
    ("leaderworkerset.sigs.k8s.io/group-index", _WORKER_INDEX),
    (_WORKER_INDEX,),
    ("training.kubeflow.org/replica-index",),
    ("volcano.sh/task-index",),
    ("ray.io/worker-group-replica-index", "ray.io/replica-host-index"),
    ("ray.io/worker-group-replica-index",),
    (_JOB_INDEX, _COMPLETION_INDEX),
    (_JOB_GLOBAL_INDEX, _COMPLETION_INDEX),
    (_COMPLETION_INDEX,),
    ("apps.kubernetes.io/pod-index",),
)
"""The first row whose labels a pod has gives its indexes, the most significant first."""
_UNIQUE_IN_GROUP = _INDEX_LABELS[:3]
"""These count through a whole group. The others start again for each role or controller."""
_ROLE_LABELS = (
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    "volcano.sh/task-spec",
    "ray.io/group",
    "jobset.sigs.k8s.io/replicatedjob-name",
)
_LEADING_ROLES = frozenset(("leader", "head", "launcher", "master", "mpimaster", "chief"))
_DIGITS = re.compile(r"([0-9]{1,18})")
_NUMBERED_NAME = re.compile(r"(.*?)([0-9]{1,18})")


class _Position(NamedTuple):
    series: tuple[int, str]
    """Members are counted series by series, such as masters and then workers. The number orders the series."""
    indexes: tuple[str, ...]
    labels: tuple[str, ...]
    """The controller's labels that gave the indexes, if any did."""


class Ranks:
    """The ranks of some members of one group: usually all that exist, pending or placed."""

    def __init__(self, pods: Sequence[Pod], rank_by: Sequence[str]) -> None:
        positions = _positions(pods, tuple(rank_by))
        self._ordered = sorted(zip(positions, pods, strict=True), key=_sort_key)
        self.pods = [pod for _, pod in self._ordered]
        """In rank order."""

    @property
    def are_numbered(self) -> bool:
        """Whether every member but a leader has a number that its replacement would have too."""
        for position, pod in self._ordered:
            if not position.indexes and not is_leader(pod):
                return False
            if not all(map(_DIGITS.fullmatch, position.indexes)) or (pod.owner and pod.owner.deployment):
                return False
        return True

    def numbers(self, size: int | None) -> dict[str, int]:
        """By key, the rank of each member that is not outside the group's shape, for a group of this size.

        Where indexes show that a member is missing, its rank is left free, so that no other member's rank moves.
        """
        if not self.are_numbered or self._are_all_there(size):
            inside = (pod for pod in self.pods if not pod.network.is_outside)
            return {pod.key: rank for rank, pod in enumerate(inside)}
        ranks: dict[str, int] = {}
        first_free = 0
        for series in self._series():
            shift = first_free - _first_number(series, size)
            for number, (_, pod) in zip(_numbers_in(series), series, strict=True):
                if pod.network.is_outside:
                    shift -= 1
                else:
                    ranks[pod.key] = number + shift
                    first_free = number + shift + 1
        return ranks

    def _series(self) -> list[list[tuple[_Position, Pod]]]:
        return [list(found) for _, found in groupby(self._ordered, key=lambda each: each[0].series)]

    def _are_all_there(self, size: int | None) -> bool:
        """Whether the members can simply be counted off. A Job's indexes go on past its size, and so never can."""
        if len({position for position, _ in self._ordered}) < len(self.pods):
            return True  # Indexes that repeat give only an order.
        if size is None:
            return False
        for series in self._series():
            labels, numbers = series[0][0].labels, _numbers_in(series)
            span = numbers[-1] - numbers[0] + 1
            if _COMPLETION_INDEX in labels or (labels and span > len(series)):
                return False
            if span > 2 * max(size, len(series)):
                return True  # These numbers, such as 10, 20 and 30, give only an order.
        return len(self.pods) == size


def is_leader(pod: Pod) -> bool:
    """Whether it is a leader, head or launcher, by its controller's labels or else by the last word of its name."""
    return _leads(pod.labels, pod.owner.name if pod.owner else pod.name.rstrip("0123456789-"))


@lru_cache(maxsize=8192)
def _leads(labels: Labels, name: str) -> bool:
    if _WORKER_INDEX in labels:
        return labels[_WORKER_INDEX] == "0"
    if "ray.io/node-type" in labels:
        return labels["ray.io/node-type"] == "head"
    roles = [labels[key].lower() for key in _ROLE_LABELS if key in labels]
    if roles:
        return not _LEADING_ROLES.isdisjoint(roles)
    return name.rpartition("-")[2] in _LEADING_ROLES


def _positions(pods: Sequence[Pod], rank_by: tuple[str, ...]) -> list[_Position]:
    stated = [_stated_position(pod.labels, pod.owner.name if pod.owner else "", rank_by) for pod in pods]
    names = {index: _split_name(pods[index]) for index, position in enumerate(stated) if position is None}
    numbers = [indexes for _, indexes in names.values() if indexes]
    numbers_repeat = len(set(numbers)) < len(numbers)
    for index, (stem, indexes) in names.items():
        series = (0, stem) if is_leader(pods[index]) else (3, stem if numbers_repeat and indexes else "")
        stated[index] = _Position(series, indexes, ())
    return [position for position in stated if position]


@lru_cache(maxsize=8192)
def _stated_position(labels: Labels, owner: str, rank_by: tuple[str, ...]) -> _Position | None:
    """The position that a pod's labels give it, if they give one. `owner` is its controller's name, or empty."""
    if any(key in labels for key in rank_by):
        return _Position((1, ""), tuple(labels.get(key, "") for key in rank_by), ())
    for keys in _INDEX_LABELS:
        if keys[-1] in labels and keys[0] in labels:
            indexes = tuple(labels[key] for key in keys)
            if keys in _UNIQUE_IN_GROUP:
                return _Position((2, ""), indexes, keys)
            role = next((labels[key] for key in _ROLE_LABELS if key in labels), owner if len(keys) == 1 else "")
            return _Position((0 if _leads(labels, owner) else 2, f"{_jobs_before(labels)} {role}"), indexes, keys)
    return None


def _jobs_before(labels: Labels) -> int:
    """How many Jobs of its JobSet come before those of the pod's own replicated job. For other pods it is 0."""
    overall, own = labels.get(_JOB_GLOBAL_INDEX, ""), labels.get(_JOB_INDEX, "")
    return int(overall) - int(own) if _DIGITS.fullmatch(overall) and _DIGITS.fullmatch(own) else 0


def _split_name(pod: Pod) -> tuple[str, tuple[str, ...]]:
    """The name without the number that ends it, and that number. A controller's random suffix is no number."""
    found = _NUMBERED_NAME.fullmatch(pod.name)
    if found is None or (pod.owner and not found[1].endswith("-")):
        return pod.name, ()
    return found[1], (found[2],)


@lru_cache(maxsize=8192)
def _natural(*texts: str) -> tuple[tuple[str | int, ...], ...]:
    """A sort key by which runs of digits compare as numbers."""
    parts = map(_DIGITS.split, texts)
    return tuple(tuple(int(part) if index % 2 else part for index, part in enumerate(each)) for each in parts)


def _sort_key(member: tuple[_Position, Pod]) -> tuple[object, ...]:
    position, pod = member
    order, name = position.series
    return order, _natural(name), name, _natural(*position.indexes), pod.name


def _numbers_in(series: list[tuple[_Position, Pod]]) -> list[int]:
    """One number for each member of a series. Of two indexes, the first counts whole runs of the second."""
    widths = {len(position.indexes) for position, _ in series}
    if len(widths) > 1 or widths == {0}:
        return list(range(len(series)))
    columns = list(zip(*(map(int, position.indexes) for position, _ in series), strict=True))
    numbers = list(columns[0])
    for column in columns[1:]:
        run = max(column) + 1
        numbers = [number * run + index for number, index in zip(numbers, column, strict=True)]
    return numbers


def _first_number(series: list[tuple[_Position, Pod]], size: int | None) -> int:
    """The number at which a series starts. That is 0, unless its last number shows that it cannot be."""
    if size is None or _COMPLETION_INDEX in series[0][0].labels:
        return 0
    numbers = _numbers_in(series)
    first = numbers[-1] - size + 1
    return first if 0 < first <= min(numbers[0], 1) else 0
