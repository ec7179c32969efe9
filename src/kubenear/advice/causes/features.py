"""Clauses about nodes that lack something that has to be installed or switched on there."""

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.model.diagnostic import some


def declared_features(context: CauseContext) -> Clause:
    """Name the features that the pod needs of a kubelet."""
    needed = some(context.pod.spec.needed_features)
    fact = "a node lists a feature in status.declaredFeatures once its kubelet is new enough and has that gate on"
    return Clause(f"it needs {needed}, which {context.these_with_verb('does', 'do')} not declare", [fact])


def csi_drivers(context: CauseContext) -> Clause:
    """Name the driver that a volume of the pod needs on the node."""
    driver = context.failure.check.subject
    fact = f"CSIDriver {driver} has preventPodSchedulingIfMissing, so a node's CSINode has to list it"
    return Clause(f"CSI driver {driver} is not installed on {context.these}", [fact])
