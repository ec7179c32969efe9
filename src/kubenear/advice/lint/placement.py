"""Rules that put a pod to the engine, on the nodes as they would be if healthy and empty."""

from msgspec.structs import replace

from kubenear.advice.causes.pending import cause_of_failures
from kubenear.advice.context import AdviceContext
from kubenear.advice.lint import devices
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.lint.topology_keys import missing_keys
from kubenear.advice.new_nodes.awaited import outlook
from kubenear.advice.words import domain_noun, either
from kubenear.engine.plugins import spread as spread_plugin
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import Spread
from kubenear.model.diagnostic import counted
from kubenear.model.inventory import Inventory
from kubenear.model.network import NO_ANNOTATIONS, NearAnchors, Nearness, TopologyAnnotations, TopologyAntiAffinity
from kubenear.model.node_pools import NodePool
from kubenear.model.pod import Pod
from kubenear.model.storage import Volumes
from kubenear.topology.faults import fault_in

NO_NODE_FITS = "no-node-fits"


def emptied(context: AdviceContext) -> AdviceContext:
    """A context with the same nodes, storage and NodePools, but no pods, no cordons and no taints for conditions."""
    cluster = context.cluster
    nodes = [
        replace(node, cordoned=False, taints=tuple(each for each in node.taints if not each.condition))
        for node in cluster.nodes.nodes
    ]
    storage = cluster.storage
    inventory = Inventory(
        nodes,
        [],
        [
            *storage.claims.values(),
            *storage.volumes.values(),
            *storage.classes.values(),
            *devices.with_nothing_allocated(cluster),
        ],
        cluster.matrix,
        release=cluster.release,
        node_sources=tuple(replace(it, used={}) if isinstance(it, NodePool) else it for it in cluster.node_sources),
    )
    empty = Cluster(inventory, cluster.network.domains.keys)
    return AdviceContext(context.engine.on(empty), [], context.sources)


def on_nodes(empty: AdviceContext, subject: Subject, pod: Pod) -> Remarks:
    """Report a pod that no node could ever take, and topology keys and domains that defeat its constraints.

    `empty` comes from `emptied`, and `pod` is the subject's pod after admission.
    """
    alone = standing_alone(empty, pod)
    failures = FilterFailures(empty.engine, alone)
    if failures.rejection:
        return
    if _needs_a_node(subject) and not failures.feasible():
        yield from _no_node_fits(empty, subject, alone)
    eligible = FilterFailures(empty.engine, _with_spread(alone, ())).feasible()
    if eligible:
        yield from missing_keys(subject, list(eligible), empty.cluster.network.domains.keys)
        yield from _tainted_domains(empty, subject, alone)


def _needs_a_node(subject: Subject) -> bool:
    """A DaemonSet that suits no node is idle, and a workload may wait at 0 replicas for nodes to come."""
    if subject.is_daemon or subject.pod.node:
        return False
    return subject.workload is None or bool(subject.workload.replicas)


def _no_node_fits(empty: AdviceContext, subject: Subject, pod: Pod) -> Remarks:
    """It is no mistake to need a node that an autoscaler would add."""
    new_nodes = outlook(empty.engine, [pod])
    if new_nodes.awaited:
        return
    failures = FilterFailures(empty.engine, pod)
    *_, last = failures.steps()
    cause = cause_of_failures(empty, failures)
    yield Remark(
        NO_NODE_FITS,
        (*subject.spec[:-1], *last.failure.stage.field),
        "; ".join((cause.summary, *cause.facts[:2], *new_nodes.refusals.get(pod.key, ())[:1])),
        "mend the constraint or add such a node; `kubenear explain` tries fixes",
    )


def standing_alone(context: AdviceContext, pod: Pod) -> Pod:
    """The pod without the constraints that depend on other pods, or on objects that may yet be made."""
    spec = replace(pod.spec, volumes=_bound_volumes(context, pod), pod_terms=(), gates=(), unsupported=())
    alone = replace(pod, spec=spec, network=_annotations_without_peers(context, pod), node="", nominated_node="")
    return devices.with_known_claims(context, alone)


def _bound_volumes(context: AdviceContext, pod: Pod) -> Volumes | None:
    """The pod's mounts of claims that are bound to a volume of the input, and are neither lost nor being deleted."""
    if pod.spec.volumes is None:
        return None
    storage, bound = context.cluster.storage, []
    for mount in pod.spec.volumes.mounts:
        claim = storage.claims.get((pod.namespace, mount.name))
        if mount.template or claim is None or claim.lost or claim.deleting:
            continue
        if claim.bound and claim.volume in storage.volumes:
            bound.append(mount)
    return Volumes(tuple(bound)) if bound else None


def _annotations_without_peers(context: AdviceContext, pod: Pod) -> TopologyAnnotations:
    """The parts of the pod's topology annotations that name fixed domains, or none if those cannot be used."""
    annotations = pod.network
    to_anchors = tuple(term for term in annotations.nearness.terms if isinstance(term, NearAnchors))
    kept = TopologyAnnotations(
        Nearness(to_anchors, annotations.nearness.metric), TopologyAntiAffinity(annotations.anti_affinity.labels)
    )
    if annotations.fault or fault_in(kept, context.cluster.network, has_peers=True):
        return NO_ANNOTATIONS
    return kept


def _with_spread(pod: Pod, constraints: tuple[Spread, ...]) -> Pod:
    return replace(pod, spec=replace(pod.spec, spread=constraints))


def _counted_domains(empty: AdviceContext, pod: Pod, key: str) -> set[str]:
    return set(FilterFailures(empty.engine, pod).spread_state(key).counts)


def _tainted_domains(empty: AdviceContext, subject: Subject, pod: Pod) -> Remarks:
    """Report a hard spread constraint that counts domains which it would not count with nodeTaintsPolicy: Honor."""
    if spread_plugin.PLUGIN.name not in empty.engine.profile(pod).filters:
        return
    for index, constraint in enumerate(pod.spec.spread):
        if not constraint.hard or constraint.honor_taints:
            continue
        key, max_skew = constraint.topology_key, constraint.max_skew
        honouring = tuple(replace(each, honor_taints=True) if each is constraint else each for each in pod.spec.spread)
        usable = _counted_domains(empty, _with_spread(pod, honouring), key)
        tainted = sorted(_counted_domains(empty, pod, key) - usable)
        if usable and tainted:
            message = (
                f"counts {either(tainted, 'and')}, where the pod tolerates no node; the minimum stays 0 there, "
                f"so no {domain_noun(key)} takes more than {max_skew:,} "
                f"and only {counted(max_skew * len(usable), 'pod')} can ever run"
            )
            path = *subject.spec, "topologySpreadConstraints", index
            yield Remark("spread-counts-tainted-nodes", path, message, "set nodeTaintsPolicy: Honor")
