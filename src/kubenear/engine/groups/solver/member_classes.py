"""Sorting a group's members into the few kinds that the filters can tell apart."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.arrays import Mask
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.group_constraints import Capacity, Shared
from kubenear.engine.framework.view import View
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.network import Nearness, TopologyAnnotations
from kubenear.model.pod import Pod
from kubenear.model.storage import VolumeHandle


class Role(Struct, frozen=True):
    """Members that take the same things, and that bear on other members in the same way."""

    member: Pod
    filters: list[Filter]
    capacities: list[Capacity]


class MemberClass(Struct):
    """Members of one role that may go to the same nodes, and so could trade places."""

    role: int
    allowed: Mask
    members: list[Pod]


class SortedMembers:
    def __init__(
        self, engine: Engine, members: Sequence[Pod], views: Sequence[View], narrowed: Mapping[str, Mask]
    ) -> None:
        """A member may go to the nodes that pass in every view, and are in any mask that `narrowed` has for its key.

        What is free is read from the last view. Members keep their order in each class.
        """
        self._engine, self._views = engine, views
        self.shared = _shared_by(members, engine)
        self.roles: list[Role] = []
        self._role_numbers: dict[Hashable, int] = {}
        self._classes: dict[Hashable, MemberClass] = {}

        exemplars = {pod.signature: pod for pod in members}
        filters = {signature: tuple(engine.filters(pod)) for signature, pod in exemplars.items()}
        self._label_keys = set(engine.cluster.pods.term_label_keys)
        """Members that differ only in other labels, such as their index, are alike."""
        for each in {each for of_member in filters.values() for each in of_member}:
            self._label_keys.update(needs.key for selector in each.selectors() for needs in selector.requirements)

        known: dict[Hashable, MemberClass] = {}
        for pod in members:
            nodes = narrowed.get(pod.key)
            key = filters[pod.signature], pod.signature_with_labels(self._label_keys), id(nodes)
            if key not in known:
                known[key] = self._class_of(pod, nodes)
            known[key].members.append(pod)

    @property
    def classes(self) -> list[MemberClass]:
        return list(self._classes.values())

    def _class_of(self, pod: Pod, nodes: Mask | None) -> MemberClass:
        cycle = self._engine.cycle(pod)
        cycle.sync()
        allowed = cycle.static.copy() if nodes is None else cycle.static & nodes
        for each in cycle.dynamic:
            for view in self._views:
                for test in each.monotone_tests(view):
                    allowed &= test
        capacities = [found for each in cycle.filters for found in each.capacities(self.shared, self._views[-1])]
        role = Role(pod, cycle.filters, capacities)
        number = self._role_numbers.setdefault(self._role_key(role), len(self.roles))
        if number == len(self.roles):
            self.roles.append(role)
        return self._classes.setdefault((number, allowed.tobytes()), MemberClass(number, allowed, []))

    def _role_key(self, role: Role) -> Hashable:
        """The member's signature, less what bears only on the nodes that it may go to itself.

        That is its controller, its own claims, and the annotations for which the group's spec stands in.
        """
        pod = role.member
        stated = pod.network
        is_joint = self._engine.cluster.groups.joint_for(pod) is not None
        nearness = Nearness() if is_joint and not stated.nearness.to_anchors else stated.nearness
        network = TopologyAnnotations(nearness, stated.anti_affinity, is_outside=stated.is_outside)
        spec = replace(pod.spec, volumes=None, device_claims=())
        rest = replace(pod, spec=spec, claim_statuses=(), owner=None, network=network)
        return (
            rest.signature_with_labels(self._label_keys),
            tuple(selector for each in role.filters for selector in each.selectors()),
            pod.spec.volumes.disks if pod.spec.volumes else (),
            self.shared.intersection([*pod.claims, *_device_claims(pod)]),
            frozenset((each.name, each.amount) for each in role.capacities),
        )


def _shared_by(members: Sequence[Pod], engine: Engine) -> Shared:
    uses: Counter[str | VolumeHandle] = Counter()
    for pod in members:
        if pod.spec.device_claims:
            uses.update(_device_claims(pod))
        if pod.spec.volumes:
            uses.update({*pod.claims, *engine.cluster.storage.handles(pod)})
    return frozenset(name for name, count in uses.items() if count > 1)


def _device_claims(pod: Pod) -> set[str]:
    """The ResourceClaims that the pod names, in a form that no PersistentVolumeClaim's name has."""
    return {f"resourceclaim/{each.claim}" for each in pod.spec.device_claims if each.claim}
