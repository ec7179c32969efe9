"""The objects behind an inventory, for advice that has to point at one, patch one or make more pods from one."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from kubenear.manifests.admission import Admission, RejectedError
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.expansion import Expansion
from kubenear.manifests.controllers.families import Families, MemberLabels, lineage
from kubenear.manifests.controllers.registry import controller_of, owner_identity, possible_parents
from kubenear.manifests.creation import Creation
from kubenear.manifests.entries import Entry, read_object
from kubenear.manifests.quotas import QuotaLedger
from kubenear.manifests.readers.field import Origin, Reading
from kubenear.manifests.syntax.document import Document
from kubenear.model.gaps import Gaps
from kubenear.model.identity import Identity
from kubenear.model.inventory import ClusterObject
from kubenear.model.pod import Pod, PodSpec


class Sources:
    def __init__(
        self,
        entries: dict[Identity, Entry],
        admission: Admission,
        superseded: dict[Identity, list[Pod]],
        other_objects: list[Document],
        has_cluster: bool,
    ) -> None:
        self.entries, self.admission, self.has_cluster = entries, admission, has_cluster
        self._per_template: dict[Identity, list[Workload]] = {}
        self.superseded = superseded
        """For each workload that a file changes, the pods that the cluster has of it. The inventory lacks them."""
        self.other_objects = other_objects
        """Kept objects of kinds that do not bear on placement."""
        self.namespace = "default"
        """That of objects that give none."""
        self.other_workloads: list[Document] = []
        """The objects of unknown kinds that may make pods."""
        self.gaps = Gaps()
        self.creation = Creation(admission)

    @property
    def quotas(self) -> QuotaLedger:
        """It counts each pod of the inventory that is not refused, and so none of the `superseded`."""
        return self.creation.quotas

    @cached_property
    def workloads(self) -> dict[Identity, Workload]:
        entries = self.entries.items()
        return {key: each.value for key, each in entries if isinstance(each.value, Workload) and not each.faulty}

    def written(self, identity: Identity) -> dict[str, Any] | None:
        """A copy of a kept object, as plain JSON values."""
        value = self.entries[identity].document.value if identity in self.entries else None
        copy: dict[str, Any] | None = msgspec.json.decode(msgspec.json.encode(value))
        return copy

    def workload_of(self, pod: Pod) -> Workload | None:
        """The workload that a user would edit to change this pod. Of one with roles, it is `per_template`'s for it."""
        workload = self._owning(pod) or next(iter(self._member_labels.workloads_of(pod)), None)
        if workload is None:
            return None
        chain = lineage(workload, self.workloads)
        # A TrainJob whose runtime is missing has no templates, but its JobSet has.
        top = next((each for each in reversed(chain) if each.roles or not each.controller.has_roles), chain[-1])
        role_name = top.controller.role_name(pod)
        for role in top.roles:
            if role.name == role_name:
                return next(each for each in self.per_template(top) if each.spec_path == role.spec_path)
        return None if top.controller.has_roles else top

    def operator_of(self, pod: Pod) -> Identity | None:
        """The custom resource at the top of the pod's owners, if it is of a kind that kubenear does not read.

        Its operator keeps what is below it as it says, so that is the object for a user to edit.
        """
        workload = self._owning(pod)
        top = lineage(workload, self.workloads)[-1].owner if workload else pod.owner
        if top is None or not top.group or controller_of(top):
            return None
        return owner_identity(top, pod.namespace)

    def per_template(self, workload: Workload) -> list[Workload]:
        """`workload.per_template()`, with the very same values on each call."""
        if workload.identity not in self._per_template:
            self._per_template[workload.identity] = workload.per_template()
        return self._per_template[workload.identity]

    def _owning(self, pod: Pod) -> Workload | None:
        if (owner := pod.owner) is None:
            return None
        own = self.workloads.get(owner_identity(owner, pod.namespace))
        if own is None:
            parents = (parent for _, parent in possible_parents(owner, pod.namespace) if parent in self.workloads)
            return next((self.workloads[parent] for parent in parents), None)
        return own

    def admitted(self, pod: Pod) -> Pod | None:
        """As `admission.pod`, but None where that raises."""
        try:
            return self.admission.pod(pod)
        except RejectedError:
            return None

    def make_pods(
        self,
        workload: Workload,
        daemon_nodes: Callable[[PodSpec], list[str]],
        siblings: Sequence[Pod] = (),
        others: Sequence[Pod] = (),
    ) -> tuple[list[Pod], list[ClusterObject]]:
        """The pods that a workload with these siblings lacks, and what its controller would make along with them.

        A suspended workload is taken to be resumed here. The new pods avoid the names of the `others` too.
        """
        workload = replace(workload, suspended=False, managed_by="")
        related = [workload]
        if workload.controller.scales_children and not workload.controller.has_roles:
            related += self._children.get(workload.identity, [])
        expansion = Expansion(Families(related, siblings), [*siblings, *others], daemon_nodes)
        pods = list(expansion.missing_pods(workload, lambda pod: self.admitted(pod) or pod, template_changed=False))
        return pods, [*expansion.objects, *expansion.spread_selectors, *map(self.admission.claim, expansion.claims)]

    @cached_property
    def _member_labels(self) -> MemberLabels:
        return MemberLabels(self.workloads.values())

    @cached_property
    def _children(self) -> dict[Identity, list[Workload]]:
        return Families(self.workloads.values(), ()).children


def read_again(written: dict[str, Any], namespace: str) -> Any:
    """The model value of an object that has been changed, or None if it is not valid."""
    entry = read_object(Document(written), Reading(Origin.SERVER), namespace)
    return None if entry is None or entry.faulty else entry.value


def recreated(pod: Pod, name: str) -> Pod:
    """A pod like this one, as its controller would make it now."""
    return Pod(pod.namespace, name, pod.spec, pod.labels, pod.network, pod.owner)
