"""Finding the kinds that an input lacks, and saying what would supply each."""

from collections.abc import Iterable

from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.manifests.kinds import KINDS, Watched
from kubenear.manifests.typed_objects import TypedObjects
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.gaps import Gaps
from kubenear.model.identity import NODE, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, POD, GroupKind
from kubenear.model.storage import Volume


def resource_name(kind: GroupKind) -> str:
    """The kind as `kubectl get` and `kubectl create clusterrole --resource` take it."""
    return f"{KINDS[kind].plural}.{kind.group}".rstrip(".")


def absent_kinds(objects: TypedObjects) -> tuple[GroupKind, ...]:
    """For an input of files alone. A pod gets a node only once its claims exist and have their volumes."""
    if any(isinstance(each, Volume) for each in objects.others) and objects.claims:
        return ()
    in_use = {(pod.namespace, name) for pod in objects.pods if pod.spec.volumes and pod.node for name in pod.claims}
    if not objects.claims:
        return (PERSISTENT_VOLUME_CLAIM,) if in_use else ()
    is_bound_in_use = any(each.bound and (each.namespace, each.name) in in_use for each in objects.claims)
    return (PERSISTENT_VOLUME,) if is_bound_in_use else ()


def supply(gaps: Gaps, kind: GroupKind) -> str:
    """What the user can do so that the objects of a hidden kind are read."""
    if kind in gaps.absent:
        return "add them with `kubectl get pvc,pv,storageclass -A -o json`, or use --live or a snapshot"
    return f"that takes a ClusterRole with the verb list on {resource_name(kind)}"


def warnings_of_gaps(gaps: Gaps) -> list[Diagnostic]:
    """A warning for each thing that may not be listed, with the right that is needed.

    The matrix's kinds are left out, since their stand-in reports the fault itself. So are training jobs' kinds: their
    pods are read all the same, and one that needs its job says so.
    """
    warnings = []
    if NODE in gaps.forbidden:
        warnings.append(_warning("you may not list nodes, so nothing is known of where pods fit", supply(gaps, NODE)))
    if gaps.confined:
        place = f"namespace {', '.join(gaps.namespaces)}"
        if POD in gaps.confined:
            problem = (
                f"you may list pods only in {place}, so nodes look emptier than they are, and a pod that fits may not"
            )
            warnings.append(_warning(problem, f"{supply(gaps, POD)} and on the workloads"))
        elif names := _names(gaps.confined):
            problem = f"you may list {names} only in {place}; the answer takes it that there are none elsewhere"
            warnings.append(_warning(problem, "to read them all takes a ClusterRole with the verb list on them"))
    if names := _names(kind for kind in gaps.forbidden if kind != NODE):
        problem = f"you may not list {names}; the answer takes it that there are none, or says that it cannot tell"
        warnings.append(_warning(problem, "to read them takes a ClusterRole with the verb list on them"))
    return warnings


def _names(kinds: Iterable[GroupKind]) -> str:
    training = {controller.kind for controller in CONTROLLERS if controller.has_roles}
    named = [kind for kind in kinds if kind not in training and KINDS[kind].watched is not Watched.FOR_MATRIX]
    return ", ".join(map(resource_name, named))


def _warning(problem: str, fix: str) -> Diagnostic:
    return Diagnostic("warning", problem).with_fix(fix)
