"""Obstacles that other pods make, in words: affinity, anti-affinity and spread."""

from collections import Counter
from collections.abc import Iterable

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.words import agree, domain_noun, either, matched, names, state
from kubenear.engine.plugins.node_affinity import NODE_AFFINITY, NODE_SELECTOR
from kubenear.engine.plugins.resources import RESOURCES
from kubenear.engine.plugins.spread import SPREAD
from kubenear.engine.plugins.taints import TAINTS
from kubenear.engine.plugins.unschedulable import CORDONS
from kubenear.engine.plugins.volume_restrictions import VolumeRestrictionsFilter
from kubenear.engine.queries.filter_failures import FilterFailures
from kubenear.manifests.readers.workloads import DEFAULT_ROLLING
from kubenear.model.diagnostic import counted, plural, some
from kubenear.model.labels import TEMPLATE_HASH
from kubenear.model.node import Node
from kubenear.model.pod import Pod


def is_older(other: Pod, pod: Pod) -> bool:
    """Whether a placed pod is of another revision of the same Deployment. Pods without owners are told by labels."""
    if other.namespace != pod.namespace:
        return False
    if pod.owner or other.owner:
        return pod.owner is not None and pod.owner.is_other_revision(other.owner)
    differing = {key for key in {*pod.labels, *other.labels} if pod.labels.get(key) != other.labels.get(key)}
    return differing == {TEMPLATE_HASH} and TEMPLATE_HASH in pod.labels and TEMPLATE_HASH in other.labels


def rollout_facts(context: CauseContext, blockers: Iterable[Pod]) -> list[str]:
    if TEMPLATE_HASH not in context.pod.labels or not (
        old := [each for each in blockers if is_older(each, context.pod)]
    ):
        return []
    held = len({each.node for each in old} & {node.name for node in context.failed}) or len({each.node for each in old})
    nodes = f"all {held:,} nodes" if held == len(context.failed) > 1 else counted(held, "node")
    facts = [f"this is a rollout, and old replicas hold {nodes} ({names(old)})"]
    workload = context.advice.workload_of(context.pod)
    replicas = (
        workload.replicas
        if workload
        else sum(is_older(each, context.pod) for each in context.advice.cluster.pods.by_key.values())
    )
    rolling = workload.rolling if workload else DEFAULT_ROLLING
    if any(each.terminating for each in old):
        return [*facts, "one of them is leaving, so this should pass"]
    if rolling and not rolling.unavailable.rounded_down(replicas) and rolling.surge.rounded_up(replicas):
        share = rolling.unavailable
        rounds = f"{share} of {replicas:,} rounds down to 0" if share.percent else "is 0"
        facts.append(
            f"{'' if workload else 'the default '}maxUnavailable {rounds}, so none of them leaves first: a deadlock"
        )
    return facts


def affinity(context: CauseContext) -> Clause:
    terms = [term for term in context.pod.spec.pod_terms if not (term.anti or term.weight)]
    wanted, key = either(list(dict.fromkeys(map(matched, terms))), "and"), terms[0].topology_key
    each_term = [{pod.key: pod for pod in context.failures.matched_by(term)} for term in terms]
    friends = [pod for name, pod in each_term[0].items() if all(name in found for found in each_term)]
    if context.left:
        domains = either(sorted({node.labels[key] for node in context.left}), "and")
        if not friends:
            return f"its pod affinity needs the label {key}", []
        return f"its pod affinity to {wanted} ties it to {domains}", [
            f"{names(friends)} {agree(len(friends), 'runs', 'run')} there"
        ]
    if friends:
        nodes = some(sorted({pod.node for pod in friends}), 2)
        return f"its pod affinity to {wanted} leads to {context.no_node}", [
            f"{names(friends)}: on {nodes}",
            f"{context.failed[0].name}: {context.detail()}",
        ]
    if not any(key in node.labels for node in context.failed):
        return f"its pod affinity needs the label {key}, which {context.no_node} has", []
    facts = ["one pod must match all the terms together"] if all(each_term) else []
    selector, others = terms[0].selector, context.advice.pods
    alike = [
        pod
        for pod in others
        if selector and selector.matches(pod.labels) and pod.key != context.pod.key and not pod.finished
    ]
    if elsewhere := [pod for pod in alike if pod.node and pod.key not in each_term[0]]:
        facts.append(f"{elsewhere[0].key} has the labels, but the term does not reach its namespace")
    elif waiting := [pod for pod in alike if pod.pending]:
        facts.append(f"{names(waiting)} would match, but {agree(len(waiting), 'is', 'are')} pending too")
    return f"its pod affinity needs a placed pod with {wanted}, and there is none", facts


def _in_domains(context: CauseContext, pod: Pod, key: str, domains: set[str | None]) -> bool:
    node = context.advice.cluster.nodes.get(pod.node)
    return node is not None and key in node.labels and node.labels[key] in domains


def anti_affinity(context: CauseContext) -> Clause:
    found = []
    for term in context.pod.spec.pod_terms:
        if term.anti and not term.weight:
            domains = {node.labels.get(term.topology_key) for node in context.failed}
            found.append(
                (
                    term,
                    [
                        pod
                        for pod in context.failures.matched_by(term)
                        if _in_domains(context, pod, term.topology_key, domains)
                    ],
                )
            )
    term, blockers = max(found, key=lambda each: len(each[1]))
    if not blockers:
        return f"its pod anti-affinity matches pods that are nominated to {context.these}", []
    noun = domain_noun(term.topology_key)
    verb = (
        agree(len(context.failed), "has", "have") if noun == "node" else agree(len(context.failed), "is in", "are in")
    )
    holders = f"{context.these} {verb} one"
    facts = rollout_facts(context, blockers) or [
        f"in the way: {some((f'{pod.name} on {pod.node}' for pod in blockers), 3)}"
    ]
    return f"its pod anti-affinity forbids a {noun} with a pod of {matched(term)}, and {holders}", facts


def others_anti_affinity(context: CauseContext) -> Clause:
    objectors = context.failures.anti_affinities_to_it()
    domains = {
        key: {node.labels.get(key) for node in context.failed} for key in {term.topology_key for _, term in objectors}
    }
    found = [
        (pod, term)
        for pod, term in objectors
        if _in_domains(context, pod, term.topology_key, domains[term.topology_key])
    ]
    if not found:
        return f"pods that are nominated to {context.these} have anti-affinity to it", []
    blockers, term = list({pod.key: pod for pod, _ in found}.values()), found[0][1]
    facts = rollout_facts(context, blockers) or [
        f"the rule is theirs: no {matched(term)} in one {domain_noun(term.topology_key)} with them"
    ]
    return f"the pod anti-affinity of {some((pod.key for pod in blockers), 2)} keeps it off {context.these}", facts


def single_pod_claims(context: CauseContext) -> Clause:
    restrictions = context.failures.filter(VolumeRestrictionsFilter)
    users = [each for each in context.advice.cluster.pods.by_key.values() if restrictions.is_user(each)]
    sole = list(restrictions.in_use)
    return f"claim {either(sole)} is ReadWriteOncePod, and is used by {names(users)}", rollout_facts(context, users)


def spread(context: CauseContext) -> Clause:
    key = context.failure.subject
    noun = domain_noun(key)
    if context.failure.even_when_empty:
        lacking = f"{context.these} {agree(len(context.failed), 'lacks', 'lack')}"
        return f"its spread needs the label {key}, which {lacking}", []
    constraint, counts = context.failures.spread_state(key)
    fewest = min(counts.values(), default=0)
    order = sorted(counts) if len(counts) <= 6 else sorted(counts, key=counts.__getitem__)
    facts = [f"matching pods: {some((f'{name} {counts[name]}' for name in order), 6)}; maxSkew {constraint.max_skew}"]
    if len(counts) < constraint.min_domains:
        there = f"{agree(len(counts), 'is', 'are')} only {counted(len(counts), noun)}"
        return (
            f"its {noun} spread has minDomains {constraint.min_domains} and there {there}, so the minimum counts as 0",
            facts,
        )
    emptiest = {name for name, count in counts.items() if count == fewest}
    inside = [node for node in context.advice.cluster.nodes.nodes if node.labels.get(key) in emptiest]
    why, ruled_out = _trouble(context.failures, inside, key)
    which = either(sorted(emptiest), "and")
    if why is None or context.left:
        return f"its {noun} spread rules out {context.these}", facts
    facts.append(f"{which} {agree(len(emptiest), 'sets', 'set')} the minimum, {fewest}")
    whose = f"which {agree(len(inside), 'is', 'are')}" if noun == "node" else f"whose {plural('node')} are all"
    return f"its {noun} spread {'still counts' if ruled_out else 'leaves only'} {which}, {whose} {why}", facts


def _trouble(failures: FilterFailures, nodes: list[Node], key: str) -> tuple[str | None, bool]:
    """Why the pod cannot go to these nodes, and whether they are closed to it whatever their load."""
    found: Counter[str] = Counter()
    closed = True
    for step in failures.steps(nodes):
        stage = step.failure.stage
        closed &= stage in (TAINTS, CORDONS, NODE_SELECTOR, NODE_AFFINITY)
        if stage is TAINTS:
            found.update(
                state(max(failures.taints(node), key=lambda each: bool(each.condition))) for node in step.failed
            )
        elif stage is RESOURCES:
            found[f"short of {step.failure.subject}"] += len(step.failed)
        elif not (stage is SPREAD and step.failure.subject == key):
            found["cordoned" if stage is CORDONS else f"ruled out by {step.failure.check.title}"] += len(step.failed)
    return either([why for why, _ in found.most_common(3)]) or None, closed
