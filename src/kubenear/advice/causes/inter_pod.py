"""Clauses about pod affinity and anti-affinity, and what to add when the pods in the way are older replicas."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import islice

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.words import agree, domain_noun, domains_are_nodes, either, matched, names
from kubenear.manifests.readers.workloads import DEFAULT_ROLLING
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted, some, some_of
from kubenear.model.labels import ROLLOUT_HASH, TEMPLATE_HASH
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
    """If some of the pods in the way are older replicas of the pod, say so, and whether they will ever leave."""
    if TEMPLATE_HASH not in context.pod.labels and ROLLOUT_HASH not in context.pod.labels:
        return []
    old = [each for each in blockers if is_older(each, context.pod)]
    if not old:
        return []
    facts = [f"this is a rollout, and old replicas hold {_nodes_held_by(context, old)} ({names(old)})"]
    if any(each.terminating for each in old):
        facts.append("one of them is leaving, so this should pass")
    elif deadlock := _deadlock_fact(context):
        facts.append(deadlock)
    return facts


def _nodes_held_by(context: CauseContext, pods: list[Pod]) -> str:
    """Count the failed nodes that these pods run on or, if they run on none of those, all of their nodes."""
    theirs = {pod.node for pod in pods}
    count = sum(map(context.failed.has, theirs)) or len(theirs)
    if count > 1 and count == len(context.failed):
        return f"all {count:,} nodes"
    return counted(count, "node")


def _deadlock_fact(context: CauseContext) -> str | None:
    """Say so if the update strategy lets no old replica leave before a new one runs."""
    workload = context.advice.workload_of(context.pod)
    if workload:
        field, rolling, replicas = "maxUnavailable", workload.rolling, workload.replicas
    else:
        field, rolling = "the default maxUnavailable", DEFAULT_ROLLING
        replicas = sum(is_older(each, context.pod) for each in context.advice.by_deployment.sharing_with(context.pod))
    if rolling is None or rolling.unavailable.rounded_down(replicas) or not rolling.surge.rounded_up(replicas):
        return None
    share = rolling.unavailable
    is_zero = f"{share} of {replicas:,} rounds down to 0" if share.percent else "is 0"
    return f"{field} {is_zero}, so none of them leaves first: a deadlock"


def affinity(context: CauseContext) -> Clause:
    """Say where the required pod affinity ties the pod, or why it leads to no node."""
    terms = [term for term in context.pod.spec.pod_terms if term.is_required_affinity]
    wanted = either(list(dict.fromkeys(map(matched, terms))), "and")
    key = terms[0].topology_key
    question = "matching every term", context.pod.namespace, *terms
    matching = context.advice.remembered(question, partial(_matching_every_term, context, terms))
    if context.left and matching:
        domains = either(sorted(value or "" for value in context.left.label_counts(key)), "and")
        fact = f"{names(matching)} {agree(len(matching), 'runs', 'run')} there"
        return Clause(f"its pod affinity to {wanted} ties it to {domains}", [fact])
    if context.left:
        return Clause(f"its pod affinity needs the label {key}")
    if matching:
        nodes = some(sorted({pod.node for pod in matching}), 2)
        facts = [f"{names(matching)}: on {nodes}", f"{context.failed[0].name}: {context.detail()}"]
        return Clause(f"its pod affinity to {wanted} leads to {context.no_node}", facts)
    if not context.failed.with_whole_domains(key):
        return Clause(f"its pod affinity needs the label {key}, which {context.no_node} has")
    facts = []
    if all(context.failures.matched_by(term) for term in terms):
        facts.append("one pod must match all the terms together")
    if near_match := _near_match_fact(context, terms[0]):
        facts.append(near_match)
    return Clause(f"its pod affinity needs a placed pod with {wanted}, and there is none", facts)


def _matching_every_term(context: CauseContext, terms: list[PodTerm]) -> list[Pod]:
    matching = context.failures.matched_by(terms[0])
    for term in terms[1:]:
        keys = {pod.key for pod in context.failures.matched_by(term)}
        matching = [pod for pod in matching if pod.key in keys]
    return matching


def _near_match_fact(context: CauseContext, term: PodTerm) -> str | None:
    """Name a pod that has the labels that the term asks for, but is in another namespace or is pending."""
    if term.selector is None:
        return None
    labelled = [pod for pod in context.advice.selected(term.selector) if not pod.finished]
    labelled = [pod for pod in labelled if pod.key != context.pod.key]
    matching = {pod.key for pod in context.failures.matched_by(term)}
    for pod in labelled:
        if pod.node and pod.key not in matching:
            return f"{pod.key} has the labels, but the term does not reach its namespace"
    if pending := [pod for pod in labelled if pod.pending]:
        return f"{names(pending)} would match, but {agree(len(pending), 'is', 'are')} pending too"
    return None


def anti_affinity(context: CauseContext) -> Clause:
    """Name the pod's required anti-affinity term that matches the most pods in the way, and those pods."""
    blockers_by_term = {}
    for term in context.pod.spec.pod_terms:
        if term.is_required_anti_affinity:
            question = "matched in failed domains", context.pod.namespace, term, context.failed.identity
            blockers_by_term[term] = context.advice.remembered(question, partial(_matched_nearby, context, term))
    term = max(blockers_by_term, key=lambda each: len(blockers_by_term[each]))
    blockers = blockers_by_term[term]
    if not blockers:
        return Clause(f"its pod anti-affinity matches pods that are nominated to {context.these}")
    if domains_are_nodes(term.topology_key):
        these_have = context.these_with_verb("has", "have")
    else:
        these_have = context.these_with_verb("is in", "are in")
    forbidden = f"a {domain_noun(term.topology_key)} with a pod of {matched(term)}"
    in_the_way = some_of([f"{pod.name} on {pod.node}" for pod in blockers[:3]], len(blockers))
    replicas = context.same_deployment(context.failed.with_whole_domains(term.topology_key))
    facts = rollout_facts(context, filter(partial(context.failures.matches, term), replicas))
    facts = facts or [f"in the way: {in_the_way}"]
    return Clause(f"its pod anti-affinity forbids {forbidden}, and {these_have} one", facts)


def _matched_nearby(context: CauseContext, term: PodTerm) -> list[Pod]:
    """The placed pods that one of the pod's terms matches in the domains of the failed nodes."""
    nearby = context.failed.with_whole_domains(term.topology_key)
    return [pod for pod in context.failures.matched_by(term) if nearby.has(pod.node)]


def others_anti_affinity(context: CauseContext) -> Clause:
    """Name the placed pods whose required anti-affinity keeps the pod off the failed nodes."""
    question = "against it in failed domains", context.failures.terms_against_it(), context.failed.identity
    blockers = context.advice.remembered(question, partial(_against_it_nearby, context))
    if not blockers:
        return Clause(f"pods that are nominated to {context.these} have anti-affinity to it")
    first_term = next(iter(blockers.values()))
    rule = f"no {matched(first_term)} in one {domain_noun(first_term.topology_key)} with them"
    replicas = [pod for pod in context.same_deployment(context.every_node) if pod.key in blockers]
    facts = rollout_facts(context, replicas) or [f"the rule is theirs: {rule}"]
    whose = some_of(list(islice(blockers, 2)), len(blockers))
    return Clause(f"the pod anti-affinity of {whose} keeps it off {context.these}", facts)


def _against_it_nearby(context: CauseContext) -> dict[str, PodTerm]:
    """By the key of each placed pod whose anti-affinity keeps the pod off a failed node, its first such term."""
    nearby = cache(context.failed.with_whole_domains)
    blockers: dict[str, PodTerm] = {}
    for pod, term in context.failures.anti_affinities_to_it():
        if nearby(term.topology_key).has(pod.node):
            blockers.setdefault(pod.key, term)
    return blockers
