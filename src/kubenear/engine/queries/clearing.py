"""Which of a node's pods would have to leave for another pod to fit there.

Sums of requests only propose these sets. Whether the pod then fits is for the filters to say.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from kubenear.engine.arrays import Floats, Ints, Mask
from kubenear.engine.framework.checks import StageRole
from kubenear.engine.plugins.resources import charge
from kubenear.engine.queries.relocation import replacement_of
from kubenear.engine.scheduling.engine import Engine
from kubenear.model.pod import Pod
from kubenear.model.quantity import PODS
from kubenear.model.resources import demand_of

Victims = tuple[Pod, ...]

_MOST_SETS, _MOST_TRIES = 12, 400


def kind_of(pod: Pod) -> Hashable:
    """Equal for pods that ask the same of a node. Other pods' rules may still tell them apart, by their labels."""
    return replace(pod.spec, images=()), pod.network, tuple(pod.claims)


class Clearing:
    def __init__(self, engine: Engine, may_move: Callable[[Pod], bool]) -> None:
        self._engine, self._cluster, self._may_move = engine, engine.cluster, may_move
        self._suitable: dict[Hashable, Mask] = {}
        self._movable: dict[str, bool] = {}
        self.arrived: set[str] = set()
        """The keys of the pods that the search has placed. They do not move again."""

    def suitable(self, pod: Pod) -> Mask:
        """The nodes that the pod could take if they were empty."""
        key = kind_of(pod)
        if key not in self._suitable:
            cycle = self._engine.cycle(replacement_of(pod) if pod.node else pod)
            mask = cycle.static
            for each in cycle.dynamic:
                if (large_enough := each.could_pass()) is not None:
                    mask = mask & large_enough
            self._suitable[key] = mask
        return self._suitable[key]

    def reachable(self, pod: Pod) -> Mask:
        """The suitable nodes that are where the pod has to be now, as with its peers or its volume."""
        mask = self.suitable(pod)
        for each in self._engine.cycle(pod).check_results(pod):
            if each.check.stage.role is StageRole.PINS:
                mask = mask & each.passed
        return mask

    def movable_on(self, row: int) -> list[Pod]:
        pods = self._cluster.pods.by_node.get(self._cluster.nodes.names[row], {})
        return [pod for _, pod in sorted(pods.items()) if self._is_movable(pod)]

    def _is_movable(self, pod: Pod) -> bool:
        if pod.key in self.arrived:
            return False
        if pod.key not in self._movable:
            own_row = self._cluster.nodes.rows.get(pod.node)
            self._movable[pod.key] = (
                own_row is not None and self._may_move(pod) and self.suitable(pod).sum() > self.suitable(pod)[own_row]
            )
        return self._movable[pod.key]

    def free(self, resource: str) -> Ints:
        return self._cluster.nodes.offered(resource) - self._cluster.pods.used(resource)

    def lacking_share(self, pod: Pod) -> Floats:
        """For each node, the largest share of one of the pod's requests that is not free, from 0 to 1."""
        shares = [1 - self.free(resource) / amount for resource, amount in _requests(pod)]
        return np.asarray(np.maximum.reduce(shares).clip(0, 1))

    def scarcest(self, pod: Pod) -> str:
        """The resource of which the pod takes the largest share of what the suitable nodes have."""
        nodes = self.suitable(pod)

        def share(request: tuple[str, int]) -> tuple[bool, float]:
            offered = float(self._cluster.nodes.offered(request[0])[nodes].sum(dtype=np.float64))
            return "/" in request[0] and offered > 0, request[1] / offered if offered else 0

        return max(_requests(pod), key=share)[0]

    def least_evictions(self, pod: Pod, row: int, most_copies: int) -> list[int]:
        """Lower bounds on the evictions that let 1, 2, ... copies of the pod fit, for as many copies as can."""
        movable, bounds = self.movable_on(row), list[int]()
        sizes = {name: sorted((charge(each, name) for each in movable), reverse=True) for name, _ in _requests(pod)}
        for copies in range(1, most_copies + 1):
            needed = 0
            for resource, lacking in self._lacking(pod, row, copies).items():
                count = 0
                while lacking > 0 and count < len(movable):
                    lacking, count = lacking - sizes[resource][count], count + 1
                if lacking > 0:
                    return bounds
                needed = max(needed, count)
            bounds.append(needed)
        return bounds

    def _lacking(self, pod: Pod, row: int, copies: int = 1) -> dict[str, int]:
        """A resource that a suitable node does not offer at all comes from its devices, and is not counted here."""
        lacking = {}
        for resource, amount in _requests(pod):
            offered = self._cluster.nodes.offered(resource).item(row)
            short = amount * copies + self._cluster.pods.used(resource).item(row) - offered
            if offered and short > 0:
                lacking[resource] = short
        return lacking

    def by_requests(self, pod: Pod, row: int, most: int) -> list[Victims]:
        """Sets of up to `most` pods that free enough, and have no pod to spare. The fewest and smallest come first."""
        lacking = self._lacking(pod, row)
        if not lacking:
            return [()]
        sized = [(tuple(charge(each, name) for name in lacking), each) for each in self.movable_on(row)]
        sized = [each for each in sized if any(each[0])]
        needs = tuple(lacking.values())

        def share(size: tuple[int, ...]) -> float:
            return sum(amount / need for amount, need in zip(size, needs, strict=True))

        sized.sort(key=lambda each: -share(each[0]))
        kinds = [(size, kind_of(each)) for size, each in sized]
        found = list(_covers([size for size, _ in sized], kinds, needs, most))
        found.sort(key=lambda chosen: (len(chosen), sum(share(sized[at][0]) for at in chosen)))
        return [tuple(sized[at][1] for at in chosen) for chosen in found[:_MOST_SETS]]

    def by_filters(self, pod: Pod, row: int) -> Victims | None:
        """One set that the filters accept, for when ports, devices or anti-affinity are in the way. None if none is."""
        cluster = self._cluster
        candidates = {each.key: each for each in (*self._repelling(pod, row), *self.movable_on(row))}

        def fits_without(pods: Sequence[Pod]) -> bool:
            with cluster.trial():
                for each in pods:
                    cluster.set_pod(each.key, None)
                return bool(self._engine.cycle(pod).feasible(pod)[row])

        victims = list(candidates.values())
        if not victims or not fits_without(victims):
            return None
        resource = self.scarcest(pod)
        for spared in sorted(victims, key=lambda each: charge(each, resource)):
            rest = [each for each in victims if each is not spared]
            if fits_without(rest):
                victims = rest
        return tuple(victims)

    def _repelling(self, pod: Pod, row: int) -> Iterator[Pod]:
        """The movable pods in the node's domains that the pod's required anti-affinity may select."""
        cluster = self._cluster
        for term in pod.spec.pod_terms:
            domain = cluster.nodes.labels[row].get(term.topology_key)
            if not (term.is_required_anti_affinity and term.selector and domain is not None):
                continue
            for name in sorted({name for _, nodes in cluster.pods.by_labels.selected(term.selector) for name in nodes}):
                if name in cluster.nodes.rows and cluster.nodes.labels_of(name).get(term.topology_key) == domain:
                    movable = self.movable_on(cluster.nodes.rows[name])
                    yield from (each for each in movable if term.selector.matches(each.labels))


def _requests(pod: Pod) -> list[tuple[str, int]]:
    return [(PODS, 1), *demand_of(pod.spec.resources).requests]


def _covers(
    sizes: list[tuple[int, ...]], kinds: Sequence[Hashable], needs: tuple[int, ...], most: int
) -> Iterator[tuple[int, ...]]:
    """Positions of up to `most` sizes that add up to `needs`, none of them spare. Shorter sets are looked for first.

    Of equal `kinds` the earlier is taken first, so no set is given twice in another guise.
    """
    partial: list[tuple[tuple[int, ...], tuple[int, ...]]] = [((), needs)]
    for _ in range(min(most, len(sizes))):
        longer = []
        for chosen, left in partial:
            tried = set()
            for at in range(chosen[-1] + 1 if chosen else 0, len(sizes)):
                if kinds[at] in tried or not any(size > 0 < need for size, need in zip(sizes[at], left, strict=True)):
                    continue
                tried.add(kinds[at])
                rest = tuple(need - size for need, size in zip(left, sizes[at], strict=True))
                if max(rest) > 0:
                    longer.append(((*chosen, at), rest))
                elif not any(all(r + s <= 0 for r, s in zip(rest, sizes[each], strict=True)) for each in chosen):
                    yield (*chosen, at)
        longer.sort(key=lambda each: sum(max(left, 0) / need for left, need in zip(each[1], needs, strict=True)))
        partial = longer[: max(1, _MOST_TRIES // len(sizes))]
