"""Whether a pod's topology annotations make sense with a cluster's levels and matrix."""

from msgspec.structs import replace

from kubenear.model.diagnostic import closest, quoted, some
from kubenear.model.network import PREFIX, FaultCode, NearPeers, NearTerm, TopologyAnnotations, TopologyFault
from kubenear.topology.network import Network


def fault_in(annotations: TopologyAnnotations, network: Network, has_peers: bool) -> TopologyFault | None:
    """The first thing that makes them unusable. `has_peers` says whether the pod has a group or a controller."""
    if annotations.fault:
        return annotations.fault
    for term in annotations.nearness.terms:
        if fault := _level_fault(term, network):
            return fault
    near, levels = annotations.near, network.domains.keys
    if near and near.level is not None and near.level not in levels:
        return _not_a_level("near-level", near.level, levels)
    if not has_peers and (fault := _peer_fault(annotations)):
        return fault
    if near:
        return _metric_fault(near.metric, network)
    nearness = annotations.nearness
    if nearness.metric is None and all(map(_is_only_a_wish, nearness.terms)):
        return None
    return _metric_fault(nearness.metric, network)


def _is_only_a_wish(term: NearTerm) -> bool:
    """Whether it is another project's preference, which knows nothing of the levels and the matrix."""
    return isinstance(term, NearPeers) and term.any_label and term.max_distance is None


def _level_fault(term: NearTerm, network: Network) -> TopologyFault | None:
    levels = network.domains.keys
    key = next((key for key in term.keys if key not in levels), None)
    if key is None or _is_only_a_wish(term):
        return None
    if isinstance(term, NearPeers) and term.level_is_default:
        problem, fix = f"alone measures at {key}, which is not a level", f"name one in {PREFIX}affinity"
        return TopologyFault(FaultCode.UNKNOWN_LEVEL, "max-distance", problem, fix, continues_name=True)
    fault = _not_a_level("affinity", key, levels)
    if fault.code is FaultCode.UNKNOWN_LEVEL and not any(key in labels for labels in network.domains.labels):
        # A label that no node has is likely to be that of the pods which the author wants to be near.
        fix = f"to be near other pods, write {PREFIX}near: svc/NAME, deploy/NAME or sts/NAME instead"
        return replace(fault, fix=f"{fault.fix}; {fix}")
    return fault


def _not_a_level(annotation: str, key: str, levels: tuple[str, ...]) -> TopologyFault:
    problem = f"{quoted(key)} is not a level"
    if meant := closest(key, levels) or next((each for each in levels if each.endswith(f"/{key}")), None):
        return TopologyFault(FaultCode.MISSPELT_LEVEL, annotation, problem, f"did you mean {meant}?")
    fix = f"use one of {some(levels, 8)}, or add it to the levels"
    return TopologyFault(FaultCode.UNKNOWN_LEVEL, annotation, problem, fix)


def _peer_fault(annotations: TopologyAnnotations) -> TopologyFault | None:
    """For a pod with neither a group nor a controller."""
    problem = "refers to peers, but the pod has no controller and no group"
    if term := annotations.nearness.to_peers:
        name = "max-distance" if term.level_is_default else "affinity"
    elif annotations.anti_affinity.peer_keys:
        name = "anti-affinity"
    elif annotations.has_hard_shape:
        name = "within" if annotations.shape.within else "slice-size"
    elif annotations.may_have_size:
        name, problem = "group-size", "needs a group, but the pod has no controller"
    else:
        return None
    return TopologyFault(FaultCode.NO_PEERS, name, problem, f"set {PREFIX}group", continues_name=True)


def _metric_fault(metric: str | None, network: Network) -> TopologyFault | None:
    known = network.metrics
    if network.matrix.fault:
        return TopologyFault(FaultCode.BROKEN_MATRIX, "", network.matrix.fault, "")
    if metric is None:
        if not known or network.default_metric in known:
            return None
        problem, fix = "is needed, as the matrix has no hop_count", f"set it to one of {some(known, 8)}"
        return TopologyFault(FaultCode.UNKNOWN_METRIC, "metric", problem, fix, continues_name=True)
    if metric in known:
        return None
    if known:
        problem, fix = f"the matrix has no {quoted(metric)}", f"use one of {some(known, 8)}"
    else:
        problem, fix = f"there is no matrix with {quoted(metric)}", "add one, or drop the annotation"
    return TopologyFault(FaultCode.UNKNOWN_METRIC, "metric", problem, fix)
