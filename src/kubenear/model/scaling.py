"""Autoscalers, which set the replicas of a workload."""

from msgspec import Struct

from kubenear.model.identity import GroupKind, Identity

HORIZONTAL_POD_AUTOSCALER = GroupKind("autoscaling", "HorizontalPodAutoscaler")
SCALED_OBJECT = GroupKind("keda.sh", "ScaledObject")


class Autoscaler(Struct, frozen=True):
    """A HorizontalPodAutoscaler, or KEDA's ScaledObject."""

    identity: Identity
    target_kind: str
    target_api_version: str
    target_name: str
    least: int
    most: int
    """These two are the bounds while it is active."""
    idle: int | None = None
    """The replicas of a ScaledObject whose triggers are all quiet, if that is below `least`."""
    is_paused: bool = False
    """It leaves the replicas as they are."""

    def leaves_alone(self, replicas: int) -> bool:
        """Whether it never changes this number. Scaling to zero by hand turns a HorizontalPodAutoscaler off."""
        is_off = replicas == 0 and self.least > 0 and self.identity.kind == HORIZONTAL_POD_AUTOSCALER
        return self.is_paused or is_off

    def settled(self, replicas: int) -> int:
        """What it makes of this number of replicas, whatever the load."""
        if self.leaves_alone(replicas) or replicas == self.idle:
            return replicas
        return min(max(replicas, self.least), self.most)
