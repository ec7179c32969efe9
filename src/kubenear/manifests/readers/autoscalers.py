"""HorizontalPodAutoscalers, and KEDA's ScaledObjects."""

from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.snapshot_fields import whole
from kubenear.manifests.syntax.limits import MOST_PODS
from kubenear.model.diagnostic import quoted
from kubenear.model.identity import DEPLOYMENT, Identity
from kubenear.model.labels import as_int64
from kubenear.model.scaling import HORIZONTAL_POD_AUTOSCALER, SCALED_OBJECT, Autoscaler

_TARGET = whole("apiVersion kind name")
AUTOSCALER_FIELDS = whole("", spec=whole("minReplicas maxReplicas", scaleTargetRef=_TARGET))
SCALED_OBJECT_FIELDS = whole("", spec=whole("minReplicaCount maxReplicaCount idleReplicaCount", scaleTargetRef=_TARGET))

_PAUSED = "autoscaling.keda.sh/paused"
_PAUSED_REPLICAS = "autoscaling.keda.sh/paused-replicas"
_KEDA_DEFAULT_MOST = 100


def read_autoscaler(header: Header) -> Autoscaler:
    spec = header.root.section("spec")
    target = spec.section("scaleTargetRef")
    least = spec.integer("minReplicas", 1, high=MOST_PODS)
    return Autoscaler(
        Identity(HORIZONTAL_POD_AUTOSCALER, header.namespace, header.name),
        target.text("kind", required=True),
        target.text("apiVersion"),
        target.text("name", required=True),
        least,
        spec.integer("maxReplicas", MOST_PODS, low=max(1, least)),
    )


def read_scaled_object(header: Header) -> Autoscaler:
    spec = header.root.section("spec")
    target = spec.section("scaleTargetRef")
    least = spec.integer("minReplicaCount", 0, high=MOST_PODS)
    most = spec.integer("maxReplicaCount", max(least, _KEDA_DEFAULT_MOST), low=least)
    idle = spec.integer("idleReplicaCount", None)
    held = _paused_replicas(header)
    if held is not None:
        least, most, idle = held, held, None
    return Autoscaler(
        Identity(SCALED_OBJECT, header.namespace, header.name),
        target.text("kind", DEPLOYMENT.kind),
        target.text("apiVersion"),
        target.text("name", required=True),
        least,
        most,
        idle,
        is_paused=held is None and header.annotation(_PAUSED).lower() not in ("", "false", "f", "0"),
    )


def _paused_replicas(header: Header) -> int | None:
    text = header.annotation(_PAUSED_REPLICAS)
    count = as_int64(text)
    if text and (count is None or not 0 <= count <= MOST_PODS):
        header.metadata.error(f"{quoted(text)} is not a number of replicas", "annotations", _PAUSED_REPLICAS)
        return None
    return count
