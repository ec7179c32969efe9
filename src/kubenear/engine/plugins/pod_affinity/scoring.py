"""The score for preferred terms, and for placed pods' affinity to the pod."""

import numpy as np
from msgspec import Struct

from kubenear.engine.arrays import Floats, Ints, Rows, Values, extremes
from kubenear.engine.framework.extensions import Key, Scorer
from kubenear.engine.plugins.pod_affinity.terms import DomainSums, IncomingPod, LastMatch, PodAsSeen, as_terms_see_it
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.journal import PodChange
from kubenear.engine.state.nodes import NodeTable
from kubenear.model.affinity import PodTerm
from kubenear.model.labels import HOSTNAME
from kubenear.model.pod import Pod
from kubenear.model.profile import ArgumentReader, Arguments, Profile


class AffinityArguments(Struct, frozen=True):
    hard_weight: int = 1
    """What a placed pod's required affinity to the incoming one adds to a score."""
    ignores_existing_preferences: bool = False


def _read_arguments(args: ArgumentReader) -> AffinityArguments:
    weight = args.integer("hardPodAffinityWeight", 1, high=100)
    return AffinityArguments(weight, args.flag("ignorePreferredTermsOfExistingPods"))


ARGUMENTS = Arguments("hardPodAffinityWeight ignorePreferredTermsOfExistingPods", _read_arguments, AffinityArguments())


class InterPodAffinityScore(Scorer):
    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        terms = pod.spec.pod_terms and tuple([term for term in pod.spec.pod_terms if not term.is_required])
        arguments = profile.arguments(ARGUMENTS)
        if not terms and (arguments.ignores_existing_preferences or not cluster.pods.had_terms):
            return None
        return as_terms_see_it(pod, cluster, terms), terms, arguments.hard_weight

    def __init__(self, cluster: Cluster, pod: PodAsSeen, terms: tuple[PodTerm, ...], hard_weight: int) -> None:
        super().__init__(cluster)
        self._pod, self._terms, self._hard_weight = IncomingPod(cluster, pod.namespace, pod.labels), terms, hard_weight
        self._last_match: LastMatch[dict[str, int]] = LastMatch()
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
