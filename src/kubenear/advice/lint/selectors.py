"""The rule about label selectors that miss the pods that they were written for.

Manifests are seldom all that runs in a namespace. So a selector that matches nothing is reported only if the input
shows the running pods, or if it nearly matches a pod that the input has.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from kubenear.advice.context import AdviceContext
from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.terms import contradiction
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import closest, some
from kubenear.model.identity import POD, api_group, is_custom_group
from kubenear.model.inventory import DisruptionBudget
from kubenear.model.labels import ROLLOUT_HASH, TEMPLATE_HASH, Labels, Operator, Requirement, Selector

_RULE = "idle-selector"
_SLIP_SIMILARITY = 0.82
_ADDED_BY_CONTROLLERS = (
    *(TEMPLATE_HASH, ROLLOUT_HASH, "controller-revision-hash", "pod-template-generation", "job-name", "controller-uid"),
    *("statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.kubernetes.io/", "topology.kubernetes.io/"),
)
"""How the keys begin of the labels that a pod has and its template lacks."""


class Selectors:
    """Holds selectors against the pods and the templates of one input."""

    def __init__(self, context: AdviceContext, subjects: Sequence[Subject]) -> None:
        self._context, self._subjects = context, subjects
        self._by_namespace: dict[str | None, list[Subject]] = defaultdict(list)
        """Under None are those whose namespace is left to whoever applies them."""
        for subject in subjects:
            self._by_namespace[_written_namespace(subject.document)].append(subject)

    def of_pod(self, subject: Subject) -> Remarks:
        """Report spread that does not count its own pods, and affinity and anti-affinity that match no pod."""
        # A bare pod, or one role of a job, may be meant to spread around other pods.
        spreads_itself = subject.workload is not None and not subject.workload.controller.has_roles
        for path, constraint in subject.spread_constraints():
            selector = constraint.selector
            if selector is None or contradiction(selector.requirements) or _may_match(selector, subject):
                continue
            if spreads_itself or (
                _is_slip(selector, subject.pod.labels) and not self._matches_any(selector, {subject.pod.namespace})
            ):
                message = f"{selector} does not match its own pods, so the constraint does not spread them"
                yield Remark(_RULE, (*path, "labelSelector"), message, _use_own_labels(selector, subject))
        for path, term in subject.pod_terms():
            if term.selector and not contradiction(term.selector.requirements):
                yield from self._of_term(subject, (*path, "labelSelector"), term, term.selector)

    def of_budget(self, document: Document, budget: DisruptionBudget) -> Remarks:
        """Report a budget that covers no pod. One that an operator has made may be waiting for pods, and is spared."""
        path, selector = ("spec", "selector"), budget.selector
        if dig(document.value, ("metadata", "ownerReferences")):
            return
        if selector is None:
            yield Remark(_RULE, ("spec",), "has no selector, and so protects no pod", "add its workload's selector")
            return
        namespaces = {budget.namespace} if _written_namespace(document) else None
        if self._matches_any(selector, namespaces):
            return
        fix = self._in_another_namespace(selector, "move the budget there")
        if meant := self._meant_by_budget(budget, selector, namespaces):
            fix = _use_labels_of(selector, meant)
        among = self._among(namespaces)
        has_sibling = any(_is_sibling(selector, each) and self._has_budget(each, budget.namespace) for each in among)
        if fix or (self._absence_is_known(document, [budget.namespace]) and not has_sibling):
            message = f"{selector} matches no pod, so the budget protects none"
            yield Remark(_RULE, path, message, fix or "mend the selector, or remove the budget")

    def _of_term(self, subject: Subject, path: FieldPath, term: PodTerm, selector: Selector) -> Remarks:
        namespaces: set[str] | None = set(term.namespaces) or {subject.pod.namespace}
        if term.namespace_selector is not None or not _written_namespace(subject.document):
            namespaces = None
        if self._matches_any(selector, namespaces):
            return
        fix = self._in_another_namespace(selector, "list that under the term's namespaces")
        if _is_slip(selector, subject.pod.labels):
            fix = _use_own_labels(selector, subject)
        elif meant := next((each for each in self._among(namespaces) if _is_slip(selector, each.pod.labels)), None):
            fix = _use_labels_of(selector, meant)
        elif not fix and self._is_only_rule_for_replicas(subject, term):
            fix = f"if it is to keep the replicas apart, {_use_own_labels(selector, subject)}"
        searched = [""] if term.namespace_selector is not None else term.namespaces or [subject.pod.namespace]
        is_harmless = _is_sibling(selector, subject) and not term.is_required_affinity
        if not fix and (is_harmless or not self._absence_is_known(subject.document, searched)):
            return
        if term.anti:
            what, effect = "anti-affinity", "it keeps nothing apart"
        else:
            what, effect = "affinity", "the pod stays Pending" if term.is_required else "it draws the pod nowhere"
        message = f"the {what} selects {selector}, which matches no pod, not even its own; so {effect}"
        yield Remark(_RULE, path, message, fix or "mend the selector, or remove the term")

    def _is_only_rule_for_replicas(self, subject: Subject, term: PodTerm) -> bool:
        """Whether, in an input with nodes, nothing but this anti-affinity could be what keeps the replicas apart."""
        workload, spec = subject.workload, subject.pod.spec
        if not (term.anti and workload and workload.most_replicas > 1 and len(self._context.cluster.nodes)):
            return False
        selectors = [each.selector for each in spec.pod_terms if each.anti] + [each.selector for each in spec.spread]
        return not any(selector and _may_match(selector, subject) for selector in selectors)

    def _meant_by_budget(
        self, budget: DisruptionBudget, selector: Selector, namespaces: set[str] | None
    ) -> Subject | None:
        """A workload without a budget that has nearly the selected labels, or that the budget is named after."""
        names = budget.name, budget.name.removesuffix("-pdb"), budget.name.removesuffix("-budget")
        for subject in self._among(namespaces):
            labels = subject.pod.labels
            is_namesake = subject.workload is not None and subject.workload.name in names
            # Such a label, like a database's role, may be set while the pod runs.
            unmet = _unmet(selector, labels)
            lacks_one_key = len(unmet) == 1 < len(selector.requirements) and unmet[0].key not in labels
            is_meant = _is_slip(selector, labels) or (is_namesake and not lacks_one_key)
            if is_meant and not self._has_budget(subject, budget.namespace):
                return subject
        return None

    def _has_budget(self, subject: Subject, namespace: str) -> bool:
        selectors = [each.selector for each in self._context.cluster.budgets.values() if each.namespace == namespace]
        return any(selector and _may_match(selector, subject) for selector in selectors)

    def _in_another_namespace(self, selector: Selector, advice: str) -> str | None:
        """The fix for a selector that matches only pods of namespaces in which it does not look."""
        found = sorted({each.pod.namespace for each in self._subjects if selector.matches(each.pod.labels)})
        if not (found and selector.requirements):
            return None
        return f"such pods are in namespace {some(found)}; {advice}"

    def _among(self, namespaces: set[str] | None) -> Sequence[Subject]:
        """The subjects that may be in one of these namespaces, where None stands for any."""
        if namespaces is None:
            return self._subjects
        return [each for name in (*sorted(namespaces), None) for each in self._by_namespace.get(name, ())]

    def _matches_any(self, selector: Selector, namespaces: set[str] | None) -> bool:
        if any(namespaces is None or pod.namespace in namespaces for pod in self._context.selected(selector)):
            return True
        return any(each.faulty or _may_match(selector, each) for each in self._among(namespaces))

    def _absence_is_known(self, document: Document, namespaces: Collection[str]) -> bool:
        """Whether the input is a cluster, or a dump of one, with all the pods that these namespaces will have."""
        sources = self._context.sources
        if document.file and self._has_custom_resources:
            return False  # An operator may be about to make them.
        if any(sources.gaps.hides(POD, each) for each in namespaces):
            return False
        return sources.has_cluster or self._dumped_namespaces.issuperset(namespaces)

    @cached_property
    def _dumped_namespaces(self) -> set[str]:
        return {pod.namespace for pod in self._context.pods if pod.uid}

    @cached_property
    def _has_custom_resources(self) -> bool:
        versions = (str(dig(each.value, ("apiVersion",))) for each in self._context.sources.other_objects)
        return any(is_custom_group(group) for group in map(api_group, versions))


def _written_namespace(document: Document) -> str | None:
    namespace = dig(document.value, ("metadata", "namespace"))
    return namespace if namespace and isinstance(namespace, str) else None


def _unmet(selector: Selector, labels: Labels) -> list[Requirement]:
    return [each for each in selector.requirements if not each.accepts(labels.get(each.key))]


def _may_match(selector: Selector, subject: Subject) -> bool:
    """Whether the selector matches the subject's pods, or may once a controller has labelled them."""
    labels, workload = subject.pod.labels, subject.workload
    for each in _unmet(selector, labels):
        if workload is None or each.key in labels:
            return False
        is_operators_key = workload.controller.has_roles and "/" in each.key
        if not (is_operators_key or each.key.startswith(_ADDED_BY_CONTROLLERS)):
            return False
    return True


def _is_sibling(selector: Selector, subject: Subject) -> bool:
    """Whether the subject has half of the selected labels, as one component of a chart has of another's.

    Charts often keep the budgets and the terms for components that are switched off.
    """
    return 2 * len(_unmet(selector, subject.pod.labels)) <= len(selector.requirements)


def _is_slip(selector: Selector, labels: Labels) -> bool:
    """Whether each requirement that the labels miss has a misspelt value, or their value under another key."""
    unmet = _unmet(selector, labels)
    return bool(unmet) and all(_nearly_met(each, labels) for each in unmet)


def _nearly_met(requirement: Requirement, labels: Labels) -> bool:
    if requirement.operator is not Operator.IN:
        return False
    if requirement.key not in labels:
        return any(value in labels.values() and value not in ("true", "false") for value in requirement.values)
    written = labels[requirement.key]
    # Names that differ in a number, such as shard-1 and shard-2, are those of different things.
    values = [each for each in requirement.values if _digits(each) == _digits(written)]
    return closest(written, values, _SLIP_SIMILARITY) is not None


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _labels_to_select(selector: Selector, subject: Subject) -> str:
    """Those that the subject's workload selects by, or else those that the selector's keys have in it."""
    if subject.workload and subject.workload.selector:
        return str(subject.workload.selector)
    labels = subject.pod.labels
    keys = {each.key for each in selector.requirements}
    return str(Selector.of({key: labels[key] for key in keys} if keys <= labels.keys() else labels))


def _use_own_labels(selector: Selector, subject: Subject) -> str:
    labels = _labels_to_select(selector, subject)
    return f"select its own labels: {labels}" if labels else "give the pod the labels that it selects"


def _use_labels_of(selector: Selector, subject: Subject) -> str:
    return f"if {subject.document.object} is meant, select {_labels_to_select(selector, subject)}"
