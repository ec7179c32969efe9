"""The pods of which nothing can be said, because the input lacks a kind that their placement depends on."""

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.state.cluster import Cluster
from kubenear.manifests.gaps import resource_name, supply
from kubenear.model import identity as ids
from kubenear.model.diagnostic import some
from kubenear.model.gaps import Gaps
from kubenear.model.identity import GroupKind
from kubenear.model.pod import Pod
from kubenear.model.storage import NO_PROVISIONER
from kubenear.results.placement import Cause

UNKNOWN = "unknown"
_DEVICE_KINDS = ids.DEVICE_CLASS, ids.RESOURCE_SLICE, ids.RESOURCE_CLAIM, ids.RESOURCE_CLAIM_TEMPLATE
_VOLUME_KINDS = ids.PERSISTENT_VOLUME_CLAIM, ids.PERSISTENT_VOLUME, ids.STORAGE_CLASS


def hidden_kind(gaps: Gaps, cluster: Cluster, pod: Pod) -> GroupKind | None:
    """For a pod that gets no node, the kind without which that proves nothing. None if there is no such kind."""
    if pod.spec.refusal or pod.spec.gates:
        return None
    if kind := _hidden_volume_kind(gaps, cluster, pod):
        return kind if len(cluster.nodes) or not gaps.hides(ids.NODE) else ids.NODE
    if any((pod.namespace, name) not in cluster.storage.claims for name in pod.claims):
        return None
    if gaps.hides(ids.NODE) and not len(cluster.nodes):
        return ids.NODE
    if pod.spec.runtime_class and pod.spec.unsupported and gaps.hides(ids.RUNTIME_CLASS):
        return ids.RUNTIME_CLASS
    if pod.spec.device_claims:
        return next((kind for kind in _DEVICE_KINDS if gaps.hides(kind, pod.namespace)), None)
    return None


def _hidden_volume_kind(gaps: Gaps, cluster: Cluster, pod: Pod) -> GroupKind | None:
    storage = cluster.storage
    for name in pod.claims:
        claim = storage.claims.get((pod.namespace, name))
        if claim is None:
            needed = ids.PERSISTENT_VOLUME_CLAIM
        elif claim.volume:
            if claim.volume in storage.volumes:
                continue
            needed = ids.PERSISTENT_VOLUME
        elif claim.storage_class != "" and claim.storage_class not in storage.classes:
            needed = ids.STORAGE_CLASS
        elif claim.storage_class and storage.classes[claim.storage_class].provisioner != NO_PROVISIONER:
            continue
        else:
            needed = ids.PERSISTENT_VOLUME
        if gaps.hides(needed, pod.namespace):
            return needed
    return None


def why_unknown(gaps: Gaps, kind: GroupKind) -> str:
    if kind in gaps.absent:
        return f"the input has no {kind} at all, and the answer depends on them"
    return f"you may not list {resource_name(kind)}, and the answer depends on them"


def unknown_cause(context: AdviceContext, pod: Pod) -> Cause | None:
    """The cause for a pod that gets no node only as far as the input shows, with what is known all the same."""
    gaps = context.sources.gaps
    kind = hidden_kind(gaps, context.cluster, pod)
    if kind is None:
        return None
    facts = [supply(gaps, kind)]
    if pod.unscheduled and pod.unscheduled[1]:
        facts.insert(0, f"its scheduler last said: {pod.unscheduled[1]}")
    if kind in _VOLUME_KINDS and len(context.cluster.nodes):
        without_volumes = replace(pod, spec=replace(pod.spec, volumes=None))
        nodes = [node.name for node in FilterFailures(context.engine, without_volumes).feasible()]
        facts.append(f"apart from its volumes, it fits on {some(nodes) or 'no node'}")
    return Cause(UNKNOWN, why_unknown(gaps, kind), tuple(facts))
