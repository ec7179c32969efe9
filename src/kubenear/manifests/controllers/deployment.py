"""Deployment: one ReplicaSet for each revision of the template."""

from msgspec.structs import replace

from kubenear.manifests.controllers.base import Controller, Reconciliation, Workload
from kubenear.manifests.controllers.replica_set import REPLICA_SET_CONTROLLER
from kubenear.manifests.readers.metadata import owner_of
from kubenear.manifests.readers.workloads import DEFAULT_ROLLING, UpdateStrategy
from kubenear.model.identity import DEPLOYMENT, REPLICA_SET
from kubenear.model.inventory import SpreadSelector
from kubenear.model.labels import Labels, Selector
from kubenear.model.pod import Owner, Pod


class DeploymentController(Controller):
    kind = DEPLOYMENT
    plural = "deployments"
    short_name = "deploy"
    owns = REPLICA_SET_CONTROLLER
    scales_children = True
    update_strategy = UpdateStrategy("strategy", DEFAULT_ROLLING, "Recreate")

    def parent_name(self, child: Owner) -> str:
        return "" if child.is_of_rollout else child.deployment

    def _new_pod(self, workload: Workload, state: Reconciliation) -> Pod:
        """A pod of the current ReplicaSet: the one in the input, the one that its pods name, or else a new one."""
        template = workload.template
        for replica_set in state.children:
            if replica_set.has_same_template(workload):
                labels = replica_set.template.labels
                return replace(template, labels=labels, owner=owner_of(REPLICA_SET, replica_set.name, labels))
        key = self.revision_label
        hashes = [pod.labels[key] for pod in state.living if pod.owner and pod.owner.deployment and key in pod.labels]
        template_hash = hashes[-1] if hashes and not state.children else workload.made_up_hash
        name = f"{workload.name}-{template_hash}"
        selector = (workload.selector or Selector()) & Selector.of({key: template_hash})
        state.spread_selectors.append(SpreadSelector(REPLICA_SET.kind, workload.namespace, name, selector))
        labels = Labels({**template.labels, key: template_hash})
        return replace(template, labels=labels, owner=owner_of(REPLICA_SET, name, labels))
