"""Replacements that get a node and cannot start there, such as one whose disk is still attached to another node."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubenear.advice.starting.checks import why_not_start
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod


class UnstartedPods:
    """Keeps such pods marked as starting in the cluster, so that no budget counts them, until they can start."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._unmarked: dict[str, Pod] = {}

    def as_if_started(self, pod: Pod) -> Pod:
        """Forget the pod's mark, if it has one, and return the pod with the health that it had before."""
        return replace(pod, health=self._unmarked.pop(pod.key, pod).health)

    def check(self, keys: Iterable[str]) -> dict[str, str | None]:
        """Check the pods that have just been placed, and the marked ones again.

        Return, by key, why each does not start, and None for each marked one that now does.
        """
        placed, found = self._cluster.pods.by_key, dict[str, str | None]()
        for key in sorted({*keys, *self._unmarked} & placed.keys()):
            pod = placed[key]
            # Nothing else can be a certain obstacle, and looking for the uncertain ones is slow.
            obstacle = why_not_start(self._cluster, pod, pod.node) if pod.claims or pod.spec.os else None
            if obstacle:
                self._unmarked.setdefault(key, pod)
                self._cluster.set_pod(key, replace(pod, health="starting"))
                found[key] = obstacle.summary
            elif key in self._unmarked:
                self._cluster.set_pod(key, self.as_if_started(pod))
                found[key] = None
        return found
