"""Warnings about levels that pending pods want to be near at, and that no node carries."""

from collections.abc import Iterable

from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import Diagnostic, counted, some
from kubenear.model.network import NO_ANNOTATIONS, NearPeers, TopologyAnnotations
from kubenear.model.pod import Pod


def missing_level_warnings(cluster: Cluster, pods: Iterable[Pod]) -> list[Diagnostic]:
    """One for each such level. Without it the pods are placed all the same, and nothing keeps them near each other."""
    alike: dict[tuple[str, TopologyAnnotations], list[Pod]] = {}
    for pod in pods:
        if pod.network is not NO_ANNOTATIONS and pod.pending:
            alike.setdefault((pod.namespace, pod.network), []).append(pod)
    if not (alike and len(cluster.nodes)):
        return []
    domains = cluster.network.domains
    by_level: dict[str, list[Pod]] = {}
    for members in alike.values():
        for term in cluster.groups.annotations_for(members[0]).nearness.terms:
            is_valid = isinstance(term, NearPeers) and (term.any_label or term.level in domains.keys)
            if is_valid and not len(domains.level(term.keys[0])):
                by_level.setdefault(term.keys[0], []).extend(members)
    fix = "label the nodes"
    if domains.carried:
        fix += f", or use a level that they carry: {some(domains.carried, 4)}"
    return [
        Diagnostic("warning", f"no node has the label {level}, so {_who(members)} cannot be kept near peers; {fix}")
        for level, members in by_level.items()
    ]


def _who(pods: list[Pod]) -> str:
    return pods[0].key if len(pods) == 1 else f"{pods[0].key} and {counted(len(pods) - 1, 'other pod')}"
