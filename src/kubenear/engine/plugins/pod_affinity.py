"""InterPodAffinity: the incoming pod's terms against placed pods, and theirs against it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Floats, Ints, Mask, Rows, Values, extremes
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.cluster_events import ClusterEvent
from kubenear.engine.framework.extensions import Filter, Key, Scorer
from kubenear.engine.framework.group_constraints import Affinity, AntiAffinity, GroupConstraint, Shared
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.framework.view import Measure, View
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT, NodeTable
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted
from kubenear.model.identity import (
    NAMESPACE,
    GroupKind,
)
from kubenear.model.labels import HOSTNAME, NO_LABELS, Labels, Selector
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile

T = TypeVar("T")

POD_AFFINITY = Stage("pod-affinity", "pod affinity", StageRole.PINS, rank=3)
ANTI_AFFINITY = Stage("anti-affinity", "pod anti-affinity", StageRole.OCCUPIED, rank=2)
OTHERS_ANTI_AFFINITY = Stage("others-anti-affinity", "other pods' anti-affinity", StageRole.OCCUPIED, rank=3)


class AffinityArguments(Struct, frozen=True):
    hard_weight: int = 1
    """What a placed pod's required affinity to the incoming one adds to a score."""
    ignores_existing_preferences: bool = False


def _read_arguments(args: ArgumentReader) -> AffinityArguments:
    weight = args.integer("hardPodAffinityWeight", 1, high=100)
    return AffinityArguments(weight, args.flag("ignorePreferredTermsOfExistingPods"))


ARGUMENTS = Arguments("hardPodAffinityWeight ignorePreferredTermsOfExistingPods", _read_arguments, AffinityArguments())


class IncomingPod:
    """The pod being placed, as its own terms and those of placed pods see it."""

    def __init__(self, cluster: Cluster, namespace: str, labels: Labels) -> None:
        self._cluster, self.namespace, self.labels = cluster, namespace, labels

    def term_matches(self, term: PodTerm, namespace: str, labels: Labels) -> bool:
        """Whether one of its terms matches a pod."""
        if term.selector is None or not term.selector.matches(labels):
            return False
        # kube-scheduler 1.34 also tries the incoming pod's namespaceSelector on an empty label set.
        anywhere = term.namespace_selector is not None and term.namespace_selector.matches(NO_LABELS)
        return anywhere or self._reaches(term, self.namespace, namespace)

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


class _PodAsSeen(Struct, frozen=True, gc=False):
    namespace: str
    labels: Labels
    term_generation: int
    """It keeps an extension from being used once a placed pod's term reads a label that was left out."""


def _as_terms_see_it(pod: Pod, cluster: Cluster, terms: tuple[PodTerm, ...]) -> _PodAsSeen:
    """The pod without the labels that no term reads, so that the members of a StatefulSet share an extension."""
    own = {each.key for term in terms if term.selector for each in term.selector.requirements}
    others = cluster.pods.term_label_keys
    labels = Labels({key: value for key, value in pod.labels.items() if key in own or key in others})
    return _PodAsSeen(pod.namespace, labels, cluster.pods.term_generation)


class _LastMatch(Generic[T]):
    """Keeps what was found of the last placed pod. Replicas arrive in runs, and no term can tell them apart."""

    _pod: object = None
    _found: T

    def of(self, pod: Pod, find: Callable[[Pod], T]) -> T:
        """`find(pod)`, which may read only the pod's namespace, labels and terms."""
        as_terms_see_it = pod.namespace, pod.labels, pod.spec.pod_terms
        if as_terms_see_it != self._pod:
            self._found, self._pod = find(pod), as_terms_see_it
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
            self[key].data[code] += amount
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


class InterPodAffinityFilter(Filter):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = tuple([term for term in pod.spec.pod_terms if term.is_required])
        return (_as_terms_see_it(pod, cluster, terms), terms) if terms or cluster.pods.had_terms else None

    def __init__(self, cluster: Cluster, pod: _PodAsSeen, terms: tuple[PodTerm, ...]) -> None:
        super().__init__(cluster)
        self._pod = IncomingPod(cluster, pod.namespace, pod.labels)
        self._affinity = [term for term in terms if not term.anti]
        self._anti_affinity = [term for term in terms if term.anti]
        self._may_be_first = self._all_terms_match(pod.namespace, pod.labels)
        """A pod that matches its own terms needs no other, as long as no matching pod is placed."""
        self.helped_by_arrivals = bool(self._affinity)
        self._one_node_each: dict[str, bool] = {}
        """By topology key, whether no two nodes share a domain."""

    def rebuild(self) -> None:
        self._affinity_counts = DomainSums(self.nodes, [term.topology_key for term in self._affinity])
        self._anti_affinity_counts = DomainSums(self.nodes, [term.topology_key for term in self._anti_affinity])
        self._existing_counts = DomainSums(self.nodes)
        """The required anti-affinity terms of placed pods that match this one."""
        self._last_match: _LastMatch[list[tuple[DomainSums, str]]] = _LastMatch()
        work = 0
        for by_node in self._pod.matching_pods(self._affinity):
            work += sum(self._affinity_counts.add_all(key, by_node, 1) for key in self._affinity_counts)
        for term in self._anti_affinity:
            work += sum(
                self._anti_affinity_counts.add_all(term.topology_key, by_node, 1)
                for by_node in self._pod.matching_pods([term])
            )
        for term, by_node in self._pod.matching_terms():
            if term.is_required_anti_affinity:
                work += self._existing_counts.add_all(term.topology_key, by_node, 1)
        self.rebuild_after = 32 + work
        self.retest()

    def follow(self, changes: list[PodChange]) -> None:
        stale = False
        for pod, row, sign in changes:
            if row is None:
                continue
            closed_key = None
            for sums, key in self._last_match.of(pod, self._counts_of):
                sums.add(key, row, sign)
                if sign < 0 or sums is self._affinity_counts or self.passed is None:
                    stale = True
                elif key != closed_key:
                    closed_key = key
                    self._rule_out_domain(self.passed, key, row)
        if stale:
            self.retest()

    def _rule_out_domain(self, passed: Mask, key: str, row: int) -> None:
        """An arrival that anti-affinity matches rules out its own domain, and changes no other."""
        codes = self.nodes.label(key).codes
        if codes.item(row) == ABSENT:
            return
        if key not in self._one_node_each:
            self._one_node_each[key] = np.bincount(codes[codes != ABSENT]).max() == 1
        if self._one_node_each[key]:
            passed[row] = False
        else:
            passed &= codes != codes.item(row)

    def _counts_of(self, pod: Pod) -> list[tuple[DomainSums, str]]:
        """The sums that a placed pod adds 1 to, each with the topology key."""
        found = [(self._affinity_counts, key) for key in self._affinity_counts if self._matches_affinity(pod)]
        for term in self._anti_affinity:
            if self._pod.term_matches(term, pod.namespace, pod.labels):
                found.append((self._anti_affinity_counts, term.topology_key))
        return found + [(self._existing_counts, term.topology_key) for term in self._terms_against_it(pod)]

    def tests(self, view: View) -> list[Values]:
        if not self._has_anything_to_test():
            return []
        if self._affinity:
            return [self._affinity_holds(view), *self._anti_affinity_tests(view)]
        return self._anti_affinity_tests(view)

    def _anti_affinity_tests(self, view: View) -> list[Values]:
        """Its own terms against other pods, if it has any; and then theirs against it."""
        own, existing = self._anti_affinity_counts, self._existing_counts
        tests = [self._none_match(view, own, own, self._count_own_terms)] if self._anti_affinity else []
        nominated = [term.topology_key for pod in view.added() for term in self._terms_against_it(pod)]
        tests.append(self._none_match(view, existing, {*existing, *nominated}, self._count_terms_against_it))
        return tests

    def monotone_tests(self, view: View) -> list[Values]:
        labelled = [view.pick(self.nodes.label(key).codes) != ABSENT for key in self._affinity_counts]
        return [*labelled, *self._anti_affinity_tests(view)] if self._has_anything_to_test() else []

    def _has_anything_to_test(self) -> bool:
        return bool(self._affinity or self._anti_affinity or self._existing_counts.total)

    def replica_limits(self) -> dict[str, Ints] | None:
        return None if self._affinity or self._anti_affinity else {}

    def concerns(self, pod: Pod) -> bool:
        if self._affinity and self._matches_affinity(pod):
            return True
        shunned = any(self._pod.term_matches(term, pod.namespace, pod.labels) for term in self._anti_affinity)
        return shunned or bool(self._terms_against_it(pod))

    def selectors(self) -> list[Selector]:
        return [term.selector for term in (*self._affinity, *self._anti_affinity) if term.selector]

    def group_constraints(self, roles: Sequence[Pod], shared: Shared) -> Iterator[GroupConstraint]:
        for key in self._anti_affinity_counts:
            conflicting = frozenset(role for role, pod in enumerate(roles) if self._count_own_terms(pod, key))
            yield AntiAffinity(("label", key), self.nodes.label(key).codes, conflicting)
        if self._affinity:
            divisions = tuple(
                (self.nodes.label(key).codes, counts > 0) for key, counts in self._affinity_counts.items()
            )
            wanted = frozenset(role for role, pod in enumerate(roles) if self._matches_affinity(pod))
            yield Affinity(frozenset(self._affinity), divisions, wanted, none_placed=not self._affinity_counts.total)

    def _affinity_holds(self, view: View) -> Values:
        labelled: Values = True
        near: Values = True
        total = self._affinity_counts.total
        for key, counts in self._affinity_counts.items():
            codes = view.pick(self.nodes.label(key).codes)
            change = view.change(self._matches_affinity)
            labelled &= codes != ABSENT
            near &= counts.take(codes) > -change
            total = total + change
        return labelled & (near | ((total == 0) & self._may_be_first))

    def _none_match(self, view: View, sums: DomainSums, keys: Iterable[str], measure: Measure) -> Values:
        clear = None
        for key in keys:
            codes, change = view.pick(self.nodes.label(key).codes), view.change(measure, key)
            if not view.moves_pods:
                passing = (sums[key] == 0)[codes]
            else:
                passing = (codes == ABSENT) | ((sums[key].take(codes) if key in sums else 0) + change <= 0)
            clear = passing if clear is None else clear & passing
        return view.pick(self.nodes.constant(True)) if clear is None else clear

    def _all_terms_match(self, namespace: str, labels: Labels) -> bool:
        return all(self._pod.term_matches(term, namespace, labels) for term in self._affinity)

    def _matches_affinity(self, pod: Pod) -> bool:
        return self._all_terms_match(pod.namespace, pod.labels)

    def _count_own_terms(self, pod: Pod, key: str) -> int:
        return sum(
            term.topology_key == key and self._pod.term_matches(term, pod.namespace, pod.labels)
            for term in self._anti_affinity
        )

    def _terms_against_it(self, pod: Pod) -> list[PodTerm]:
        return [
            term
            for term in pod.spec.pod_terms
            if term.is_required_anti_affinity and self._pod.is_matched_by(term, pod.namespace)
        ]

    def _count_terms_against_it(self, pod: Pod, key: str) -> int:
        return sum(term.topology_key == key for term in self._terms_against_it(pod))

    def checks(self) -> list[Check]:
        checks = []
        if self._affinity:
            checks.append(Check(POD_AFFINITY, "node(s) didn't match pod affinity rules", self._affinity_detail))
        if self._anti_affinity:
            detail = partial(self._anti_affinity_detail, self._anti_affinity_counts, "that its anti-affinity matches")
            checks.append(Check(ANTI_AFFINITY, "node(s) didn't match pod anti-affinity rules", detail, resolvable=True))
        if checks or self._existing_counts.total:
            message = "node(s) didn't satisfy existing pods anti-affinity rules"
            detail = partial(self._anti_affinity_detail, self._existing_counts, "with anti-affinity to it")
            checks.append(Check(OTHERS_ANTI_AFFINITY, message, detail, resolvable=True))
        return checks

    def _affinity_detail(self, row: int) -> str:
        labels = self.nodes.nodes[row].labels
        wanted = " and ".join(dict.fromkeys(str(term.selector or "nothing") or "any labels" for term in self._affinity))
        missing = [f"has no label {key}" for key in self._affinity_counts if key not in labels]
        empty = [key for key in self._affinity_counts if key in labels and not self._affinity_counts.at(key, row)]
        return "; ".join(missing or [f"no pod with {wanted} in {key}={labels[key]}" for key in empty])

    def _anti_affinity_detail(self, sums: DomainSums, which: str, row: int) -> str:
        labels = self.nodes.nodes[row].labels
        held = [(key, count) for key in sorted(sums) if (count := sums.at(key, row))]
        return "; ".join(f"{key}={labels[key]} has {counted(count, 'pod')} {which}" for key, count in held)


class InterPodAffinityScore(Scorer):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = tuple([term for term in pod.spec.pod_terms if not term.is_required])
        arguments = profile.arguments(ARGUMENTS)
        if not terms and (arguments.ignores_existing_preferences or not cluster.pods.had_terms):
            return None
        return _as_terms_see_it(pod, cluster, terms), terms, arguments.hard_weight

    def __init__(self, cluster: Cluster, pod: _PodAsSeen, terms: tuple[PodTerm, ...], hard_weight: int) -> None:
        super().__init__(cluster)
        self._pod, self._terms, self._hard_weight = IncomingPod(cluster, pod.namespace, pod.labels), terms, hard_weight
        self._last_match: _LastMatch[dict[str, int]] = _LastMatch()
        self._by_domain: _ScoresByDomain | None = None

    def _weight_of(self, term: PodTerm) -> int:
        if term.is_required:
            return 0 if term.anti else self._hard_weight
        return -term.weight if term.anti else term.weight

    def rebuild(self) -> None:
        self._sums = DomainSums(self.nodes)
        found = [(term, by_node) for term in self._terms for by_node in self._pod.matching_pods([term])]
        self.rebuild_after = 32
        for term, by_node in (*found, *self._pod.matching_terms()):
            if weight := self._weight_of(term):
                self.rebuild_after += self._sums.add_all(term.topology_key, by_node, weight)
        self.uniform = not self._sums

    def follow(self, changes: list[PodChange]) -> None:
        for pod, row, sign in changes:
            if row is not None:
                for key, weight in self._last_match.of(pod, self._weights_of).items():
                    self._sums.add(key, row, sign * weight)
        self.uniform = not self._sums

    def _weights_of(self, pod: Pod) -> dict[str, int]:
        """What a placed pod adds to its domain, by topology key."""
        own = [term for term in self._terms if self._pod.term_matches(term, pod.namespace, pod.labels)]
        theirs = [term for term in pod.spec.pod_terms if self._pod.is_matched_by(term, pod.namespace)]
        weights: dict[str, int] = {}
        for term in own + theirs:
            if weight := self._weight_of(term):
                weights[term.topology_key] = weights.get(term.topology_key, 0) + weight
        return weights

    def score(self, rows: Rows) -> Ints | int:
        if self.uniform:
            return 0
        if len(self._sums) == 1 and HOSTNAME not in self._sums:
            ((key, sums),) = self._sums.items()
            known = self._by_domain
            if known is None or known.rows is not rows or known.key != key:
                known = self._by_domain = _ScoresByDomain(self.nodes, key, rows)
            return known.scores(sums)
        raw: Values = None
        for key, sums in self._sums.items():
            term = sums.take(self.nodes.label(key).codes.take(rows))
            raw = term if raw is None else raw + term
        least, most = extremes(raw)
        return 0 if least == most else _in_hundredths((raw - least) / (most - least))


class _ScoresByDomain:
    """Scores some nodes by one topology key. It returns the same array for as long as no domain's share changes."""

    def __init__(self, nodes: NodeTable, key: str, rows: Rows) -> None:
        self.key, self.rows = key, rows
        column = nodes.label(key)
        self._codes = column.codes.take(rows)
        competes = column.zeros()
        competes[self._codes] = 1
        self._domains = competes.nonzero()[0]
        self._shares = b""
        self._of_nodes: Ints

    def scores(self, sums: Ints) -> Ints | int:
        least, most = extremes(sums.take(self._domains))
        if least == most:
            return 0
        shares = (sums - least) / (most - least)
        if shares.tobytes() != self._shares:
            self._shares, self._of_nodes = shares.tobytes(), _in_hundredths(shares).take(self._codes)
        return self._of_nodes


def _in_hundredths(shares: Floats) -> Ints:
    """kube-scheduler divides first, in floating point, so 29 of 100 scores 28."""
    return (100 * shares).astype(np.int64)


def _kinds_read(pod: Pod, cluster: Cluster, profile: Profile) -> tuple[GroupKind, ...]:
    own = any(term.is_required and term.reads_namespace_labels for term in pod.spec.pod_terms)
    others = any(selector.matches(pod.labels) for selector in cluster.pods.anti_affinity_across_namespaces)
    return (NAMESPACE,) if own or others else ()


PLUGIN = Plugin(
    name="InterPodAffinity",
    filter=InterPodAffinityFilter,
    scoring=Scoring(
        scorer=InterPodAffinityScore,
        weight=2,
        title="preferred pod affinity",
        heading="POD-AFF",
        preference="preferred pod affinity",
        shown_when_zero=False,
        needs_pre_score=True,
    ),
    stages=(POD_AFFINITY, ANTI_AFFINITY, OTHERS_ANTI_AFFINITY),
    requeue_on=ClusterEvent.POD_DEPARTURE | ClusterEvent.POD_ARRIVAL | ClusterEvent.SELECTOR,
    reads=_kinds_read,
    arguments=ARGUMENTS,
    needs_pre_filter=True,
)
