"""The filter for required terms: the pod's own, and placed pods' anti-affinity to it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from kubenear.engine.arrays import Ints, Mask, Values
from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter, Key
from kubenear.engine.framework.group_constraints import Affinity, AntiAffinity, GroupConstraint, Shared
from kubenear.engine.framework.view import Measure, View
from kubenear.engine.plugins.pod_affinity.terms import DomainSums, IncomingPod, LastMatch, PodAsSeen, as_terms_see_it
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import ABSENT
from kubenear.model.affinity import PodTerm
from kubenear.model.diagnostic import counted
from kubenear.model.labels import Labels, Selector
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

POD_AFFINITY = Stage("pod-affinity", "pod affinity", StageRole.PINS, rank=3)
ANTI_AFFINITY = Stage("anti-affinity", "pod anti-affinity", StageRole.OCCUPIED, rank=2)
OTHERS_ANTI_AFFINITY = Stage("others-anti-affinity", "other pods' anti-affinity", StageRole.OCCUPIED, rank=3)


class InterPodAffinityFilter(Filter):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = pod.spec.pod_terms and tuple([term for term in pod.spec.pod_terms if term.is_required])
        return (as_terms_see_it(pod, cluster, terms), terms) if terms or cluster.pods.had_terms else None

    def __init__(self, cluster: Cluster, pod: PodAsSeen, terms: tuple[PodTerm, ...]) -> None:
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
        self._last_match: LastMatch[list[tuple[DomainSums, str]]] = LastMatch()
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
