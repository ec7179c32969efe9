"""Rules that put a pod to the engine, on the nodes as they would be if healthy and empty."""

from msgspec.structs import replace

from kubenear.advice.causes.pending import blocked
from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.words import agree, domain_noun, either, names
from kubenear.engine.plugins import spread as spread_plugin
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.state.cluster import Cluster
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.diagnostic import counted, did_you_mean
from kubenear.model.inventory import Inventory
from kubenear.model.network import (
    NO_ANNOTATIONS,
    PREFIX,
    NearAnchors,
    Nearness,
    TopologyAnnotations,
    TopologyAntiAffinity,
)
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.storage import Volumes
from kubenear.topology.faults import fault_in


def emptied(context: AdviceContext) -> AdviceContext:
    cluster = context.cluster
    nodes = [
        replace(node, cordoned=False, taints=tuple(each for each in node.taints if not each.condition))
        for node in cluster.nodes.nodes
    ]
    inventory = Inventory(
        nodes, [], [*cluster.storage.claims.values(), *cluster.storage.volumes.values()], cluster.matrix
    )
    return AdviceContext(context.engine.on(Cluster(inventory, cluster.network.domains.keys)), [], context.sources)


def _alone(context: AdviceContext, pod: Pod) -> Pod:
    """Without what depends on other pods, or may yet be made."""
    storage, annotations, spec = context.cluster.storage, pod.network, pod.spec
    claims = [
        (mount, storage.claims.get((pod.namespace, mount.name)))
        for mount in (spec.volumes.mounts if spec.volumes else ())
        if not mount.template
    ]
    bound = tuple(
        mount
        for mount, claim in claims
        if claim and claim.bound and claim.volume in storage.volumes and not (claim.lost or claim.deleting)
    )
    to_anchors = tuple(term for term in annotations.nearness.terms if isinstance(term, NearAnchors))
    network = TopologyAnnotations(
        Nearness(to_anchors, annotations.nearness.metric), TopologyAntiAffinity(annotations.anti_affinity.labels)
    )
    if annotations.fault or fault_in(network, context.cluster.network, has_peers=True):
        network = NO_ANNOTATIONS
    spec = replace(spec, volumes=Volumes(bound) if bound else None, pod_terms=(), gates=(), unsupported=())
    return replace(pod, spec=spec, network=network, node="", nominated_node="")


def on_nodes(empty: AdviceContext, subject: Subject, pod: Pod) -> Remarks:
    """`pod` is the subject's, admitted."""
    alone = _alone(empty, pod)
    failures = FilterFailures(empty.engine, alone)
    if failures.rejection:
        return
    # A DaemonSet that suits no node is idle, and a workload may wait at 0 replicas for nodes to come.
    idle = subject.is_daemon or subject.pod.node or (subject.workload and not subject.workload.replicas)
    if not (failures.feasible() or idle):
        last = list(failures.steps())[-1].failure
        cause = blocked(empty, failures)
        path = (*subject.spec[:-1], *last.stage.field)
        yield Remark(
            "no-node-fits",
            path,
            "; ".join((cause.summary, *cause.facts[:2])),
            "mend the constraint or add such a node; `kubenear explain` tries fixes",
        )
    unspread = replace(alone, spec=replace(alone.spec, spread=()))
    if eligible := FilterFailures(empty.engine, unspread).feasible():
        yield from _missing_keys(subject, eligible, empty.cluster.network.domains.keys)
        yield from _tainted_domains(empty, subject, alone)


def _missing_keys(subject: Subject, eligible: list[Node], levels: tuple[str, ...]) -> Remarks:
    """A soft rule is reported only if it can do nothing at all."""
    annotations, uses = subject.pod.network, list[tuple[FieldPath, str, bool, str]]()
    for path, term in subject.pod_terms():
        uses.append(
            (
                (*path, "topologyKey"),
                term.topology_key,
                not term.weight,
                "the rule does not apply there" if term.anti or term.weight else "the pod can never go there",
            )
        )
    for index, each in enumerate(subject.pod.spec.spread):
        path = *subject.spec, "topologySpreadConstraints", index, "topologyKey"
        uses.append(
            (
                path,
                each.topology_key,
                each.hard,
                "the pod can never go there" if each.hard else "the rule does not apply there",
            )
        )
    uses += [
        ((*subject.annotations, f"{PREFIX}anti-affinity"), key, True, "the pod can never go there")
        for key in annotations.anti_affinity.peer_keys
    ]
    to_peers = annotations.nearness.to_peers
    if to_peers and to_peers.level in levels:
        name = "max-distance" if to_peers.level_is_default else "affinity"
        uses.append(
            (
                (*subject.annotations, PREFIX + name),
                to_peers.level,
                to_peers.max_distance is not None,
                "their distance is unknown",
            )
        )
    for path, key, hard, effect in uses:
        lacking = [node for node in eligible if key not in node.labels]
        if lacking and (hard or len(lacking) == len(eligible)):
            slip = (
                did_you_mean(key, sorted({each for node in eligible for each in node.labels}))
                if len(lacking) == len(eligible)
                else ""
            )
            who = f"{len(lacking):,} of the {counted(len(eligible), 'node')} that it may use ({names(lacking)})"
            message = f"{who} {agree(len(lacking), 'lacks', 'lack')} the label {key}, so {effect}"
            yield Remark(
                "missing-topology-key",
                path,
                message,
                slip.removeprefix("; ") or f"label them, or require the key with node affinity ({key} Exists)",
            )


def _tainted_domains(empty: AdviceContext, subject: Subject, pod: Pod) -> Remarks:
    for index, each in enumerate(pod.spec.spread):
        if not each.hard or each.honor_taints or spread_plugin.PLUGIN.name not in empty.engine.profile(pod).filters:
            continue
        honouring = tuple(replace(one, honor_taints=True) if one is each else one for one in pod.spec.spread)
        counted_now, counted_then = (
            FilterFailures(empty.engine, replace(pod, spec=replace(pod.spec, spread=spread)))
            .spread_state(each.topology_key)
            .counts
            for spread in (pod.spec.spread, honouring)
        )
        if counted_then and (closed := sorted(counted_now.keys() - counted_then.keys())):
            message = (
                f"counts {either(closed, 'and')}, where the pod tolerates no node; the minimum stays 0 there, "
                f"so no {domain_noun(each.topology_key)} takes more than {each.max_skew:,} "
                f"and only {counted(each.max_skew * len(counted_then), 'pod')} can ever run"
            )
            yield Remark(
                "spread-counts-tainted-nodes",
                (*subject.spec, "topologySpreadConstraints", index),
                message,
                "set nodeTaintsPolicy: Honor",
            )
