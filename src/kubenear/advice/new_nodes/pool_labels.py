"""The labels that Karpenter could give a new node of a NodePool, to suit one pod."""

from collections.abc import Iterator
from functools import cache
from itertools import islice, product

from kubenear.advice.starting.platform import ARCH, OS
from kubenear.advice.words import all_asked, either
from kubenear.engine.state.cluster import Cluster
from kubenear.model.diagnostic import did_you_mean
from kubenear.model.labels import HOSTNAME, REGION, ZONE, Operator, Requirement, Selector, as_int64
from kubenear.model.node_pools import NodePool
from kubenear.model.pod import Pod

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_CAPACITY_TYPE = "karpenter.sh/capacity-type"
_ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
    "topology.disk.csi.azure.com/zone": ZONE,
    "topology.gke.io/zone": ZONE,
}
_ALL_VALUES = {OS: ("linux",), ARCH: ("amd64", "arm64"), _CAPACITY_TYPE: ("on-demand", "spot", "reserved")}
"""For these keys, all that a pool offers if it does not list the values."""
_WELL_KNOWN = {ZONE, REGION, INSTANCE_TYPE, "node.kubernetes.io/windows-build", *_ALL_VALUES}
_OTHER_PROVIDER_DOMAINS = {"karpenter.k8s.aws": "topology.k8s.aws", "karpenter.azure.com": "kubernetes.azure.com"}
_ANY_VALUE = "any"
_MOST_CHOICES = 32

Needs = tuple[Requirement, ...]


def canonical(key: str) -> str:
    return _ALIASES.get(key, key)


def needs_of(cluster: Cluster, pod: Pod) -> list[Needs]:
    """The sets of requirements on labels, any one of which meets the pod's selectors and reaches its volumes."""
    storage, all_terms = cluster.storage, [pod.spec.node_affinity.required]
    by_labels = Selector.of(pod.spec.node_selector).requirements
    for name in pod.claims:
        claim = storage.claims.get((pod.namespace, name))
        if claim and (volume := storage.volumes.get(claim.volume)):
            all_terms.append(volume.affinity)
            zonal = {key: value for key, value in volume.labels.items() if canonical(key) in (ZONE, REGION)}
            by_labels += tuple(Requirement(key, Operator.IN, tuple(value.split("__"))) for key, value in zonal.items())
        elif claim and (storage_class := storage.classes.get(claim.storage_class or "")):
            all_terms.append(storage_class.topologies)
    choices = islice(product(*filter(None, all_terms)), _MOST_CHOICES)
    return [(*by_labels, *(each for term in terms for each in term.labels)) for terms in choices]


class PoolLabels:
    """Karpenter sets a label only if the pool names it, or if it is one that it or its cloud provider knows."""

    def __init__(self, cluster: Cluster, pool: NodePool) -> None:
        self._pool = pool
        self._present = [node.labels for node in cluster.nodes.nodes]
        self._on_nodes = cache(self._values_on_nodes)
        self._own = (*pool.requirements, *Selector.of(pool.labels).requirements)

    def choices(self, pod: Pod, needs: Needs) -> Iterator[dict[str, str]]:
        """Label sets that meet both the pool and the needs: one for each domain of the pod's topology keys."""
        varied = [each.topology_key for each in pod.spec.spread if each.hard]
        varied += [each.topology_key for each in pod.spec.pod_terms if each.is_required]
        written = [*(each.key for each in (*self._own, *needs)), *varied, *_ALL_VALUES, ZONE]
        # Another pod's anti-affinity, or a free volume, may make the zone matter too.
        all_domains = {ZONE, *map(canonical, varied)}
        options = {}
        for key in dict.fromkeys(canonical(each) for each in written):
            values = self._values(key, needs)
            options[key] = values if key in all_domains else values[:1]
        for chosen in islice(product(*options.values()), _MOST_CHOICES):
            labels = {key: value for key, value in zip(options, chosen, strict=True) if value is not None}
            yield labels | {alias: labels[key] for alias, key in _ALIASES.items() if key in labels}

    def conflict(self, needs: Needs) -> str | None:
        """Why no node of the pool meets the needs, as a clause. None if one can."""
        for key in dict.fromkeys(canonical(each.key) for each in (*needs, *self._own)):
            if self._values(key, needs):
                continue
            own, asked = _on(key, self._own), all_asked(_on(key, needs))
            if not asked:
                return f"its requirements on {key} contradict each other"
            if key == HOSTNAME:
                return f"the pod or its volume needs {asked}, which no new node has"
            if own:
                return f"it has {all_asked(own)}, and the pod needs {asked}"
            if key in _ALL_VALUES:
                return f"its nodes have {key} {either(_ALL_VALUES[key])}, and the pod needs {asked}"
            if self._is_set(key):
                return f"no value of {key} meets {asked}"
            hint = did_you_mean(key, sorted({*_WELL_KNOWN, *(each.key for each in self._own)}))
            return f"the pod needs {asked}, and the pool does not define that label{hint}"
        return None

    def unconfirmed(self, needs: Needs) -> list[Requirement]:
        """The needs that only the cloud can confirm: the pool lists no values for them, and no node meets them."""
        return [
            each
            for each in needs
            if canonical(each.key) not in _ALL_VALUES and not each.accepts(None)
            if self._is_well_known(canonical(each.key)) and not _listed(_on(canonical(each.key), self._own))
            if not any(map(each.accepts, self._on_nodes(canonical(each.key))))
        ]

    def _is_well_known(self, key: str) -> bool:
        provider = self._pool.provider
        return key in _WELL_KNOWN or key.partition("/")[0] in (provider, _OTHER_PROVIDER_DOMAINS.get(provider))

    def _is_set(self, key: str) -> bool:
        return self._is_well_known(key) or bool(_on(key, self._own))

    def _values(self, key: str, needs: Needs) -> list[str | None]:
        """The values that both allow. None stands for a node without the label."""
        own, asked = _on(key, self._own), _on(key, needs)
        candidates: list[str | None]
        if key == HOSTNAME:
            return [None] if all(each.accepts("a new node") for each in asked) else []
        if not self._is_set(key):
            candidates = [None]
        elif listed := _listed(own) or _ALL_VALUES.get(key):
            candidates = list(listed)
        else:
            candidates = [*self._on_nodes(key), *_listed(asked), *_beside_bounds([*own, *asked])]
        allowed = [value for value in dict.fromkeys(candidates) if all(each.accepts(value) for each in own + asked)]
        if allowed or not self._is_set(key) or _listed(own) or key in _ALL_VALUES:
            return allowed
        unnamed = (_ANY_VALUE,) if key in _WELL_KNOWN else (None, _ANY_VALUE)
        return [value for value in unnamed if all(each.accepts(value) for each in own + asked)]

    def _values_on_nodes(self, key: str) -> list[str]:
        """Of the nodes that there were before any was added."""
        return sorted({labels[key] for labels in self._present if key in labels})


def _on(key: str, requirements: Needs) -> list[Requirement]:
    return [each for each in requirements if canonical(each.key) == key]


def _listed(requirements: list[Requirement]) -> list[str]:
    return [value for each in requirements if each.operator is Operator.IN for value in each.values]


def _beside_bounds(requirements: list[Requirement]) -> Iterator[str]:
    for each in requirements:
        if each.operator in (Operator.GT, Operator.LT) and (bound := as_int64(each.values[0])) is not None:
            yield str(bound + 1 if each.operator is Operator.GT else bound - 1)
