"""Which model stands for which workload's controller."""

from kubenear.advice.rollouts.base import Revisions, Rollout
from kubenear.advice.rollouts.daemon_set import DaemonSetRollout
from kubenear.advice.rollouts.deployment import DeploymentRollout
from kubenear.advice.rollouts.simulation import Simulation
from kubenear.advice.rollouts.stateful_set import StatefulSetRollout
from kubenear.manifests.controllers.base import Workload
from kubenear.model.identity import STATEFUL_SET


def is_modelled(workload: Workload) -> bool:
    """Whether its controller is followed step by step. Any other is taken to replace all its pods at once."""
    return _model(workload) is not Rollout


def rollout_of(simulation: Simulation, workload: Workload, revisions: Revisions) -> Rollout:
    """The pods that exist must have been added to the simulation."""
    return _model(workload)(simulation, workload, revisions)


def _model(workload: Workload) -> type[Rollout]:
    controller = workload.controller
    if controller.one_per_node:
        return DaemonSetRollout
    if controller.kind == STATEFUL_SET:
        return StatefulSetRollout
    if controller.update_strategy or not controller.applies_template_changes:
        return DeploymentRollout
    return Rollout
