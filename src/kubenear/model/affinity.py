"""What a pod's spec says about where it goes: node affinity, pod affinity and topology spread."""

from msgspec import Struct

from kubenear.model.labels import Requirement, Selector


class NodeTerm(Struct, frozen=True, cache_hash=True):
    """Requirements on a node's labels and on its name. An empty or unparsable term matches no node."""

    labels: tuple[Requirement, ...] = ()
    names: tuple[Requirement, ...] = ()

    @property
    def fault(self) -> str | None:
        return next(filter(None, (requirement.fault for requirement in self.labels)), None)


Preferences = tuple[tuple[int, NodeTerm], ...]


class NodeAffinity(Struct, frozen=True, cache_hash=True):
    required: tuple[NodeTerm, ...] | None = None
    """Any one term is enough. None asks for nothing."""
    preferred: Preferences = ()


class PodTerm(Struct, frozen=True, cache_hash=True):
    """One term of inter-pod affinity or anti-affinity."""

    anti: bool
    weight: int
    """0 for a required term."""
    topology_key: str
    selector: Selector | None
    """None matches no pod."""
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    @property
    def is_required(self) -> bool:
        return self.weight == 0

    @property
    def is_required_affinity(self) -> bool:
        return self.weight == 0 and not self.anti

    @property
    def reads_namespace_labels(self) -> bool:
        return self.namespace_selector is not None and bool(self.namespace_selector.requirements)

    @property
    def is_required_anti_affinity(self) -> bool:
        return self.weight == 0 and self.anti


class Spread(Struct, frozen=True, cache_hash=True):
    """One topology spread constraint."""

    topology_key: str
    max_skew: int
    hard: bool
    selector: Selector | None = None
    min_domains: int = 1
    honor_node_affinity: bool = True
    honor_taints: bool = False
    match_label_keys: tuple[str, ...] = ()
