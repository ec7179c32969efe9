"""Rules about pods that get a node, and would not start there."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.placement import standing_alone
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.starting.claim_candidates import why_unbindable
from kubenear.advice.starting.disks import single_node_disks
from kubenear.advice.starting.node_name import admit_in_turn
from kubenear.advice.starting.platform import ARCH, OS, on_platform
from kubenear.advice.starting.provisioners import not_installed, unanswered
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.engine.queries.node_list import NodeList
from kubenear.model.identity import CRON_JOB, JOB
from kubenear.model.node import Node
from kubenear.model.pod import Pod


def of_pod(
    context: AdviceContext, empty: AdviceContext, subject: Subject, pod: Pod, subjects: Sequence[Subject]
) -> Remarks:
    """`empty` comes from `placement.emptied`, and `pod` is the subject's pod after admission."""
    if subject.workload is None and pod.node and (pod.uid or subject.at("status")):
        return  # It has been given its node already.
    family = context.family(subject.workload) if subject.workload else [pod]
    if pod.node:
        yield from _node_name(empty, subject, pod, family)
    allowed = _nodes_for(empty, pod)
    yield from _platform(context, subject, pod, allowed)
    yield from _provisioner(context, subject, family)
    yield from _unbindable_claim(context, subject, family)
    if allowed:
        yield from _shared_disks(context, empty, subject, pod, subjects)


def _nodes_for(empty: AdviceContext, pod: Pod) -> NodeList:
    nodes = empty.cluster.nodes
    if pod.node:
        return NodeList(nodes, nodes.named([pod.node]))
    return FilterFailures(empty.engine, standing_alone(empty, pod)).feasible()


def _node_name(empty: AdviceContext, subject: Subject, pod: Pod, family: list[Pod]) -> Remarks:
    replicas = [replace(each, node=pod.node) for each in family] or [pod]
    with empty.cluster.trial():
        refused = list(admit_in_turn(empty.engine, replicas).values())
    if refused:
        message = refused[0].summary
        if len(refused) < len(replicas):
            message += f"; only {len(replicas) - len(refused):,} of the {len(replicas):,} replicas can run"
        yield Remark("node-name-refused", (*subject.spec, "nodeName"), message, refused[0].fix)


def _platform(context: AdviceContext, subject: Subject, pod: Pod, allowed: NodeList) -> Remarks:
    one_of_each: dict[object, Node] = {}
    for key in (OS, ARCH):
        for value in allowed.label_counts(key):
            one_of_each.setdefault((key, value), allowed.with_label(key, [value])[0])
    found = [each for node in one_of_each.values() for each in on_platform(context.cluster, pod, node, pod)]
    for obstacle in {each.kind: each for each in reversed(found) if not each.is_guess}.values():
        path = (*subject.spec, "os") if pod.spec.os and obstacle.kind == "os" else subject.spec
        yield Remark("wrong-platform", path, f"it can get a node on which it fails: {obstacle.summary}", obstacle.fix)


def _provisioner(context: AdviceContext, subject: Subject, family: list[Pod]) -> Remarks:
    storage = context.cluster.storage
    for pod in family:
        waiting = unanswered(storage, pod)
        if obstacle := waiting if waiting and waiting.certain else not_installed(storage, pod):
            yield Remark("provisioner-absent", (*subject.spec, "volumes"), obstacle.summary, obstacle.fix)
            return


def _unbindable_claim(context: AdviceContext, subject: Subject, family: list[Pod]) -> Remarks:
    claims = context.cluster.storage.claims
    for key in dict.fromkeys((pod.namespace, name) for pod in family for name in pod.claims):
        if key in claims and (why := why_unbindable(context.cluster, claims[key])):
            message = f"claim {key[1]} finds no volume, and none is provisioned for it: {why}"
            fix = "make the claim and a volume agree, or add a volume; `kubenear explain` names each near miss"
            yield Remark("unbindable-claim", (*subject.spec, "volumes"), message, fix)
            return


def _shared_disks(
    context: AdviceContext, empty: AdviceContext, subject: Subject, pod: Pod, subjects: Sequence[Subject]
) -> Remarks:
    for claim, certain in single_node_disks(context.cluster, pod):
        if "ReadWriteOncePod" in claim.access_modes:
            continue  # The scheduler itself lets only one pod have it.
        if _has_replicas(subject) and _may_be_apart(empty, pod, pod):
            who = "its pods"
            if subject.workload and subject.workload.replicas <= 1 and not subject.is_daemon:
                who = "once its autoscaler adds replicas, its pods"
            fix = "run one replica, give each its own claim with a StatefulSet, or use a ReadWriteMany volume"
        elif other := _other_user(empty, subject, pod, claim.name, subjects):
            who = f"it and {other.document.object}"
            fix = "keep them on one node with a required podAffinity, or use a ReadWriteMany volume"
        else:
            continue
        message = f"{who} share claim {claim.name}, which is ReadWriteOnce, and can get different nodes; "
        message += "only the first node can attach it (Multi-Attach)"
        message += "" if certain else ", unless its driver attaches nothing"
        yield Remark("disk-on-two-nodes", (*subject.spec, "volumes"), message, fix)


def _has_replicas(subject: Subject) -> bool:
    return subject.is_daemon or (subject.workload is not None and subject.workload.most_replicas > 1)


def _runs_to_completion(subject: Subject) -> bool:
    return subject.workload is None or subject.workload.controller.kind in (JOB, CRON_JOB)


def _other_user(
    empty: AdviceContext, subject: Subject, pod: Pod, claim: str, subjects: Sequence[Subject]
) -> Subject | None:
    """A workload that keeps the claim mounted. Of two such workloads, only the later is told of the earlier."""
    for other in subjects:
        if other is subject and not _runs_to_completion(subject):
            break
        if other.pod.namespace != pod.namespace or claim not in other.pod.claims or _runs_to_completion(other):
            continue
        has_pods = other.is_daemon or (other.workload is not None and other.workload.replicas > 0)
        if has_pods and _may_be_apart(empty, other.pod, pod) and _may_be_apart(empty, pod, other.pod):
            return other
    return None


def _may_be_apart(empty: AdviceContext, first: Pod, second: Pod) -> bool:
    """Whether the second pod can get another node once the first has one."""
    nodes = _nodes_for(empty, first)
    if not nodes:
        return False
    if second.node:
        return any(node.name != second.node for node in nodes)
    alone = standing_alone(empty, second)
    affinities = tuple(term for term in second.spec.pod_terms if term.is_required_affinity)
    follower = replace(alone, name="second", spec=replace(alone.spec, pod_terms=affinities))
    with empty.cluster.trial():
        placed = replace(first, name="first", node=nodes[-1].name)
        empty.cluster.set_pod(placed.key, placed)
        return any(node.name != placed.node for node in FilterFailures(empty.engine, follower).feasible())
