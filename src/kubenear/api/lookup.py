"""Finding the pod or the workload that a name on the command line means."""

from kubenear.api.loading import find_pod
from kubenear.inputs import Gathered
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.registry import CONTROLLERS, owner_identity
from kubenear.model.diagnostic import Diagnostic, InputError, plural, quoted, some, suggestion
from kubenear.model.identity import GroupKind
from kubenear.model.pod import Pod


def _kinds_named(word: str) -> list[GroupKind]:
    """As kubectl takes a kind: its name, its plural or its short name, perhaps with `.GROUP` or `.VERSION.GROUP`.

    Without a group there may be several, as with `job`. Kubernetes' own comes first.
    """
    name, _, qualifier = word.lower().partition(".")
    named = [each for each in CONTROLLERS if name in (each.kind.kind.lower(), each.plural, each.short_name)]
    for each in named:
        if qualifier in (each.kind.group, f"{each.version}.{each.kind.group}"):
            return [each.kind]
    return [each.kind for each in named]


def _parts(wanted: str) -> tuple[list[GroupKind], str, str]:
    """The kinds, the namespace and the name, from `KIND/NAME`, `KIND/NAMESPACE/NAME` or `NAMESPACE/KIND/NAME`."""
    *before, name = wanted.split("/")
    for index, word in enumerate(before):
        if kinds := _kinds_named(word):
            return kinds, "/".join(before[:index] + before[index + 1 :]), name
    return [], "/".join(before), name


def find_subject(wanted: str, gathered: Gathered, anywhere: bool, workloads_first: bool = False) -> Workload | Pod:
    """The pod or workload with this name. With `anywhere`, a name without a namespace may be in any one namespace.

    Unless `workloads_first`, a pod goes first: `job/x` is a pod if a namespace named job has such a pod.
    Raises InputError.
    """
    assert gathered.sources is not None
    kinds, namespace, name = _parts(wanted)
    kind = kinds[0] if kinds else None
    of_kind = [each for key, each in gathered.sources.workloads.items() if key.kind in kinds or not kinds]
    found = _workloads_named(of_kind, namespace or gathered.namespace, name, anywhere and not namespace)
    found = [each for each in found if each.controller.kind == kind] or found
    if not kinds:
        found = _outermost(found)
    if not (workloads_first and found):
        try:
            return find_pod(wanted.removeprefix("Pod/") if wanted.count("/") == 2 else wanted, gathered, anywhere)
        except InputError:
            if not found and (operated := _of_operator(wanted, gathered, anywhere)):
                return operated
            if not (kind or workloads_first):
                raise
    if len(found) == 1:
        return found[0]
    cause = f"{quoted(wanted)} is ambiguous" if found else f"there is no {kind or 'workload'} {quoted(name)}"
    raise InputError([*gathered.warnings, Diagnostic("error", cause).with_fix(_workload_hint(of_kind, name))])


def _of_operator(wanted: str, gathered: Gathered, anywhere: bool) -> Workload | Pod | None:
    """For `KIND/NAME` of an operator's custom resource, the workload or the pod below it. A pending one comes first."""
    assert gathered.sources is not None
    *before, name = wanted.split("/")
    words = {word.lower().partition(".")[0] for word in before}
    below = []
    for pod in gathered.inventory.pods:
        top = gathered.sources.operator_of(pod) if pod.owner and not pod.finished else None
        if top is None or top.name != name or words.isdisjoint((top.kind.kind.lower(), plural(top.kind.kind.lower()))):
            continue
        if pod.namespace in before if len(before) > 1 else (anywhere or pod.namespace == gathered.namespace):
            below.append(pod)
    if not below:
        return None
    first = min(below, key=lambda pod: (pod.namespace != gathered.namespace, not pod.pending))
    return gathered.sources.workload_of(first) or first


def namespaces_in(wanted: str) -> tuple[str, ...]:
    """The namespace that a name on the command line gives, if it gives one."""
    _, namespace, _ = _parts(wanted)
    return tuple(word for word in namespace.split("/") if word and word.lower() not in ("pod", "pods", "po"))


def _workloads_named(workloads: list[Workload], namespace: str, name: str, or_elsewhere: bool) -> list[Workload]:
    namesakes = [each for each in workloads if each.name == name]
    in_namespace = [each for each in namesakes if each.namespace == namespace]
    return namesakes if or_elsewhere and not in_namespace else in_namespace


def _outermost(workloads: list[Workload]) -> list[Workload]:
    """Without those that another of them owns, as a LeaderWorkerSet owns a StatefulSet of its own name."""
    identities = {each.identity for each in workloads}
    return [each for each in workloads if not (each.owner and owner_identity(each.owner, each.namespace) in identities)]


def _workload_hint(workloads: list[Workload], name: str) -> str | None:
    namesakes = [str(each.identity) for each in workloads if each.name == name]
    if namesakes:
        return f"did you mean {some(namesakes)}?"
    known = sorted({each.name for each in workloads if not each.owner})
    if not known:
        return None
    return suggestion(name, known[:5000]) or f"there are {some(known)}"
