"""NodeAffinity: the nodeSelector, required terms and preferred terms."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Rows, Values
from kubenear.engine.framework.checks import Check, PreFilterRejection, RejectionCode, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key, Scorer
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.model.affinity import NodeAffinity, NodeTerm, Preferences
from kubenear.model.diagnostic import some
from kubenear.model.labels import Labels, Operator, Requirement, Selector, as_int64, is_label_value
from kubenear.model.node import Node
from kubenear.model.pod import Pod
from kubenear.model.profile import Arguments, Profile

Terms = tuple[NodeTerm, ...]

_MISMATCH = "node(s) didn't match Pod's node affinity/selector"
_NOT_AN_INTEGER = "for 'Gt', 'Lt' operators, the value must be an integer"
_NOT_A_LABEL = (
    "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must "
    "start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used "
    "for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')"
)

_FIELD = "spec", "affinity", "nodeAffinity"
NODE_NAMES = Stage("node-names", "node names", StageRole.SELECTS, rank=1, field=_FIELD)
ADDED_AFFINITY = Stage("added-affinity", "the profile's added affinity", StageRole.SELECTS, rank=2)
NODE_SELECTOR = Stage("node-selector", "the node selector", StageRole.SELECTS, rank=3, field=("spec", "nodeSelector"))
NODE_AFFINITY = Stage("node-affinity", "required node affinity", StageRole.SELECTS, rank=4, field=_FIELD)

ADDED = Arguments("addedAffinity", lambda args: args.node_affinity("addedAffinity"), NodeAffinity())


class NodeAffinityPreFilter(Filter):
    """If every required term names its nodes, kube-scheduler drops the others before any filter runs."""

    static = by_node_rules = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = pod.spec.node_affinity.required
        if not terms:
            return None
        names: frozenset[str] = frozenset()
        for term in terms:
            listed = [frozenset(each.values) for each in term.names if each.operator is Operator.IN]
            if not listed:
                return None
            names |= frozenset.intersection(*listed)
        return (names,)

    def __init__(self, cluster: Cluster, names: frozenset[str]) -> None:
        super().__init__(cluster)
        self._names = names
        if not names:
            self.rejection = PreFilterRejection(
                RejectionCode.CONFLICTING_NODE_NAMES, "pod affinity terms conflict", "no name meets the matchFields"
            )

    def tests(self, view: View) -> list[Values]:
        return [view.pick(self.nodes.named(self._names))]

    def checks(self) -> list[Check]:
        detail = f"needs {some(sorted(self._names))}"
        return [Check(NODE_NAMES, "node(s) didn't satisfy plugin(s) [NodeAffinity]", lambda _: detail)]


class NodeAffinityFilter(Filter):
    static = by_node_rules = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        selector, terms = pod.spec.node_selector, pod.spec.node_affinity.required
        added = profile.arguments(ADDED)
        if selector or terms is not None or added.required is not None:
            return selector, terms, added.required
        return None

    def __init__(self, cluster: Cluster, selector: Labels, terms: Terms | None, added: Terms | None) -> None:
        super().__init__(cluster)
        self._parts: list[tuple[Mask, Check]] = []
        if added is not None:
            message = "node(s) didn't match scheduler-enforced node affinity"
            check = Check(ADDED_AFFINITY, message, partial(self._detail, added))
            self._parts.append((self.nodes.matching(added), check))
        if selector:
            wanted = Selector.of(selector)
            check = Check(NODE_SELECTOR, _MISMATCH, lambda row: _unmet(wanted.requirements, self._at(row)))
            self._parts.append((self.nodes.selected(wanted), check))
        if terms is not None:
            check = Check(NODE_AFFINITY, _MISMATCH, partial(self._detail, terms))
            self._parts.append((self.nodes.matching(terms), check))

    def tests(self, view: View) -> list[Values]:
        return [view.pick(mask) for mask, _ in self._parts]

    def checks(self) -> list[Check]:
        return [check for _, check in self._parts]

    def _at(self, row: int) -> Node:
        return self.nodes.nodes[row]

    def _detail(self, terms: Terms, row: int) -> str:
        node, details = self._at(row), []
        for term in terms:
            names = [f"needs {each}" for each in term.names if not each.accepts(node.name)]
            details.append(term.fault or _unmet(term.labels, node) or some(names) or "an empty term matches nothing")
        if len(details) <= 1:
            return details[0] if details else "there are no terms"
        return "; ".join(f"term {number}: {detail}" for number, detail in enumerate(details, 1))


def _unmet(requirements: Iterable[Requirement], node: Node) -> str:
    details = []
    for requirement in requirements:
        value = node.labels.get(requirement.key)
        if not requirement.accepts(value):
            has = "no such label" if value is None else value or '""'
            details.append(f"needs {Selector((requirement,))}, has {has}")
    return "; ".join(details)


class NodeAffinityScore(Scorer):
    static = by_node_rules = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        preferences = pod.spec.node_affinity.preferred + profile.arguments(ADDED).preferred
        return (preferences,) if preferences else None

    def __init__(self, cluster: Cluster, preferences: Preferences) -> None:
        super().__init__(cluster)
        self._sums = np.zeros(len(self.nodes), dtype=np.int64)
        for weight, term in preferences:
            self._sums += self.nodes.in_term(term) * weight
        if fault := next(filter(None, (term.fault for _, term in preferences)), None):
            self.rejection = PreFilterRejection(
                RejectionCode.INVALID, _scoring_error(preferences), f"in a preferred term, {fault}"
            )

    def score(self, rows: Rows) -> Ints | int:
        sums = self._sums.take(rows)
        most = int(sums.max())
        return 100 * sums // most if most else 0


def _scoring_error(preferences: Preferences) -> str:
    """kube-scheduler's words for preferred terms that it cannot parse."""
    errors = []
    for number, (_, term) in enumerate(preferences):
        for index, each in enumerate(term.labels):
            for position, value in enumerate(each.values):
                place = f"[{number}].matchExpressions[{index}].values[{position}]"
                if each.operator in (Operator.GT, Operator.LT) and as_int64(value) is None:
                    errors.append(f'{place}: Invalid value: "{value}": {_NOT_AN_INTEGER}')
                if not is_label_value(value):
                    errors.append(f'{place}[{each.key}]: Invalid value: "{value}": {_NOT_A_LABEL}')
    listed = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
    return f'running PreScore plugin "NodeAffinity": {listed}'


PLUGIN = Plugin(
    name="NodeAffinity",
    pre_filter=NodeAffinityPreFilter,
    filter=NodeAffinityFilter,
    scoring=Scoring(
        scorer=NodeAffinityScore,
        weight=2,
        title="preferred node affinity",
        heading="AFFINITY",
        preference="preferred node affinity",
    ),
    stages=(NODE_NAMES, ADDED_AFFINITY, NODE_SELECTOR, NODE_AFFINITY),
    arguments=ADDED,
)
