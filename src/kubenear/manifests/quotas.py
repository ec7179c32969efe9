"""The ResourceQuota admission plugin: what each quota has used, and which new objects it still lets through."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from kubenear.manifests import quota_usage
from kubenear.manifests.quota_usage import Usage
from kubenear.model.identity import PERSISTENT_VOLUME_CLAIM, POD, Identity
from kubenear.model.labels import Labels, Selector
from kubenear.model.pod import Pod
from kubenear.model.quotas import ONE_OBJECT, ResourceQuota, quantity_text
from kubenear.model.refusal import Refusal
from kubenear.model.storage import Claim


class _Charge(NamedTuple):
    """What one object counts as, and in which quotas."""

    usage: Usage
    quotas: list[ResourceQuota]


def refused(pod: Pod, refusal: Refusal | None) -> Pod:
    """The pod marked as one that would not be created, which the engine gives no node. None takes the mark off."""
    if refusal == pod.spec.refusal:
        return pod
    return replace(pod, spec=replace(pod.spec, refusal=refusal), node="" if refusal else pod.node)


class QuotaLedger:
    """Counts the objects that exist against the quotas of their namespaces. Pods must have been through `Admission`.

    A pod counts whether or not it has a node. One that is terminating does not, since its controller tries again.
    """

    def __init__(self, quotas: Iterable[ResourceQuota], default_priority_class: str = "") -> None:
        self.by_namespace: dict[str, list[ResourceQuota]] = {}
        for quota in sorted(quotas, key=lambda each: each.name):
            self.by_namespace.setdefault(quota.namespace, []).append(quota)
        self._default_priority_class = default_priority_class
        self._used: Counter[tuple[str, str, str]] = Counter()
        """By a quota's namespace and name, and an item of its `hard`."""
        self._peaks: Counter[tuple[str, str, str]] | None = None
        self._charges: dict[Identity, _Charge] = {}
        self._undo: list[tuple[Identity, _Charge | None]] | None = None

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, every change made inside. Trials nest."""
        outer, steps = self._undo, list[tuple[Identity, _Charge | None]]()
        self._undo = steps
        try:
            yield
        finally:
            self._undo = None
            for identity, charge in reversed(steps):
                self._set(identity, charge)
            self._undo = outer

    @contextmanager
    def imagining(self, changed: Iterable[ResourceQuota]) -> Iterator[None]:
        """Inside, these stand for the quotas of their names. They may differ from those only in their amounts."""
        real, by_name = self.by_namespace, {(each.namespace, each.name): each for each in changed}
        self.by_namespace = {
            namespace: [by_name.get((namespace, each.name), each) for each in own] for namespace, own in real.items()
        }
        try:
            yield
        finally:
            self.by_namespace = real

    @contextmanager
    def recording_peaks(self) -> Iterator[Counter[tuple[str, str, str]]]:
        """Give the most that new objects bring each item to inside, by a quota's namespace and name and the item."""
        self._peaks = Counter()
        try:
            yield self._peaks
        finally:
            self._peaks = None

    def create(self, pod: Pod) -> Pod:
        """Ask to create the pod, in place of any of its name, and count it unless it is refused.

        The pod that is returned has the reason, if there is one, as its `spec.refusal`. A quota's earlier refusal of
        it is forgotten, and any other stands.
        """
        self.delete(pod)
        if pod.spec.refusal and not pod.spec.refusal.is_shortage:
            return pod
        pod = refused(pod, self.refusal(pod))
        self.add(pod)
        return pod

    def add(self, pod: Pod) -> None:
        """Count a pod that exists, whatever the quotas allow. A refused pod does not exist."""
        if pod.namespace in self.by_namespace:
            is_gone = pod.spec.refusal or pod.finished or pod.terminating
            self._set(Identity(POD, pod.namespace, pod.name), None if is_gone else self._charge_of_pod(pod))

    def delete(self, pod: Pod) -> None:
        """Stop counting the pod of this name, if it is counted."""
        if pod.namespace in self.by_namespace:
            self._set(Identity(POD, pod.namespace, pod.name), None)

    def refusal(self, pod: Pod) -> Refusal | None:
        """Why the quotas would refuse one more pod like this. Nothing is changed."""
        if pod.namespace not in self.by_namespace:
            return None
        return self.unstated(pod) or self._shortage(self._charge_of_pod(pod), "the pod")

    def unstated(self, pod: Pod) -> Refusal | None:
        """The refusal of a pod that lacks a request or a limit which a quota needs, however much of it is left."""
        for quota in self._charge_of_pod(pod).quotas:
            if names := sorted(quota.hard.keys() & quota_usage.unstated(pod.spec.resources)):
                items = " and ".join(names)
                return Refusal(
                    "quota",
                    f"failed quota: {quota.name}: must specify {','.join(names)}",
                    f"ResourceQuota {quota.name} counts {items}, which not every container of the pod states",
                    f"give every container {items}, init containers too, or add a LimitRange with defaults",
                    ("containers",),
                )
        return None

    def room(self, pod: Pod) -> int | None:
        """How many more pods like this the quotas allow. None if they set no limit."""
        if self.unstated(pod):
            return 0
        usage, quotas = self._charge_of_pod(pod)
        counts = [self._left(quota, name) // usage[name] for quota in quotas for name in quota.hard if usage.get(name)]
        return max(0, min(counts)) if counts else None

    def create_claim(self, claim: Claim) -> Refusal | None:
        """Count a new claim, or say why it is refused. One of its name that is counted already stays as it is."""
        identity = Identity(PERSISTENT_VOLUME_CLAIM, claim.namespace, claim.name)
        return self._create(identity, self._charge_of_claim(claim), "the claim")

    def add_claim(self, claim: Claim) -> None:
        self._set(Identity(PERSISTENT_VOLUME_CLAIM, claim.namespace, claim.name), self._charge_of_claim(claim))

    def create_object(self, identity: Identity, plural: str) -> Refusal | None:
        """As `create_claim`, for an object that only `count/PLURAL.GROUP` limits."""
        return self._create(identity, self._charge_of_object(identity, plural), f"the {identity.kind}")

    def add_object(self, identity: Identity, plural: str) -> None:
        self._set(identity, self._charge_of_object(identity, plural))

    def count_unseen(self, quota: ResourceQuota) -> Usage:
        """Count, and return, how far the quota's status is above what has been added."""
        unseen = {}
        for name in quota.hard:
            key = quota.namespace, quota.name, name
            if quota.used.get(name, 0) > self._used[key]:
                unseen[name] = quota.used[name] - self._used[key]
                self._used[key] = quota.used[name]
        return unseen

    def _create(self, identity: Identity, charge: _Charge, noun: str) -> Refusal | None:
        if identity in self._charges:
            return None
        refusal = self._shortage(charge, noun)
        if refusal is None:
            self._set(identity, charge)
        return refusal

    def _charge_of_pod(self, pod: Pod) -> _Charge:
        priority_class = pod.spec.priority_class or ("" if pod.uid else self._default_priority_class)
        quotas = self._matching(pod.namespace, quota_usage.scopes_of_pod(pod.spec, priority_class), is_claim=False)
        return _Charge(quota_usage.usage_of_pod(pod.spec.resources), quotas)

    def _charge_of_claim(self, claim: Claim) -> _Charge:
        quotas = self._matching(claim.namespace, quota_usage.scopes_of_claim(claim), is_claim=True)
        return _Charge(quota_usage.usage_of_claim(claim), quotas)

    def _charge_of_object(self, identity: Identity, plural: str) -> _Charge:
        quotas = [each for each in self.by_namespace.get(identity.namespace, ()) if not each.scopes]
        return _Charge({f"count/{plural}.{identity.kind.group}".rstrip("."): ONE_OBJECT}, quotas)

    def _matching(self, namespace: str, scopes: Labels, is_claim: bool) -> list[ResourceQuota]:
        found = []
        for quota in self.by_namespace.get(namespace, ()):
            is_of_kind = all(quota_usage.is_about_claims(each) == is_claim for each in quota.scopes)
            if is_of_kind and Selector(quota.scopes).matches(scopes):
                found.append(quota)
        return found

    def _left(self, quota: ResourceQuota, name: str) -> int:
        return quota.hard[name] - self._used[quota.namespace, quota.name, name]

    def _shortage(self, charge: _Charge, noun: str) -> Refusal | None:
        for quota in charge.quotas:
            asked = [name for name in sorted(quota.hard) if charge.usage.get(name)]
            if short := [name for name in asked if charge.usage[name] > self._left(quota, name)]:
                used = {name: self._used[quota.namespace, quota.name, name] for name in short}
                return _exceeded(quota, used, charge.usage, noun)
        return None

    def _set(self, identity: Identity, charge: _Charge | None) -> None:
        old = self._charges.pop(identity, None)
        if charge:
            self._charges[identity] = charge
        if self._undo is not None:
            self._undo.append((identity, old))
        if old:
            self._count(old, -1)
        if charge:
            self._count(charge, 1)

    def _count(self, charge: _Charge, sign: int) -> None:
        for quota in charge.quotas:
            for name in quota.hard:
                key, change = (quota.namespace, quota.name, name), sign * charge.usage.get(name, 0)
                self._used[key] += change
                if self._peaks is not None and change > 0:
                    self._peaks[key] = max(self._peaks[key], self._used[key])


def _exceeded(quota: ResourceQuota, used: Usage, asked: Usage, noun: str) -> Refusal:
    """`used` has only the items of which too little is left."""

    def listed(amounts: Usage) -> str:
        return ",".join(f"{name}={quantity_text(name, amounts[name])}" for name in used)

    clauses = []
    for name in used:
        hard, in_use, needed = (quantity_text(name, each[name]) for each in (quota.hard, used, asked))
        clauses.append(f"{name}: {hard} ({in_use} in use, and {noun} needs {needed})")
    return Refusal(
        "quota",
        f"exceeded quota: {quota.name}, requested: {listed(asked)}, "
        f"used: {listed(used)}, limited: {listed(quota.hard)}",
        f"ResourceQuota {quota.name} allows {' and '.join(clauses)}",
        f"raise {' and '.join(used)} in ResourceQuota {quota.name}, or use less in namespace {quota.namespace}",
        is_shortage=True,
    )
