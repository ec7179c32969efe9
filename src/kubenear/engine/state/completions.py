"""Members of groups that have run to their end. A Job's last pods must not wait for those that went before."""

from kubenear.engine.state.indexes import Postings
from kubenear.model.pod import Owner, Pod

_Run = tuple[str, Owner | None, str | None]


def _run_of(pod: Pod) -> _Run:
    """The label tells a Job from an earlier one of its name."""
    return pod.namespace, pod.owner, pod.labels.get("batch.kubernetes.io/controller-uid")


class Completions:
    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._pods: Postings[_Run, str] = Postings()

    def note(self, key: str, pod: Pod | None) -> bool:
        """Record a pod in any state, or None for one that is gone. True if it has newly succeeded."""
        if old := self._runs.pop(key, None):
            self._pods.file([old], key, -1)
        if pod and pod.succeeded and pod.owner and pod.network.group_size and not pod.terminating:
            self._runs[key] = _run_of(pod)
            self._pods.file([self._runs[key]], key, 1)
        return old is None and key in self._runs

    def precede(self, pod: Pod) -> bool:
        """Whether a member of the same controller has succeeded."""
        return bool(self._pods) and _run_of(pod) in self._pods
