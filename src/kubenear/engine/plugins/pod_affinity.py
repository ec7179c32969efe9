"""InterPodAffinity: the newcomer's terms against placed pods, and theirs against the newcomer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from kubenear.engine.arrays import Ints, Rows, Values
from kubenear.engine.framework.group_constraints import Affinity, AntiAffinity, GroupConstraint, Shared
from kubenear.engine.framework.plugin import Check, Filter, Key, Scorer, Stage
from kubenear.engine.framework.view import View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT, NodeTable
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted
from kubenear.model.labels import NO_LABELS, Labels
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile


class IncomingPod:
    """The pod being placed, as its own terms and those of placed pods see it."""

    def __init__(self, cluster: Cluster, namespace: str, labels: Labels) -> None:
        self._cluster, self.namespace, self.labels = cluster, namespace, labels

    def seeks(self, term: PodTerm, namespace: str, labels: Labels) -> bool:
        """Whether one of its terms matches a pod."""
        if term.selector is None or not term.selector.matches(labels):
            return False
        # kube-scheduler 1.34 also tries the newcomer's namespaceSelector on an empty label set.
        anywhere = term.namespace_selector is not None and term.namespace_selector.matches(NO_LABELS)
        return anywhere or self._reaches(term, self.namespace, namespace)

    def is_sought_by(self, term: PodTerm, home: str) -> bool:
        """Whether a term of a pod in namespace `home` matches it."""
        selected = term.selector is not None and term.selector.matches(self.labels)
        return selected and self._reaches(term, home, self.namespace)

    def sought(self, terms: list[PodTerm]) -> Iterator[dict[str, int]]:
        """The placed pods that all of these terms match, as counts by node."""
        if terms and terms[0].selector is not None:
            for (namespace, labels, _), by_node in self._cluster.pods.label_sets.selected(terms[0].selector):
                if all(self.seeks(term, namespace, labels) for term in terms):
                    yield by_node

    def seekers(self) -> Iterator[tuple[PodTerm, dict[str, int]]]:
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


def _identity(pod: Pod, cluster: Cluster, terms: tuple[PodTerm, ...]) -> tuple[str, Labels, int]:
    """The pod without the labels that no term reads, so that the members of a StatefulSet share a rule."""
    own = {each.key for term in terms if term.selector for each in term.selector.requirements}
    others = cluster.pods.term_label_keys
    labels = Labels({key: value for key, value in pod.labels.items() if key in own or key in others})
    return pod.namespace, labels, cluster.pods.term_generation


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
            self[key][code] += amount
            self.total += amount

    def add_all(self, key: str, by_node: dict[str, int], amount: int) -> int:
        """Returns the work that it took."""
        rows, column = self._nodes.rows, self._nodes.label(key)
        sums, total = self[key] if key in self else column.zeros(), 0
        # Indexing an array's buffer is several times quicker than indexing the array.
        cells, codes = sums.data, column.codes.data
        for name, count in by_node.items():
            if name in rows and (code := codes[rows[name]]) != ABSENT:
                cells[code] += count * amount
                total += count
        if total:
            self[key] = sums
            self.total += total * amount
        return len(by_node)

    def at(self, key: str, row: int) -> int:
        return int(self[key][self._nodes.label(key).codes[row]])


class InterPodAffinityFilter(Filter):
    name = "InterPodAffinity"

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = tuple([term for term in pod.spec.pod_terms if not term.weight])
        return (_identity(pod, cluster, terms), terms) if terms or cluster.pods.had_terms else None

    def __init__(self, cluster: Cluster, identity: tuple[str, Labels, int], terms: tuple[PodTerm, ...]) -> None:
        super().__init__(cluster)
        self._me = IncomingPod(cluster, *identity[:2])
        self._wanted = [term for term in terms if not term.anti]
        self._shunned = [term for term in terms if term.anti]
        self._may_be_first = self._is_wanted_as(*identity[:2])
        self.helped_by_arrivals = bool(self._wanted)

    def rebuild(self) -> None:
        self._friends = DomainSums(self.nodes, [term.topology_key for term in self._wanted])
        self._foes = DomainSums(self.nodes, [term.topology_key for term in self._shunned])
        self._objectors = DomainSums(self.nodes)
        work = 0
        for by_node in self._me.sought(self._wanted):
            work += sum(self._friends.add_all(key, by_node, 1) for key in self._friends)
        for term in self._shunned:
            work += sum(self._foes.add_all(term.topology_key, by_node, 1) for by_node in self._me.sought([term]))
        for term, by_node in self._me.seekers():
            if term.anti and not term.weight:
                work += self._objectors.add_all(term.topology_key, by_node, 1)
        self.rebuild_after = 32 + work
        self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        changed = False
        for pod, row, sign in changes:
            if row is None:
                continue
            found = [(self._friends, key) for key in self._friends if self._is_wanted(pod)]
            for term in self._shunned:
                if self._me.seeks(term, pod.namespace, pod.labels):
                    found.append((self._foes, term.topology_key))
            for term in self._objections(pod):
                found.append((self._objectors, term.topology_key))
            for sums, key in found:
                sums.add(key, row, sign)
                changed = True
        if changed:
            self.retest()

    def tests(self, view: View) -> list[Values]:
        if not (self._wanted or self._shunned or self._objectors.total):
            return []
        tests = [self._has_friends(view)] if self._wanted else []
        if self._shunned:
            tests.append(self._is_clear(view, self._foes, self._foes, self._count_shunned))
        nominated = [term.topology_key for pod in view.added() for term in self._objections(pod)]
        tests.append(self._is_clear(view, self._objectors, {*self._objectors, *nominated}, self._count_objections))
        return tests

    def monotone_tests(self, view: View) -> list[Values]:
        labelled = [view.pick(self.nodes.label(key).codes) != ABSENT for key in self._friends]
        return [*labelled, *self.tests(view)[bool(self._wanted) :]]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[GroupConstraint]:
        for key in self._foes:
            rivals = frozenset(role for role, pod in enumerate(roles) if self._count_shunned(pod, key))
            yield AntiAffinity(("label", key), self.nodes.label(key).codes, rivals)
        if self._wanted:
            divisions = tuple((self.nodes.label(key).codes, counts > 0) for key, counts in self._friends.items())
            wanted = frozenset(role for role, pod in enumerate(roles) if self._is_wanted(pod))
            yield Affinity(frozenset(self._wanted), divisions, wanted, unfounded=not self._friends.total)

    def _has_friends(self, view: View) -> Values:
        labelled: Values = True
        near: Values = True
        total = self._friends.total
        for key, counts in self._friends.items():
            codes = view.pick(self.nodes.label(key).codes)
            change = view.change(self._is_wanted)
            labelled &= codes != ABSENT
            near &= counts.take(codes) > -change
            total = total + change
        return labelled & (near | ((total == 0) & self._may_be_first))

    def _is_clear(self, view: View, sums: DomainSums, keys: Iterable[str], measure: Values) -> Values:
        clear = None
        for key in keys:
            codes, change = view.pick(self.nodes.label(key).codes), view.change(measure, key)
            if isinstance(change, int):
                passing = (sums[key] == 0).take(codes)
            else:
                passing = (codes == ABSENT) | ((sums[key].take(codes) if key in sums else 0) + change <= 0)
            clear = passing if clear is None else clear & passing
        return view.pick(self.nodes.constant(True)) if clear is None else clear

    def _is_wanted_as(self, namespace: str, labels: Labels) -> bool:
        return all(self._me.seeks(term, namespace, labels) for term in self._wanted)

    def _is_wanted(self, pod: Pod) -> bool:
        return self._is_wanted_as(pod.namespace, pod.labels)

    def _count_shunned(self, pod: Pod, key: str) -> int:
        return sum(
            term.topology_key == key and self._me.seeks(term, pod.namespace, pod.labels) for term in self._shunned
        )

    def _objections(self, pod: Pod) -> list[PodTerm]:
        return [
            term
            for term in pod.spec.pod_terms
            if term.anti and not term.weight and self._me.is_sought_by(term, pod.namespace)
        ]

    def _count_objections(self, pod: Pod, key: str) -> int:
        return sum(term.topology_key == key for term in self._objections(pod))

    def checks(self) -> list[Check]:
        checks = []
        if self._wanted:
            checks.append(Check(Stage.POD_AFFINITY, "node(s) didn't match pod affinity rules", self._friendless))
        if self._shunned:
            detail = partial(self._crowded, self._foes, "that its anti-affinity matches")
            checks.append(Check(Stage.ANTI_AFFINITY, "node(s) didn't match pod anti-affinity rules", detail, True))
        if checks or self._objectors.total:
            message = "node(s) didn't satisfy existing pods anti-affinity rules"
            detail = partial(self._crowded, self._objectors, "with anti-affinity to it")
            checks.append(Check(Stage.OTHERS_ANTI_AFFINITY, message, detail, True))
        return checks

    def _friendless(self, row: int) -> str:
        labels = self.nodes.nodes[row].labels
        wanted = " and ".join(dict.fromkeys(str(term.selector or "nothing") or "any labels" for term in self._wanted))
        missing = [f"has no label {key}" for key in self._friends if key not in labels]
        empty = [key for key in self._friends if key in labels and not self._friends.at(key, row)]
        return "; ".join(missing or [f"no pod with {wanted} in {key}={labels[key]}" for key in empty])

    def _crowded(self, sums: DomainSums, which: str, row: int) -> str:
        labels = self.nodes.nodes[row].labels
        held = [(key, count) for key in sorted(sums) if (count := sums.at(key, row))]
        return "; ".join(f"{key}={labels[key]} has {counted(count, 'pod')} {which}" for key, count in held)


class InterPodAffinityScore(Scorer):
    name = "InterPodAffinity"

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = tuple([term for term in pod.spec.pod_terms if term.weight])
        if not terms and (profile.ignore_existing_preferences or not cluster.pods.had_terms):
            return None
        return _identity(pod, cluster, terms), terms, profile.hard_pod_affinity_weight

    def __init__(
        self, cluster: Cluster, identity: tuple[str, Labels, int], terms: tuple[PodTerm, ...], hard_weight: int
    ) -> None:
        super().__init__(cluster)
        self._me, self._terms, self._hard_weight = IncomingPod(cluster, *identity[:2]), terms, hard_weight

    def _pull(self, term: PodTerm) -> int:
        return -term.weight if term.anti else term.weight or self._hard_weight

    def rebuild(self) -> None:
        self._sums = DomainSums(self.nodes)
        found = [(term, by_node) for term in self._terms for by_node in self._me.sought([term])]
        self.rebuild_after = 32
        for term, by_node in (*found, *self._me.seekers()):
            if pull := self._pull(term):
                self.rebuild_after += self._sums.add_all(term.topology_key, by_node, pull)

    def follow(self, changes: list[PodChange]) -> None:
        for pod, row, sign in changes:
            if row is None:
                continue
            for term in self._terms:
                if self._me.seeks(term, pod.namespace, pod.labels):
                    self._sums.add(term.topology_key, row, sign * self._pull(term))
            for term in pod.spec.pod_terms:
                if (pull := self._pull(term)) and self._me.is_sought_by(term, pod.namespace):
                    self._sums.add(term.topology_key, row, sign * pull)

    def score(self, rows: Rows) -> Ints | int:
        raw: Values = None
        for key, sums in self._sums.items():
            term = sums.take(self.nodes.label(key).codes.take(rows))
            raw = term if raw is None else raw + term
        if raw is None or (least := int(raw.min())) == (most := int(raw.max())):
            return 0
        # kube-scheduler divides first, in floating point, so 29 of 100 scores 28.
        scores: Ints = (100 * ((raw - least) / (most - least))).astype(np.int64)
        return scores
