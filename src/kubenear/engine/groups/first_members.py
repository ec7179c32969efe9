"""Which of a group's pending members have to be placed first, and how many of them at the least."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from kubenear.engine.groups.failures import GroupFailure
from kubenear.engine.groups.membership import Group, common_spec, placed_members
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import quoted
from kubenear.model.groups import Minimums
from kubenear.model.pod import Pod
from kubenear.model.quantity import show
from kubenear.model.resources import demand_of


class RoleMissing(GroupFailure, frozen=True):
    role: str
    existing: int
    needed: int

    def predicate(self) -> str:
        return f"waits for its members: {self.existing:,} of {self.needed:,} with the role {quoted(self.role)} exist"


class BelowMinResources(GroupFailure, frozen=True):
    resource: str
    needed: int
    free: int

    @property
    def gist(self) -> tuple[object, ...]:
        return type(self), self.resource, self.needed

    def predicate(self) -> str:
        needed, free = show(self.resource, self.needed), show(self.resource, self.free)
        return f"needs {needed} {self.resource} free in the cluster, by its PodGroup's minResources; {free} is"


class FirstMembers(Struct, frozen=True):
    members: tuple[Pod, ...]
    """Those to decide for now. The group's other pending members follow once these have nodes."""
    needed: int
    """So many of them are placed, or none is."""
    failure: GroupFailure | None = None
    """Why the group may not start, whatever room there is."""


def first_members(group: Group, members: Sequence[Pod], started: bool, cluster: Cluster) -> FirstMembers:
    """`members` are those of the group's that could have a node.

    A placed peer that stated no size, such as a launcher, has not started the group. It counts towards the size only
    as far as the pending members fall short of it.
    """
    if started:
        return FirstMembers(tuple(members), 1)
    early = [pod for pod in members if not pod.network.is_late] or list(members)
    spec = common_spec(early, cluster)
    size = spec.size or 1
    needed = min(size, max(len(early), size - len(placed_members(group, cluster)), 1))
    failure: GroupFailure | None = _missing_role(group, early, spec.minimums)
    if spec.minimums.roles and failure is None:
        early = _filling_roles(early, spec.minimums, needed)
    if failure is None and len(early) >= needed:
        failure = _lacking_resource(group, early, spec.minimums, cluster)
    return FirstMembers(tuple(early), needed, failure)


def _missing_role(group: Group, members: Sequence[Pod], minimums: Minimums) -> RoleMissing | None:
    existing = Counter(pod.network.role for pod in members)
    for role, count in minimums.roles:
        if existing[role] < count:
            return RoleMissing(group.name, role, existing[role], count)
    return None


def _filling_roles(members: Sequence[Pod], minimums: Minimums, needed: int) -> list[Pod]:
    """Just `needed` members: the first of each role up to its minimum, and then the first of the others."""
    left, for_roles, others = dict(minimums.roles), [], []
    for pod in members:
        if left.get(pod.network.role, 0) > 0:
            left[pod.network.role] -= 1
            for_roles.append(pod)
        else:
            others.append(pod)
    return for_roles + others[: max(0, needed - len(for_roles))]


def _lacking_resource(
    group: Group, members: Sequence[Pod], minimums: Minimums, cluster: Cluster
) -> BelowMinResources | None:
    """An amount that the members themselves ask for is left to their placement, which may also preempt."""
    for resource, amount in minimums.resources:
        if sum(dict(demand_of(pod.spec.resources).charges).get(resource, 0) for pod in members) >= amount:
            continue
        room = cluster.nodes.offered(resource) - cluster.pods.used(resource)
        free = sum(room[room > 0].tolist())
        if free < amount:
            return BelowMinResources(group.name, resource, amount, free)
    return None
