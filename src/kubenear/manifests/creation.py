"""Which of the input's new pods, claims and workloads the API server would create, taken in the input's order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubenear.manifests.admission import Admission
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import controller_of, owner_identity
from kubenear.manifests.entries import Entry
from kubenear.manifests.omissions import ASSUMPTION
from kubenear.manifests.quotas import QuotaLedger, refused
from kubenear.model.diagnostic import Diagnostic, some
from kubenear.model.identity import PERSISTENT_VOLUME_CLAIM, POD, Identity
from kubenear.model.pod import Pod
from kubenear.model.quotas import RESOURCE_QUOTA, quantity_text
from kubenear.model.refusal import Refusal
from kubenear.model.storage import Claim

ClaimKey = tuple[str, str]


class Batch(Struct, frozen=True, gc=False):
    """The pods that one object of the input stands for."""

    pods: Sequence[Pod]
    is_new: bool
    """False for a pod that exists already."""
    workload: Workload | None = None


class Creation:
    """The API server's answers to new objects. `quotas` counts those that exist, and those that it has let through."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.quotas = QuotaLedger(admission.quotas, admission.default_priority_class)
        self.refused_pods: dict[Identity, Pod] = {}
        """The Pods of the input that would not be created, apart from those of workloads."""
        self.refused_claims: dict[ClaimKey, Refusal] = {}
        """The claims of the input, and those of its pods' ephemeral volumes, that would not be created."""

    def create(self, pod: Pod, claims: Iterable[Claim] = ()) -> Pod:
        """As `quotas.create`, for a pod whose controller has to create these claims first, as a StatefulSet's does."""
        pod = self.quotas.create(pod)
        if pod.spec.refusal:
            return pod
        for claim in claims:
            if refusal := self.create_claim(claim):
                self.quotas.delete(pod)
                summary = f"its PersistentVolumeClaim {claim.name} is refused: {refusal.summary}"
                return refused(pod, replace(refusal, summary=summary, field=()))
        return pod

    def create_claim(self, claim: Claim) -> Refusal | None:
        claim = self._admission.claim(claim)
        return self._admission.refusal_of_claim(claim) or self.quotas.create_claim(claim)

    def create_all(
        self,
        entries: Sequence[Entry],
        served: Mapping[Identity, Entry],
        batches: Sequence[Batch],
        controllers_claims: Iterable[Claim],
        report: Callable[[Diagnostic], None],
    ) -> list[Pod]:
        """Count what exists, create what is new, and return all the pods. `entries` are laid over `served`."""
        if not (self._admission.quotas or self._admission.ranges):
            return [pod for batch in batches for pod in batch.pods]
        by_identity = {entry.identity: entry for entry in entries}
        for finding in (*self._count_existing(by_identity, served), *self._create_claims(entries, served)):
            report(finding)
        # The pods of an old template, which the batches lack, were counted only to check the quotas' status against.
        for entry in entries:
            if isinstance(entry.value, Pod):
                self.quotas.delete(entry.value)
        for batch in batches:
            if not batch.is_new:
                self.quotas.add(batch.pods[0])
        new_claims = {
            (each.namespace, each.name): each
            for each in controllers_claims
            if Identity(PERSISTENT_VOLUME_CLAIM, each.namespace, each.name) not in by_identity
        }
        return self._create_pods(batches, new_claims)

    def _count_existing(self, entries: Mapping[Identity, Entry], served: Mapping[Identity, Entry]) -> list[Diagnostic]:
        """A quota's status may count more than the input shows. That is counted too, with a note if a file has it."""
        for identity, entry in entries.items():
            value = served.get(identity, entry).value
            if isinstance(value, Pod) and (value.node or _exists(entry, served)):
                # The status still counts a pod that is terminating.
                self.quotas.add(replace(value, terminating=False))
            elif isinstance(value, Claim) and _exists(entry, served):
                self.quotas.add_claim(self._admission.claim(value))
            elif isinstance(value, Workload) and _exists(entry, served):
                self.quotas.add_object(identity, value.controller.plural)
        return list(self._count_unseen(entries, served))

    def _count_unseen(
        self, entries: Mapping[Identity, Entry], served: Mapping[Identity, Entry]
    ) -> Iterator[Diagnostic]:
        for quota in self._admission.quotas:
            identity = Identity(RESOURCE_QUOTA, quota.namespace, quota.name)
            if identity in served and served[identity].value.scopes == quota.scopes:
                self.quotas.count_unseen(replace(quota, used=served[identity].value.used))
            elif unseen := self.quotas.count_unseen(quota):
                amounts = some(f"{name} {quantity_text(name, millis)}" for name, millis in unseen.items())
                message = f"its status counts {amounts} for objects that the input lacks; new ones come on top of that"
                yield entries[identity].document.finding("note", message, code=ASSUMPTION)

    def _create_claims(self, entries: Iterable[Entry], served: Mapping[Identity, Entry]) -> Iterator[Diagnostic]:
        """Create the new claims among `entries`, and yield a warning for each that is refused."""
        for entry in entries:
            if entry.identity.kind != PERSISTENT_VOLUME_CLAIM or _exists(entry, served):
                continue
            if refusal := self.create_claim(entry.value):
                self.refused_claims[entry.identity.namespace, entry.identity.name] = refusal
                message = f"the API server would not create it: {refusal.summary}"
                yield entry.document.finding("warning", message, code="not-created").with_fix(refusal.fix)

    def _create_pods(self, batches: Iterable[Batch], new_claims: Mapping[ClaimKey, Claim]) -> list[Pod]:
        """All the pods, with the new ones marked if they are refused. `new_claims` are those that controllers make."""
        pods: list[Pod] = []
        for batch in batches:
            if not (batch.is_new and batch.pods and self._admission.has_bounds(batch.pods[0].namespace)):
                pods += batch.pods
                continue
            for pod in batch.pods:
                refusal = self.create_owners(batch.workload, pod) if batch.workload else None
                pods.append(refused(pod, refusal) if refusal else self._with_claims(pod, new_claims))
            if batch.workload is None and pods[-1].spec.refusal:
                self.refused_pods[Identity(POD, pods[-1].namespace, pods[-1].name)] = pods[-1]
        return pods

    def _with_claims(self, pod: Pod, new_claims: Mapping[ClaimKey, Claim]) -> Pod:
        """The claim of an ephemeral volume is made after its pod, which waits for it if it is refused."""
        keys = [(pod.namespace, name) for name in pod.claims]
        claims = [new_claims[key] for key in keys if key in new_claims]
        pod = self.create(pod, [each for each in claims if not each.owner_pod])
        for claim in claims:
            if claim.owner_pod and not pod.spec.refusal and (refusal := self.create_claim(claim)):
                self.refused_claims[claim.namespace, claim.name] = refusal
        return pod

    def create_owners(self, workload: Workload, pod: Pod) -> Refusal | None:
        """Create the workload, and the ReplicaSet or the like through which it makes the pod, unless they exist."""
        refusal = self.quotas.create_object(workload.identity, workload.controller.plural)
        controller = controller_of(pod.owner)
        if refusal or not (pod.owner and controller):
            return refusal
        return self.quotas.create_object(owner_identity(pod.owner, pod.namespace), controller.plural)


def _exists(entry: Entry, served: Mapping[Identity, Entry]) -> bool:
    return entry.identity in served or entry.was_served
