"""StatefulSet: numbered pods, each with claims of its own."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubenear.manifests.controllers.base import REVISION_HASH, Controller, Reconciliation, Workload
from kubenear.manifests.readers.field import Field
from kubenear.model.identity import STATEFUL_SET
from kubenear.model.labels import Labels
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.storage import Claim, Mount, Volumes


class StatefulSetController(Controller):
    kind = STATEFUL_SET
    plural = "statefulsets"
    short_name = "sts"
    has_stable_names = True
    spreads_by_default = True

    def missing_pods(self, workload: Workload, state: Reconciliation) -> Iterator[Pod]:
        template = workload.template
        owner = Owner(workload.kind, workload.name)
        revision = state.revision or f"{workload.name}-{workload.made_up_hash}"
        for ordinal, name in enumerate(self.stable_names(workload), workload.first_ordinal):
            if (workload.namespace, name) in state.names.taken:
                continue
            claims = [
                replace(each, namespace=workload.namespace, name=f"{each.name}-{name}")
                for each in workload.claim_templates
            ]
            state.claims += claims
            own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
            labels = Labels({**template.labels, **own, REVISION_HASH: revision})
            spec = _mounting(claims, template.spec)
            yield state.admit(replace(template, name=name, spec=spec, labels=labels, owner=owner))

    def stable_names(self, workload: Workload) -> list[str]:
        ordinals = range(workload.first_ordinal, workload.first_ordinal + workload.replicas)
        return [f"{workload.name}-{ordinal}" for ordinal in ordinals]

    def _is_ordered(self, spec: Field) -> bool:
        return spec.value.get("podManagementPolicy") != "Parallel"


def _mounting(claims: list[Claim], spec: PodSpec) -> PodSpec:
    if not claims:
        return spec
    volumes = spec.volumes or Volumes()
    mounts = (*(Mount(claim.name) for claim in claims), *volumes.mounts)
    return replace(spec, volumes=replace(volumes, mounts=mounts))
