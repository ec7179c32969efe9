"""Argo's Rollout: like a Deployment, it keeps one ReplicaSet for each revision of its template."""

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.deployment import DeploymentController
from kubenear.manifests.readers import known_fields
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.selectors import read_selector
from kubenear.manifests.readers.workloads import DEFAULT_ROLLING, Rolling, UpdateStrategy
from kubenear.manifests.snapshot_fields import WORKLOAD_SPEC, whole
from kubenear.manifests.syntax.document import dig
from kubenear.model.identity import DEPLOYMENT, GroupKind, Identity
from kubenear.model.labels import NO_LABELS, ROLLOUT_HASH
from kubenear.model.pod import Owner, Pod, PodSpec
from kubenear.model.quantity import Share

_BESIDE_THE_OLD = Rolling(Share(100, percent=True), Share(0))
"""The new ReplicaSet reaches its full size before the old one loses a pod."""


def _only_presence(value: object) -> dict[str, object] | None:
    return None if value is None else {}


class RolloutController(DeploymentController):
    kind = GroupKind("argoproj.io", "Rollout")
    version = "v1alpha1"
    plural = "rollouts"
    short_name = "ro"
    revision_label = ROLLOUT_HASH
    update_strategy = UpdateStrategy("strategy", DEFAULT_ROLLING, "", parameters="canary")
    spec_shape = known_fields.Shape(
        "analysis minReadySeconds paused progressDeadlineAbort progressDeadlineSeconds replicas restartAt "
        "revisionHistoryLimit rollbackWindow selector strategy template workloadRef",
        closed=False,
    )
    snapshot_fields = whole(
        "",
        spec={
            **WORKLOAD_SPEC,
            "workloadRef": None,
            "strategy": whole(
                "",
                blueGreen=_only_presence,
                canary=whole("maxSurge maxUnavailable dynamicStableScale", trafficRouting=_only_presence),
            ),
        },
    )

    def read(self, header: Header) -> Workload:
        spec = header.root.section("spec")
        workload = self._read_reference(header, spec) if spec.has("workloadRef") else super().read(header)
        if _keeps_old_pods(spec.value.get("strategy")):
            return replace(workload, rolling=_BESIDE_THE_OLD, has_fixed_rolling=True)
        canary = dig(spec.value, ("strategy", "canary"))
        surge, unavailable = (Share.of(dig(canary, (key,))) for key in ("maxSurge", "maxUnavailable"))
        rolling = Rolling(surge or DEFAULT_ROLLING.surge, unavailable or DEFAULT_ROLLING.unavailable)
        return replace(workload, rolling=rolling)

    def parent_name(self, child: Owner) -> str:
        return child.deployment if child.is_of_rollout else ""

    def _read_reference(self, header: Header, spec: Field) -> Workload:
        """A Rollout that takes its template from another workload. It has none until the two are joined."""
        reference = spec.section("workloadRef")
        kind = GroupKind(DEPLOYMENT.group, reference.text("kind", DEPLOYMENT.kind))
        return Workload(
            controller=self,
            namespace=header.namespace,
            name=header.name,
            replicas=0 if header.deleting else self._read_replicas(header.root, spec),
            selector=read_selector(spec, "selector"),
            template=Pod(header.namespace, "", PodSpec()),
            spec_path=("spec", "template", "spec"),
            fingerprint=0,
            owner=header.controller(NO_LABELS),
            leaves_replicas_out=not spec.has("replicas"),
            is_being_deleted=header.deleting,
            template_source=Identity(kind, header.namespace, reference.text("name", required=True)),
            scales_source_down=reference.text("scaleDown") in ("onsuccess", "progressively"),
        )


def _keeps_old_pods(strategy: object) -> bool:
    """Whether it is blue-green, or a canary whose traffic is split by a router while the stable pods all stay."""
    if dig(strategy, ("blueGreen",)) is not None:
        return True
    is_routed = dig(strategy, ("canary", "trafficRouting")) is not None
    return is_routed and not dig(strategy, ("canary", "dynamicStableScale"))
