"""Pods, reduced to what placement depends on."""

from collections.abc import Collection, Hashable
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from kubenear.model.affinity import NodeAffinity, PodTerm, Spread
from kubenear.model.devices import ClaimStatuses, PodClaim
from kubenear.model.identity import DAEMON_SET, NODE
from kubenear.model.labels import NO_LABELS, Labels
from kubenear.model.network import NO_ANNOTATIONS, TopologyAnnotations
from kubenear.model.node import Toleration
from kubenear.model.refusal import Refusal
from kubenear.model.release import Release
from kubenear.model.resources import Resources
from kubenear.model.storage import Volumes

ANY_ADDRESS = "0.0.0.0"
DEFAULT_SCHEDULER = "default-scheduler"
NOT_STARTED = float("inf")


class HostPort(Struct, frozen=True, cache_hash=True):
    number: int
    protocol: str
    address: str


class PodSpec(Struct, frozen=True, cache_hash=True, gc=False):
    """Shared by all the replicas of a workload."""

    resources: Resources = Resources()
    images: tuple[str, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    host_network: bool = False
    node_selector: Labels = NO_LABELS
    node_affinity: NodeAffinity = NodeAffinity()
    tolerations: tuple[Toleration, ...] = ()
    pod_terms: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    volumes: Volumes | None = None
    priority: int | None = None
    priority_class: str = ""
    preemption_policy: str = ""
    runtime_class: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    gates: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Hard constraints that the engine cannot evaluate. A pod with any is never placed."""
    active_deadline_seconds: int | None = None
    device_claims: tuple[PodClaim, ...] = ()
    sidecar_ports: tuple[HostPort, ...] = ()
    """The host ports that only sidecars ask for. They are among `host_ports` in the releases that count them."""
    image_volumes: tuple[str, ...] = ()
    needed_features: tuple[str, ...] = ()
    """Those that its node has to declare."""
    refusal: Refusal | None = None
    """Why the API server would not create the pod. Such a pod exists only in a plan, where it gets no node."""
    os: str = ""
    """`spec.os.name`. The kubelet reads it, and no scheduler does."""

    def under(self, release: Release) -> "PodSpec":
        """The spec as that release's scheduler counts it. Nothing is lost, so the result can be put under another."""
        if not (self.sidecar_ports or self.resources.resize):
            return self
        ports = tuple(port for port in self.host_ports if port not in self.sidecar_ports)
        if release.sidecar_host_ports:
            ports = self.sidecar_ports + ports
        return replace(self, host_ports=ports, resources=self.resources.under(release))


class Owner(Struct, frozen=True, cache_hash=True):
    """An object's controller."""

    kind: str
    name: str
    deployment: str = ""
    """For a ReplicaSet named after its pods' template hash, the name without the hash."""
    group: str = ""
    """The API group of a custom resource. Empty for Kubernetes' own kinds, whichever group they are in."""
    is_of_rollout: bool = False
    """`deployment` is the name of an Argo Rollout, whose ReplicaSets are named in the same way."""

    def is_other_revision(self, other: "Owner | None") -> bool:
        """Whether the two are different revisions of one Deployment."""
        return bool(other and self.deployment and self.deployment == other.deployment and self.name != other.name)


class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    spec: PodSpec
    labels: Labels = NO_LABELS
    network: TopologyAnnotations = NO_ANNOTATIONS
    owner: Owner | None = None
    node: str = ""
    nominated_node: str = ""
    uid: str = ""
    terminating: bool = False
    finished: bool = False
    started: float = NOT_STARTED
    """Seconds since 1970."""
    preempted: bool = False
    """Terminating because a scheduler preempted it."""
    unscheduled: tuple[str, str] | None = None
    """The reason and the message of its PodScheduled condition, if that is False."""
    succeeded: bool = False
    health: Literal["ready", "unready", "starting"] = "ready"
    """As disruption budgets see it. It is read only for advice: a scheduler need not hear of each change."""
    created: float = NOT_STARTED
    """Seconds since 1970. It is read only for a pod that has no node."""
    claim_statuses: ClaimStatuses = ()
    stays_because: str = ""
    """The mark or the local data that keeps `rebalance` from moving it, as a phrase. It is read only for advice."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def pending(self) -> bool:
        return not (self.node or self.terminating or self.finished)

    @property
    def belongs_to_node(self) -> bool:
        """A DaemonSet's pod, or a static one."""
        return self.owner is not None and self.owner.kind in (DAEMON_SET.kind, NODE.kind)

    @property
    def claims(self) -> list[str]:
        """The names of the claims that it mounts, in the order of `spec.volumes.mounts`."""
        mounts = self.spec.volumes.mounts if self.spec.volumes else ()
        return [f"{self.name}-{mount.name}" if mount.template else mount.name for mount in mounts]

    @property
    def signature(self) -> Hashable:
        """Equal for pods that every plugin treats alike. Any cache of what is known about a pod is keyed by it."""
        if self.network.shape.slices:
            # Its rank, and so its slice, may follow from its name.
            return self._signature_without_rank(), self.name
        return self._signature_without_rank()

    def _signature_without_rank(self) -> Hashable:
        if self.spec.volumes is None:
            return _signed_fields(self)
        return _signed_fields(self), tuple(self.claims)

    def under(self, release: Release) -> "Pod":
        """The pod as that release's scheduler counts it. For most pods that is this very object."""
        spec = self.spec.under(release)
        return self if spec is self.spec else replace(self, spec=spec)

    def as_pending(self) -> "Pod":
        """The pod as it would be if it had yet to be scheduled. One that is pending already keeps its nomination."""
        return replace(self, node="", nominated_node="" if self.node else self.nominated_node)

    def signature_with_labels(self, keys: Collection[str]) -> Hashable:
        """The signature of this pod if it had no rank, and no labels but these. No others may matter."""
        kept = Labels({key: self.labels[key] for key in keys if key in self.labels}) if keys else NO_LABELS
        return replace(self, labels=kept)._signature_without_rank()


_UNSIGNED_FIELDS = (
    # What tells it from its replicas. The names of its ephemeral claims follow from its name, and are signed.
    *("name", "uid"),
    # Where it is in its life. No plugin reads these of the pod being placed.
    *("node", "nominated_node", "unscheduled", "created", "started", "health", "stays_because"),
    *("terminating", "preempted", "finished", "succeeded"),
)
_signed_fields = attrgetter(*(field for field in Pod.__struct_fields__ if field not in _UNSIGNED_FIELDS))
"""A new field of Pod is in the signature unless it is listed above."""
