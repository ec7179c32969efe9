"""Rules about affinity, spread and tolerations that hold in any cluster."""

from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.terms import contradiction, ored_exclusions
from kubenear.advice.words import asked, either
from kubenear.manifests.readers.known_fields import PREFERRED, REQUIRED
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.affinity import NodeTerm
from kubenear.model.labels import Requirement, Selector
from kubenear.model.node import CORDON

_RULE = "impossible-term"


def _clash(path: FieldPath, requirements: tuple[Requirement, ...], what: str, beside: str = "") -> Remarks:
    if clashing := contradiction(requirements):
        told = either(list(map(asked, clashing)), "and")
        yield Remark(
            _RULE,
            path,
            f"no {what} can have {told} at once{beside}",
            "all the expressions of a term must hold; list alternatives as values of one In, or as separate terms",
        )


def _node_term(path: FieldPath, term: NodeTerm, node_selector: tuple[Requirement, ...]) -> Remarks:
    if term.fault:
        yield Remark(
            _RULE,
            path,
            f"matches no node, since in {term.fault}",
            "write a whole number for Gt and Lt, and label values otherwise",
        )
    elif not (term.labels or term.names):
        yield Remark(_RULE, path, "an empty term matches no node", "remove it, and its block if it is the only one")
    elif contradiction(term.labels) or contradiction(term.names):
        yield from _clash(path, term.labels if contradiction(term.labels) else term.names, "node")
    elif clashing := contradiction((*term.labels, *node_selector)):
        yield Remark(
            _RULE,
            path,
            f"with the nodeSelector, a node would need {either(list(map(asked, clashing)), 'and')} at once",
            "both apply; drop the key from one of them",
        )


def impossible(subject: Subject) -> Remarks:
    spec, path = subject.pod.spec, (*subject.spec, "affinity", "nodeAffinity")
    node_selector = Selector.of(spec.node_selector).requirements
    terms = spec.node_affinity.required or ()
    # A chart's general terms are often narrowed by a nodeSelector. That is wrong only if none is left.
    narrowing = node_selector if all(contradiction((*term.labels, *node_selector)) for term in terms) else ()
    for index, term in enumerate(terms):
        yield from _node_term((*path, REQUIRED, "nodeSelectorTerms", index), term, narrowing)
    for index, (_, term) in enumerate(spec.node_affinity.preferred):
        yield from _node_term((*path, PREFERRED, index), term, ())
    selectors = [(place, term.selector) for place, term in subject.pod_terms()]
    selectors += [
        ((*subject.spec, "topologySpreadConstraints", index), each.selector) for index, each in enumerate(spec.spread)
    ]
    for place, selector in selectors:
        if selector is None:
            yield Remark(
                _RULE, place, "has no labelSelector, and so matches no pod", "add one, such as the pod's own labels"
            )
        else:
            yield from _clash(place, selector.requirements, "pod")


def ored(subject: Subject) -> Remarks:
    if exclusions := ored_exclusions(subject.pod.spec.node_affinity.required or ()):
        path = *subject.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"
        message = f"terms are ORed, so a node needs to pass only one of {either(list(map(asked, exclusions)), 'and')}"
        yield Remark("ored-exclusions", path, message, "put these expressions in one term")


def cordon(subject: Subject) -> Remarks:
    for index, each in enumerate(() if subject.is_daemon else subject.pod.spec.tolerations):
        if each.tolerates(CORDON):
            what = "tolerates the cordon" if each.key else "has no key, so it tolerates the cordon too"
            fix = "remove it" if each.key else "list the taints that the pod needs"
            yield Remark(
                "tolerates-cordon",
                (*subject.spec, "tolerations", index),
                f"{what}: a drained pod may come straight back",
                fix,
            )
