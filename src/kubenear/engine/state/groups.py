"""What each group asks for, and what has become of its members."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubenear.engine.state.declarations import Declarations
from kubenear.engine.state.indexes import Postings
from kubenear.model.identity import JOB
from kubenear.model.network import GroupSpec, Nearness, TopologyAnnotations
from kubenear.model.pod import Owner, Pod

_JOB_UID = "batch.kubernetes.io/controller-uid"


class JointPlacement(Struct, frozen=True, cache_hash=True):
    """Members whose distance from each other is being decided for all of them at once."""

    members: frozenset[str]
    """Their keys. Their own limits on distance bind nobody meanwhile."""
    nearness: Nearness
    """What each of them is held to, in place of its own."""


class _Run(NamedTuple):
    namespace: str
    owner: Owner | None
    job_uid: str | None
    """It tells a Job from an earlier one of its name."""


class Groups:
    """A group's spec comes from its members' annotations, or from a DeclaredGroup. Annotations win where both speak."""

    def __init__(self) -> None:
        self.joint: JointPlacement | None = None
        self.succeeded: dict[str, Pod] = {}
        """The members that have run to their end. A Job's last pods must not wait for them."""
        self.declarations = Declarations()
        self._runs: Postings[_Run, str] = Postings()

    def spec_for(self, pod: Pod) -> GroupSpec:
        """What its group asks for, as this one member has it. Members' annotations may disagree."""
        return self.declarations.spec(pod.namespace, pod.network)

    def size_for(self, pod: Pod) -> int | None:
        """That of `spec_for`, found more quickly."""
        stated = pod.network
        return self.spec_for(pod).size if stated.declared_by or stated.sized_by else stated.group_size

    def annotations_for(self, pod: Pod) -> TopologyAnnotations:
        """Its own, with what the objects that it refers to add: a nearness, a shape, or a reason to stay Pending."""
        stated = pod.network
        if not (stated.declared_by or stated.sized_by):
            return stated
        spec, fault = self.spec_for(pod), stated.fault or self.declarations.fault(pod.namespace, stated)
        return replace(stated, nearness=spec.nearness, shape=spec.shape, fault=fault)

    def deadline_for(self, pod: Pod) -> int | None:
        """The activeDeadlineSeconds of the Job that owns the pod, if that Job is known."""
        owner = pod.owner
        if owner is None or owner.kind != JOB.kind or owner.group:
            return None
        return self.declarations.deadline(pod.namespace, owner.name)

    @contextmanager
    def placing_jointly(self, joint: JointPlacement | None) -> Iterator[None]:
        outer, self.joint = self.joint, joint
        try:
            yield
        finally:
            self.joint = outer

    def joint_for(self, pod: Pod) -> JointPlacement | None:
        """The joint placement that this pod is part of."""
        return self.joint if self.joint and pod.key in self.joint.members else None

    def note_completion(self, key: str, pod: Pod | None) -> None:
        """Record a pod in any state, or None for one that is gone."""
        if old := self.succeeded.pop(key, None):
            self._runs.file([_run_of(old)], key, -1)
        if pod and pod.succeeded and pod.owner and not pod.terminating and pod.network.may_have_size:
            self.succeeded[key] = pod
            self._runs.file([_run_of(pod)], key, 1)

    def follows_a_completion(self, pod: Pod) -> bool:
        """Whether a member with the same controller has succeeded."""
        return bool(self._runs) and _run_of(pod) in self._runs


def _run_of(pod: Pod) -> _Run:
    return _Run(pod.namespace, pod.owner, pod.labels.get(_JOB_UID))
