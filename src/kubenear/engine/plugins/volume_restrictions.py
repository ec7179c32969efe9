"""VolumeRestrictions: inline disks that a node's pods already hold, and ReadWriteOncePod claims."""

from collections.abc import Iterator, Sequence

import numpy as np

from kubenear.engine.arrays import Values
from kubenear.engine.framework.group_constraints import AntiAffinity, Shared
from kubenear.engine.framework.plugin import Check, Filter, Key, PreFilterRejection, Stage
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import some
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.storage import Disk

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)


def _clashes(pod: Pod, disks: tuple[Disk, ...]) -> int:
    held = pod.spec.volumes.disks if pod.spec.volumes else ()
    return sum(one.name == other.name and not (one.shareable and other.shareable) for one in held for other in disks)


def _uses(pod: Pod, namespace: str, claims: tuple[str, ...]) -> int:
    mounts = pod.spec.volumes.mounts if pod.spec.volumes and pod.namespace == namespace else ()
    return sum(not mount.template and mount.name in claims for mount in mounts)


class VolumeRestrictionsFilter(Filter):
    name = "VolumeRestrictions"

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        if not (volumes := pod.spec.volumes):
            return None
        claims = {
            mount.name: cluster.storage.claims.get((pod.namespace, mount.name))
            for mount in volumes.mounts
            if not mount.template
        }
        missing = next((name for name, claim in claims.items() if claim is None), None)
        sole = tuple(name for name, claim in claims.items() if claim and "ReadWriteOncePod" in claim.access_modes)
        return (pod.namespace, volumes.disks, sole, missing) if volumes.disks or sole or missing else None

    def __init__(
        self, cluster: Cluster, namespace: str, disks: tuple[Disk, ...], sole: tuple[str, ...], missing: str | None
    ) -> None:
        super().__init__(cluster)
        self._namespace, self._disks, self._sole = namespace, disks, sole
        if missing:
            self.rejection = PreFilterRejection(
                self.name, f'persistentvolumeclaim "{missing}" not found', f"in {namespace}"
            )

    def rebuild(self) -> None:
        pods = self.cluster.pods
        self._clashes = self.nodes.counts(
            {node: count}
            for disk in self._disks
            for (node, shareable), count in pods.disks.get(disk.name, {}).items()
            if not (shareable and disk.shareable)
        )
        self._in_use = {
            name: nodes
            for name in self._sole
            if (nodes := [node for node in pods.claims.get((self._namespace, name), ()) if node in self.nodes.rows])
        }
        self.retest()

    def tests(self, view: View) -> list[Values]:
        free = view.pick(self._clashes) <= -view.change(_clashes, self._disks)
        unused = len(self._in_use) + view.change(_uses, self._namespace, tuple(self._in_use)) <= 0
        return [free, view.pick(self.nodes.constant(True)) & unused]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[AntiAffinity]:
        rivals = frozenset(role for role, pod in enumerate(roles) if _clashes(pod, self._disks))
        yield AntiAffinity("node", np.arange(len(self.nodes)), rivals)
        sole = tuple(name for name in self._sole if name in shared)
        rivals = frozenset(role for role, pod in enumerate(roles) if _uses(pod, self._namespace, sole))
        yield AntiAffinity("cluster", np.zeros(len(self.nodes), dtype=np.intp), rivals)

    def checks(self) -> list[Check]:
        disks = f"a pod there holds {some((disk.name for disk in self._disks), 2)}"
        claims = some(f"{name} is used on {some(sorted(nodes))}" for name, nodes in self._in_use.items())
        return [
            Check(Stage.INLINE_DISKS, "node(s) had no available disk", lambda _: disks, resolvable=True),
            Check(Stage.SINGLE_POD_CLAIMS, _IN_USE, lambda _: claims, resolvable=True),
        ]
