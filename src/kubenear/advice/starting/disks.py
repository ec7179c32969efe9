"""A ReadWriteOnce disk that is wanted on two nodes. The attach/detach controller gives it to the first alone."""

from collections.abc import Iterator
from typing import NamedTuple

from kubenear.advice.starting.obstacle import Obstacle
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.storage import Storage
from kubenear.model.pod import Pod
from kubenear.model.storage import NO_PROVISIONER, Claim

_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
_BLOCK_DRIVERS = frozenset(
    {
        *("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"),
        *("cinder.csi.openstack.org", "csi.vsphere.vmware.com", "csi.hetzner.cloud", "dobs.csi.digitalocean.com"),
        *("driver.longhorn.io", "rbd.csi.ceph.com"),
    }
)
_NEVER_ATTACHED = ("nfs", "efs.", "file", "smb", "s3.", "blob.", "fuse", "local", "hostpath", "lvm", "zfs")
"""Parts of the names of drivers and provisioners that make file shares, or volumes on one node's own disks."""


class SingleNodeDisk(NamedTuple):
    claim: Claim
    certain: bool
    """False if the input does not show whether its volume will be one that is attached."""


def single_node_disks(cluster: Cluster, pod: Pod) -> list[SingleNodeDisk]:
    """The pod's claims whose volumes can be attached to only one node at a time."""
    found = []
    for mount in pod.spec.volumes.mounts if pod.spec.volumes else ():
        claim = None if mount.template else cluster.storage.claims.get((pod.namespace, mount.name))
        if claim and (disk := _as_disk(cluster.storage, claim)):
            found.append(disk)
    return found


def _as_disk(storage: Storage, claim: Claim) -> SingleNodeDisk | None:
    """It is the volume's access modes that count, once there is a volume."""
    volume, storage_class = storage.volumes.get(claim.volume), storage.classes.get(claim.storage_class or "")
    modes = volume.access_modes if volume else claim.access_modes
    if not modes or modes & _SHARED_MODES:
        return None
    if volume and volume.handle:
        driver = volume.handle.driver
    elif volume:
        return SingleNodeDisk(claim, certain=True) if volume.is_in_tree_disk else None
    elif storage_class:
        driver = storage_class.driver
    else:
        return SingleNodeDisk(claim, certain=False)
    if declared := storage.drivers.get(driver):
        return SingleNodeDisk(claim, certain=True) if declared.attaches else None
    if driver == NO_PROVISIONER or any(part in driver for part in _NEVER_ATTACHED):
        return None
    return SingleNodeDisk(claim, certain=volume is not None or driver in _BLOCK_DRIVERS)


def attached_elsewhere(cluster: Cluster, pod: Pod, node_name: str) -> Iterator[Obstacle]:
    """An obstacle for each of the pod's disks that a pod on another node has first."""
    for claim, certain in single_node_disks(cluster, pod):
        holder = _holder(cluster, claim, pod, node_name)
        if holder and holder.node != node_name:
            summary = (
                f"claim {claim.name} is ReadWriteOnce and {holder.name} has it on {holder.node}, "
                f"so it cannot be attached to {node_name} (Multi-Attach)"
            )
            if not certain:
                summary += ", unless its driver attaches nothing"
            yield Obstacle("multi-attach", summary, _fix(pod, holder), certain)


def _holder(cluster: Cluster, claim: Claim, pod: Pod, node_name: str) -> Pod | None:
    """The first user of the claim. One that is terminating lets go soon, so it does not count."""
    nodes = cluster.pods.claims.get((claim.namespace, claim.name), {})
    if all(each == node_name for each in nodes):
        return None
    users = [
        each
        for node in nodes
        for each in cluster.pods.by_node[node].values()
        if each.namespace == claim.namespace and claim.name in each.claims and not each.terminating
        if each.key != pod.key or node == node_name
    ]
    attached = {each.node for each in cluster.storage.attachments.values() if each.volume == claim.volume}
    return min(users, key=lambda it: (it.node not in attached, it.health == "starting", it.started), default=None)


def _fix(pod: Pod, holder: Pod) -> str:
    if pod.owner and pod.owner.is_other_revision(holder.owner):
        return "use strategy Recreate, so that the old pod lets go of the disk first"
    if pod.owner and pod.owner == holder.owner:
        return "run one replica, give each its own claim with a StatefulSet, or use a ReadWriteMany volume"
    return f"keep it on {holder.name}'s node with a required podAffinity, or use a ReadWriteMany volume"
