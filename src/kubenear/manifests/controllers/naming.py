"""The names and the completion indexes that are free for new pods."""

from collections.abc import Iterator
from itertools import count

from msgspec import Struct

from kubenear.model.labels import as_int64
from kubenear.model.pod import Pod

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


class PodNames(Struct):
    """The names that new pods must avoid, each with its namespace."""

    taken: set[tuple[str, str]]
    reserved: set[tuple[str, str]] = set()
    """Names that a controller with stable names will need."""

    def free(self, namespace: str, prefix: str) -> Iterator[str]:
        """`PREFIX-0`, `PREFIX-1` and so on, without those that are taken or reserved."""
        names = (f"{prefix}-{number}" for number in count())
        return (name for name in names if self._is_free(namespace, name))

    def like(self, namespace: str, name: str) -> str:
        """The name itself if it is free, and otherwise the name with the lowest number that makes it so."""
        return name if self._is_free(namespace, name) else next(self.free(namespace, name))

    def _is_free(self, namespace: str, name: str) -> bool:
        return (namespace, name) not in self.taken and (namespace, name) not in self.reserved


def free_indexes(pods: list[Pod], completed: tuple[range, ...]) -> Iterator[int]:
    """From 0 upwards, the completion indexes that none of these pods of a Job has, and that are not completed."""
    held = {as_int64(pod.labels.get(COMPLETION_INDEX, "")) for pod in pods}
    index = 0
    while True:
        done = next((each for each in completed if index in each), None)
        if not done and index not in held:
            yield index
        index = done.stop if done else index + 1
