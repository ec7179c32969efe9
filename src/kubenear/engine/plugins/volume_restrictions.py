"""VolumeRestrictions: inline disks that a node's pods already hold, and ReadWriteOncePod claims."""

from collections.abc import Iterator, Sequence

import numpy as np

from kubenear.engine.arrays import Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import AntiAffinity, Shared
from kubenear.engine.framework.plugin import Plugin
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import some
from kubenear.model.identity import (
    PERSISTENT_VOLUME_CLAIM,
)
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile
from kubenear.model.storage import Disk

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
_OLD_IN_USE = "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"

SINGLE_POD_CLAIMS = Stage("single-pod-claims", "single-pod claims", StageRole.OCCUPIED, rank=1)
INLINE_DISKS = Stage("inline-disks", "inline disks", StageRole.OCCUPIED, rank=6)


def _clashes(pod: Pod, disks: tuple[Disk, ...]) -> int:
    held = pod.spec.volumes.disks if pod.spec.volumes else ()
    return sum(one.name == other.name and not (one.shareable and other.shareable) for one in held for other in disks)


def _uses(pod: Pod, namespace: str, claims: tuple[str, ...]) -> int:
    mounts = pod.spec.volumes.mounts if pod.spec.volumes and pod.namespace == namespace else ()
    return sum(not mount.template and mount.name in claims for mount in mounts)


class VolumeRestrictionsFilter(Filter):
    needs_volumes = True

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
        single_pod = tuple(name for name, claim in claims.items() if claim and "ReadWriteOncePod" in claim.access_modes)
        return (pod.namespace, volumes.disks, single_pod, missing) if volumes.disks or single_pod or missing else None

    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        disks: tuple[Disk, ...],
        single_pod: tuple[str, ...],
        missing: str | None,
    ) -> None:
        super().__init__(cluster)
        self._namespace, self._disks, self._single_pod = namespace, disks, single_pod
        if missing:
            message = f'persistentvolumeclaim "{missing}" not found'
            self.rejection = PreFilterRejection(RejectionCode.CLAIM_MISSING, message, f"in {namespace}", missing)

    def rebuild(self) -> None:
        pods = self.cluster.pods
        self._clashes = self.nodes.counts(
            {node: count}
            for disk in self._disks
            for (node, shareable), count in pods.disks.get(disk.name, {}).items()
            if not (shareable and disk.shareable)
        )
        self.in_use: dict[str, list[str]] = {}
        """The pod's ReadWriteOncePod claims that placed pods use, each with the nodes of those pods."""
        for name in self._single_pod:
            if nodes := [node for node in pods.claims.get((self._namespace, name), ()) if node in self.nodes.rows]:
                self.in_use[name] = nodes
        self.retest()

    def is_user(self, pod: Pod) -> bool:
        """Whether a pod mounts any claim of `in_use`."""
        return _uses(pod, self._namespace, tuple(self.in_use)) > 0

    def concerns(self, pod: Pod) -> bool:
        return bool(_clashes(pod, self._disks) or _uses(pod, self._namespace, self._single_pod))

    def tests(self, view: View) -> list[Values]:
        free = view.pick(self._clashes) <= -view.change(_clashes, self._disks)
        unused = len(self.in_use) + view.change(_uses, self._namespace, tuple(self.in_use)) <= 0
        return [free, view.pick(self.nodes.constant(True)) & unused]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[AntiAffinity]:
        conflicting = frozenset(role for role, pod in enumerate(roles) if _clashes(pod, self._disks))
        yield AntiAffinity("node", np.arange(len(self.nodes)), conflicting)
        single_pod = tuple(name for name in self._single_pod if name in shared)
        conflicting = frozenset(role for role, pod in enumerate(roles) if _uses(pod, self._namespace, single_pod))
        yield AntiAffinity("cluster", np.zeros(len(self.nodes), dtype=np.intp), conflicting)

    def checks(self) -> list[Check]:
        in_use = _OLD_IN_USE if self.cluster.release.single_pod_claim_message_is_old else _IN_USE
        disks = f"a pod there holds {some((disk.name for disk in self._disks), 2)}"
        claims = some(f"{name} is used on {some(sorted(nodes))}" for name, nodes in self.in_use.items())
        return [
            Check(INLINE_DISKS, "node(s) had no available disk", lambda _: disks, resolvable=True),
            Check(SINGLE_POD_CLAIMS, in_use, lambda _: claims, resolvable=True),
        ]


PLUGIN = Plugin(
    name="VolumeRestrictions",
    pre_filter=VolumeRestrictionsFilter,
    filter=VolumeRestrictionsFilter,
    stages=(INLINE_DISKS, SINGLE_POD_CLAIMS),
    requeue_on=ClusterEvent.POD_DEPARTURE | ClusterEvent.STORAGE,
    reads=lambda pod, cluster, profile: (PERSISTENT_VOLUME_CLAIM,) if pod.claims else (),
    needs_pre_filter=True,
)
