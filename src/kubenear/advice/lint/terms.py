"""Rules about affinity, spread and tolerations that hold in any cluster."""

from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.terms import contradiction, ored_exclusions
from kubenear.advice.words import all_asked
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Requirement, Selector
from kubenear.model.node import CORDON

_RULE = "impossible-term"


def impossible(subject: Subject) -> Remarks:
    """Report each node affinity term that no node could match, and each label selector that no pod could."""
    spec, node_affinity = subject.pod.spec, (*subject.spec, "affinity", "nodeAffinity")
    node_selector = Selector.of(spec.node_selector).requirements
    required = spec.node_affinity.required or ()
    # A chart's general terms are often narrowed by a nodeSelector. That is wrong only if no term is left.
    leaves_no_term = all(contradiction((*term.labels, *node_selector)) for term in required)
    for index, term in enumerate(required):
        path = *node_affinity, REQUIRED, "nodeSelectorTerms", index
        yield from _of_node_term(path, term, node_selector if leaves_no_term else ())
    for index, (_, term) in enumerate(spec.node_affinity.preferred):
        yield from _of_node_term((*node_affinity, PREFERRED, index), term, ())
    for written in subject.pod_terms():
        yield from _of_pod_selector(written.path, written.term.selector)
    for spread in subject.spread_constraints():
        yield from _of_pod_selector(spread.path, spread.constraint.selector)


def _of_node_term(path: FieldPath, term: NodeTerm, node_selector: tuple[Requirement, ...]) -> Remarks:
    if term.fault:
        fix = "write a whole number for Gt and Lt, and label values otherwise"
        yield Remark(_RULE, path, f"matches no node, since in {term.fault}", fix)
    elif not (term.labels or term.names):
        yield Remark(_RULE, path, "an empty term matches no node", "remove it, and its block if it is the only one")
    elif conflicting := contradiction(term.labels) or contradiction(term.names):
        yield _contradictory(path, conflicting, "node")
    elif conflicting := contradiction((*term.labels, *node_selector)):
        message = f"with the nodeSelector, a node would need {all_asked(conflicting)} at once"
        yield Remark(_RULE, path, message, "both apply; drop the key from one of them")


def _of_pod_selector(path: FieldPath, selector: Selector | None) -> Remarks:
    if selector is None:
        fix = "add one, such as the pod's own labels"
        yield Remark(_RULE, path, "has no labelSelector, and so matches no pod", fix)
    elif conflicting := contradiction(selector.requirements):
        yield _contradictory(path, conflicting, "pod")


def _contradictory(path: FieldPath, requirements: list[Requirement], noun: str) -> Remark:
    fix = "all the expressions of a term must hold; list alternatives as values of one In, or as separate terms"
    return Remark(_RULE, path, f"no {noun} can have {all_asked(requirements)} at once", fix)


def ored(subject: Subject) -> Remarks:
    """Report exclusions that are in separate terms of the required node affinity, and so undo each other."""
    if exclusions := ored_exclusions(subject.pod.spec.node_affinity.required or ()):
        path = *subject.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"
        message = f"terms are ORed, so a node needs to pass only one of {all_asked(exclusions)}"
        yield Remark("ored-exclusions", path, message, "put these expressions in one term")


def cordon(subject: Subject) -> Remarks:
    """Report each toleration that tolerates the cordon, unless the pod belongs to its node and is never drained."""
    if subject.is_daemon:
        return
    for index, toleration in enumerate(subject.pod.spec.tolerations):
        if not toleration.tolerates(CORDON):
            continue
        if toleration.key:
            what, fix = "tolerates the cordon", "remove it"
        else:
            what, fix = "has no key, so it tolerates the cordon too", "list the taints that the pod needs"
        path = *subject.spec, "tolerations", index
        yield Remark("tolerates-cordon", path, f"{what}: a drained pod may come straight back", fix)
