"""StatefulSet: numbered pods, each with claims of its own."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.manifests.controllers.base import REVISION_HASH, Controller, Reconciliation, Workload
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header, owner_of
from kubenear.manifests.readers.volumes import read_volumes
from kubenear.manifests.readers.workload_labels import LWS_NAME
from kubenear.manifests.snapshot_fields import whole
from kubenear.manifests.syntax.document import dig
from kubenear.model.groups import LEADER_WORKER_SET
from kubenear.model.identity import POD, STATEFUL_SET
from kubenear.model.labels import NO_LABELS, Labels
from kubenear.model.network import WorkloadSize
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.storage import Claim, Mount, Volumes


class StatefulSetController(Controller):
    kind = STATEFUL_SET
    plural = "statefulsets"
    short_name = "sts"
    has_stable_names = True
    spreads_by_default = True
    sized_by = whole("", spec=whole("replicas podManagementPolicy"))

    def read(self, header: Header) -> Workload:
        workload = super().read(header)
        owner, set_name = workload.owner, workload.template.labels.get(LWS_NAME)
        if owner and owner.kind == POD.kind and set_name:
            # A LeaderWorkerSet's workers belong to it by way of their leader.
            owner = owner_of(LEADER_WORKER_SET, set_name, NO_LABELS)
        template = without_replaced_volumes(
            workload.template, header.root.section("spec").section("template"), workload.claim_templates
        )
        strategy = dig(header.root.value, ("spec", "updateStrategy"))
        partition = dig(strategy, ("rollingUpdate", "partition"))
        return replace(
            workload,
            template=template,
            owner=owner,
            objects=(self.read_size(header),),
            partition=max(0, partition) if isinstance(partition, int) else 0,
            updates_on_delete=dig(strategy, ("type",)) == "OnDelete",
        )

    def read_size(self, header: Header) -> WorkloadSize:
        spec = header.root.section("spec")
        replicas = self._read_replicas(header.root, spec)
        size = min(replicas, 1) if self._is_ordered(spec) else replicas
        return WorkloadSize(self.kind, header.namespace, header.name, size)

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterator[Pod]:
        revision = state.revision or f"{workload.name}-{workload.made_up_hash}"
        for ordinal, name in enumerate(self.stable_names(workload), workload.first_ordinal):
            if (workload.namespace, name) not in state.names.taken:
                claims = workload.claim_templates
                yield state.admit(of_stateful_set(workload.template, workload.name, ordinal, revision, claims, state))

    def stable_names(self, workload: Workload) -> list[str]:
        ordinals = range(workload.first_ordinal, workload.first_ordinal + workload.replicas)
        return [f"{workload.name}-{ordinal}" for ordinal in ordinals]

    def _is_ordered(self, spec: Field) -> bool:
        return spec.value.get("podManagementPolicy") != "Parallel"


def without_replaced_volumes(template: Pod, written: Field, claim_templates: tuple[Claim, ...]) -> Pod:
    """The template, read from `written`, without each volume that a claim template of the same name replaces."""
    if not (claim_templates and template.spec.volumes):
        return template
    names = [each.name for each in claim_templates]
    kept = [each for each in written.section("spec").sections("volumes") if each.value.get("name") not in names]
    return replace(template, spec=replace(template.spec, volumes=read_volumes(kept)))


def of_stateful_set(
    template: Pod, set_name: str, ordinal: int, revision: str, claim_templates: tuple[Claim, ...], state: Reconciliation
) -> Pod:
    """The pod with this ordinal, before admission. Its claims are added to `state`."""
    name = f"{set_name}-{ordinal}"
    claims = [replace(each, namespace=template.namespace, name=f"{each.name}-{name}") for each in claim_templates]
    state.claims += claims
    own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
    labels = Labels({**template.labels, **own, REVISION_HASH: revision})
    spec = _mounting(claims, template.spec)
    return replace(template, name=name, spec=spec, labels=labels, owner=Owner(STATEFUL_SET.kind, set_name))


def _mounting(claims: list[Claim], spec: PodSpec) -> PodSpec:
    if not claims:
        return spec
    volumes = spec.volumes or Volumes()
    mounts = (*(Mount(claim.name) for claim in claims), *volumes.mounts)
    return replace(spec, volumes=replace(volumes, mounts=mounts))
