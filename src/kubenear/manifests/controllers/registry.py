"""The workload kinds that kubenear knows, and the way from an owner reference to one of them."""

from collections.abc import Iterator

from kubenear.manifests.controllers.argo_rollout import RolloutController
from kubenear.manifests.controllers.base import Controller
from kubenear.manifests.controllers.daemon_set import DaemonSetController
from kubenear.manifests.controllers.deployment import DeploymentController
from kubenear.manifests.controllers.job import JOB_CONTROLLER, CronJobController
from kubenear.manifests.controllers.job_set import JOB_SET_CONTROLLER
from kubenear.manifests.controllers.kubeflow import MpiJobController, PyTorchJobController
from kubenear.manifests.controllers.leader_worker_set import LeaderWorkerSetController
from kubenear.manifests.controllers.ray import RayClusterController, RayJobController
from kubenear.manifests.controllers.replica_set import REPLICA_SET_CONTROLLER, ReplicationManager
from kubenear.manifests.controllers.stateful_set import StatefulSetController
from kubenear.manifests.controllers.train_job import (
    ClusterTrainingRuntimeController,
    TrainingRuntimeController,
    TrainJobController,
)
from kubenear.manifests.controllers.volcano import VolcanoJobController
from kubenear.model.identity import GroupKind, Identity, is_custom_group
from kubenear.model.pod import Owner

CONTROLLERS: tuple[Controller, ...] = (
    ReplicationManager(),
    REPLICA_SET_CONTROLLER,
    StatefulSetController(),
    DeploymentController(),
    RolloutController(),
    DaemonSetController(),
    JOB_CONTROLLER,
    CronJobController(),
    JOB_SET_CONTROLLER,
    LeaderWorkerSetController(),
    PyTorchJobController(),
    MpiJobController(),
    TrainJobController(),
    TrainingRuntimeController(),
    ClusterTrainingRuntimeController(),
    RayClusterController(),
    RayJobController(),
    VolcanoJobController(),
)
"""Of two kinds with one name, the earlier is the one that a bare name means."""

_BY_OWNER = {
    (each.kind.group if is_custom_group(each.kind.group) else "", each.kind.kind): each for each in CONTROLLERS
}


def controller_of(owner: Owner | None) -> Controller | None:
    """A custom kind that is not listed is taken to act as Kubernetes' own kind of that name, if there is one."""
    if owner is None:
        return None
    return _BY_OWNER.get((owner.group, owner.kind)) or _BY_OWNER.get(("", owner.kind))


def is_daemon(owner: Owner | None) -> bool:
    """Whether the owner keeps one pod on each node."""
    controller = controller_of(owner)
    return controller is not None and controller.one_per_node


def owner_identity(owner: Owner, namespace: str) -> Identity:
    """`namespace` is that of the owned object."""
    controller = controller_of(owner)
    return Identity(controller.kind if controller else GroupKind(owner.group, owner.kind), namespace, owner.name)


def scaling_owner(owner: Owner, namespace: str) -> Identity:
    """The workload that sets the number of a pod's replicas, going by the pod's owner reference alone."""
    for controller, parent in possible_parents(owner, namespace):
        if controller.scales_children:
            return parent
    return owner_identity(owner, namespace)


def possible_parents(owner: Owner, namespace: str) -> Iterator[tuple[Controller, Identity]]:
    """The workloads that may own `owner`, going by its kind and its name alone."""
    child = controller_of(owner)
    for controller in CONTROLLERS:
        if child and controller.owns is child and (name := controller.parent_name(owner)):
            yield controller, Identity(controller.kind, namespace, name)
