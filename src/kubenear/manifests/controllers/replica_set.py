"""ReplicaSet and ReplicationController: a number of identical pods."""

from kubenear.manifests.controllers.base import Controller
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.selectors import read_labels
from kubenear.model.identity import REPLICA_SET, REPLICATION_CONTROLLER
from kubenear.model.labels import Labels, Selector


class ReplicaSetController(Controller):
    kind = REPLICA_SET
    plural = "replicasets"
    short_name = "rs"
    applies_template_changes = False
    spreads_by_default = True


class ReplicationManager(ReplicaSetController):
    """The controller of ReplicationControllers. Their selector is a plain map, and is optional."""

    kind = REPLICATION_CONTROLLER
    plural = "replicationcontrollers"
    short_name = "rc"

    def _read_selector(self, spec: Field, template_labels: Labels, errors: int) -> Selector:
        return Selector.of(read_labels(spec, "selector") or template_labels)


REPLICA_SET_CONTROLLER = ReplicaSetController()
