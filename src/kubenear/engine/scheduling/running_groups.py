"""The groups that an eviction can break: those with a size, whose members are of little use without each other."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.peers import group_key_of, group_name
from kubenear.model.pod import Pod

NO_GROUP = -1


def group_broken_by(cluster: Cluster, victim: Pod) -> str | None:
    """The name of the group that loses a member with this pod. One that is terminating is lost to it already."""
    peer_set = group_key_of(victim)
    if peer_set is None or victim.terminating:
        return None
    members = (victim, *cluster.pods.peers.get(peer_set, {}).values())
    return group_name(peer_set, victim) if any(map(cluster.groups.size_for, members)) else None


def groups_broken_by(cluster: Cluster, victims: Iterable[Pod]) -> tuple[str, ...]:
    names = {group_broken_by(cluster, victim) for victim in victims}
    return tuple(sorted(name for name in names if name))


def _identity(pod: Pod) -> Hashable | None:
    """Equal for the members of one group. Each revision of a Deployment is a group of its own."""
    peer_set = group_key_of(pod)
    if peer_set is None or pod.terminating:
        return None
    return peer_set, pod.owner.name if pod.owner and pod.owner.deployment else None


class RunningGroups:
    """It numbers the groups of the placed pods, and counts their members."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._numbers: dict[Hashable, int] = {}
        self._counts: Counter[int] = Counter()
        self._sized_members: dict[int, Pod] = {}
        """For each group that may have a size, a member to ask. The object that gives the size can come or go."""
        self._priorities: Counter[int] = Counter()

    def count(self, pod: Pod, change: int) -> int:
        """Count that many replicas of a pod in, or out if it is negative. Returns their group's number or NO_GROUP."""
        identity = _identity(pod)
        if identity is None:
            return NO_GROUP
        number = self._numbers.setdefault(identity, len(self._numbers))
        self._counts[number] += change
        if not self._counts[number]:
            self._sized_members.pop(number, None)
        elif pod.network.may_have_size and change > 0:
            self._sized_members[number] = pod
        self._priorities[pod.priority] += change
        return number

    def any_below(self, priority: int) -> bool:
        """False if no member of a group with a size has a lower priority."""
        return bool(self._sized_members) and any(each < priority for each in +self._priorities)

    def with_sizes(self, numbers: Rows, evicted: Iterable[Pod] = ()) -> tuple[Rows, Ints]:
        """For each of some pods, given its group's number: that number, and how many members the group has on nodes.

        Peers with no size get NO_GROUP and 0. The groups of the `evicted` pods are broken already, and count 0.
        """
        broken = {self._numbers.get(_identity(pod)) for pod in evicted}
        distinct, which = np.unique(numbers, return_inverse=True)
        counts = np.zeros(len(distinct), dtype=np.int64)
        for index, number in enumerate(distinct.tolist()):
            member = self._sized_members.get(number)
            if member is None or not self._cluster.groups.size_for(member):
                distinct[index] = NO_GROUP
            elif number not in broken:
                counts[index] = self._counts[number]
        return distinct.take(which), counts.take(which)
