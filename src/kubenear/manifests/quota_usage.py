"""What a pod or a claim counts as in a ResourceQuota, and which quotas it counts in."""

from functools import lru_cache

from kubenear.model.labels import Labels, Requirement
from kubenear.model.pod import PodSpec
from kubenear.model.quantity import CPU, MEMORY, STORAGE, is_extended, is_hugepages
from kubenear.model.quotas import ONE_OBJECT
from kubenear.model.resources import Resources, container_totals, limit_totals
from kubenear.model.storage import Claim

Usage = dict[str, int]
"""In thousandths, by the names that a quota's `hard` may have. A shared one is never changed."""

COUNT_OF_PODS = "count/pods"
_MUST_BE_STATED = CPU, MEMORY


@lru_cache(maxsize=4096)
def usage_of_pod(resources: Resources) -> Usage:
    requests = container_totals(resources.containers, {}) | dict(resources.pod_requests)
    limits = limit_totals(resources.containers) | dict(resources.pod_limits)
    for name, millis in resources.overhead:
        requests[name] = requests.get(name, 0) + millis
        if limits.get(name):
            limits[name] += millis
    usage = {"pods": ONE_OBJECT, COUNT_OF_PODS: ONE_OBJECT}
    for name, millis in requests.items():
        usage[f"requests.{name}"] = millis
        if not is_extended(name):
            usage[name] = millis
    for name in (CPU, MEMORY, STORAGE):
        if name in limits:
            usage[f"limits.{name}"] = limits[name]
    return usage


def usage_of_claim(claim: Claim) -> Usage:
    usage = {"persistentvolumeclaims": ONE_OBJECT, "requests.storage": 1000 * claim.size_bytes}
    if claim.storage_class:
        usage |= {f"{claim.storage_class}.storageclass.storage.k8s.io/{name}": each for name, each in usage.items()}
    return usage | {"count/persistentvolumeclaims": ONE_OBJECT}


def unstated(resources: Resources) -> set[str]:
    """The items of a quota that the pod may not be counted in, since one of its containers has no amount for them."""
    if any(name in _MUST_BE_STATED or is_hugepages(name) for name, _ in resources.pod_requests):
        return set()
    missing = set()
    for container in resources.containers:
        for name in _MUST_BE_STATED:
            if name not in dict(container.requests):
                missing |= {name, f"requests.{name}"}
            if name not in dict(container.limits):
                missing.add(f"limits.{name}")
    return missing


def scopes_of_pod(spec: PodSpec, priority_class: str) -> Labels:
    """The pod's scopes as labels, for a quota's requirements to be matched against."""
    scopes = {
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating": "",
        "BestEffort" if _is_best_effort(spec.resources) else "NotBestEffort": "",
    }
    if priority_class:
        scopes["PriorityClass"] = priority_class
    if any(term.namespaces or term.namespace_selector is not None for term in spec.pod_terms):
        scopes["CrossNamespacePodAffinity"] = ""
    return Labels(scopes)


def scopes_of_claim(claim: Claim) -> Labels:
    return Labels({"VolumeAttributesClass": claim.attributes_class} if claim.attributes_class else {})


def is_about_claims(scope: Requirement) -> bool:
    return scope.key == "VolumeAttributesClass"


def _is_best_effort(resources: Resources) -> bool:
    amounts = [*resources.pod_requests, *resources.pod_limits]
    if not amounts:
        amounts = [each for container in resources.containers for each in (*container.requests, *container.limits)]
    return not any(millis for name, millis in amounts if name in (CPU, MEMORY))
