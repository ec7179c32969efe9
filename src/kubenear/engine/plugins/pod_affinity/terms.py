"""Which pods a term matches, and the counts by domain that the filter and the score share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from kubenear.engine.arrays import Ints
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.nodes import ABSENT, NodeTable
from kubenear.model.affinity import PodTerm
from kubenear.model.labels import NO_LABELS, Labels
from kubenear.model.pod import Pod

T = TypeVar("T")


class IncomingPod:
    """The pod being placed, as its own terms and those of placed pods see it."""

    def __init__(self, cluster: Cluster, namespace: str, labels: Labels) -> None:
        self._cluster, self.namespace, self.labels = cluster, namespace, labels

    def term_matches(self, term: PodTerm, namespace: str, labels: Labels) -> bool:
        """Whether one of its terms matches a pod."""
        if term.selector is None or not term.selector.matches(labels):
            return False
        is_negated = term.namespace_selector is not None and term.namespace_selector.matches(NO_LABELS)
        if is_negated and self._cluster.release.negated_namespace_selector_matches_all:
            return True
        return self._reaches(term, self.namespace, namespace)

    def is_matched_by(self, term: PodTerm, home: str) -> bool:
        """Whether a term of a pod in namespace `home` matches it."""
        selected = term.selector is not None and term.selector.matches(self.labels)
        return selected and self._reaches(term, home, self.namespace)

    def matching_pods(self, terms: list[PodTerm]) -> Iterator[dict[str, int]]:
        """The placed pods that all of these terms match, as counts by node."""
        if terms and terms[0].selector is not None:
            for (namespace, labels, _), by_node in self._cluster.pods.by_labels.selected(terms[0].selector):
                if all(self.term_matches(term, namespace, labels) for term in terms):
                    yield by_node

    def matching_terms(self) -> Iterator[tuple[PodTerm, dict[str, int]]]:
        """The terms of placed pods that match it, each with its count by node."""
        pods = self._cluster.pods
        for term, home in pods.terms_by_selector.matching(self.labels):
            if self._reaches(term, home, self.namespace):
                yield term, pods.terms[term, home]

    def _reaches(self, term: PodTerm, home: str, namespace: str) -> bool:
        if term.namespace_selector is None:
            return namespace in term.namespaces if term.namespaces else namespace == home
        return namespace in term.namespaces or term.namespace_selector.matches(
            self._cluster.namespace_labels(namespace)
        )


class PodAsSeen(Struct, frozen=True, gc=False):
    namespace: str
    labels: Labels
    term_generation: int
    """It keeps an extension from being used once a placed pod's term reads a label that was left out."""


def as_terms_see_it(pod: Pod, cluster: Cluster, terms: tuple[PodTerm, ...]) -> PodAsSeen:
    """The pod without the labels that no term reads, so that the members of a StatefulSet share an extension."""
    own = {each.key for term in terms if term.selector for each in term.selector.requirements}
    others = cluster.pods.term_label_keys
    labels = Labels({key: value for key, value in pod.labels.items() if key in own or key in others})
    return PodAsSeen(pod.namespace, labels, cluster.pods.term_generation)


class LastMatch(Generic[T]):
    """Keeps what was found of the last placed pod. Replicas arrive in runs, and no term can tell them apart."""

    _pod: object = None
    _found: T

    def of(self, pod: Pod, find: Callable[[Pod], T]) -> T:
        """`find(pod)`, which may read only the pod's namespace, labels and terms."""
        seen = pod.namespace, pod.labels, pod.spec.pod_terms
        if seen != self._pod:
            self._found, self._pod = find(pod), seen
        return self._found


class DomainSums(dict[str, Ints]):
    """For each topology key, a sum per domain: int64, (values + 1,). The slot for no domain stays 0."""

    def __init__(self, nodes: NodeTable, keys: Iterable[str] = ()) -> None:
        super().__init__({key: nodes.label(key).zeros() for key in keys})
        self._nodes = nodes
        self.total = 0

    def add(self, key: str, row: int, amount: int) -> None:
        column = self._nodes.label(key)
        if (code := column.codes.item(row)) != ABSENT:
            if key not in self:
                self[key] = column.zeros()
            sums = self[key]
            sums[code] = sums.item(code) + amount
            self.total += amount

    def add_all(self, key: str, by_node: dict[str, int], amount: int) -> int:
        """Returns the work that it took."""
        rows, column = self._nodes.rows, self._nodes.label(key)
        sums, total = self[key] if key in self else column.zeros(), 0
        # Indexing an array's buffer is several times quicker than indexing the array.
        cells, codes = sums.data, column.codes.data
        for name, count in by_node.items():
            code = codes[rows[name]] if name in rows else ABSENT
            if code != ABSENT:
                cells[code] += count * amount
                total += count
        if total:
            self[key] = sums
            self.total += total * amount
        return len(by_node)

    def at(self, key: str, row: int) -> int:
        return int(self[key][self._nodes.label(key).codes[row]])
