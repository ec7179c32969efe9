"""Finding the pod or the workload that a name on the command line means."""

from kubenear.api.loading import find_pod
from kubenear.inputs import Gathered
from kubenear.manifests.controllers.base import Controller, Workload
from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.model.diagnostic import Diagnostic, InputError, did_you_mean, quoted, some
from kubenear.model.identity import GroupKind
from kubenear.model.pod import Pod


def _controller_named(word: str) -> Controller | None:
    """As kubectl takes a kind: its name, its plural or its short name, perhaps with `.GROUP` or `.VERSION.GROUP`."""
    name, _, qualifier = word.lower().partition(".")
    named = [each for each in CONTROLLERS if name in (each.kind.kind.lower(), each.plural, each.short_name)]
    for each in named:
        if qualifier in (each.kind.group, f"{each.version}.{each.kind.group}"):
            return each
    return named[0] if named else None


def _parts(wanted: str) -> tuple[GroupKind | None, str, str]:
    """The kind, the namespace and the name, from `KIND/NAME`, `KIND/NAMESPACE/NAME` or `NAMESPACE/KIND/NAME`."""
    *before, name = wanted.split("/")
    for index, word in enumerate(before):
        if controller := _controller_named(word):
            return controller.kind, "/".join(before[:index] + before[index + 1 :]), name
    return None, "/".join(before), name


def find_subject(wanted: str, gathered: Gathered, anywhere: bool, workloads_first: bool = False) -> Workload | Pod:
    """`job/x` is a pod if a namespace named job has such a pod."""
    assert gathered.sources is not None
    kind, namespace, name = _parts(wanted)
    workloads = gathered.sources.workloads
    namesakes = {key: each for key, each in workloads.items() if key.name == name and kind in (None, key.kind)}
    found = [each for key, each in namesakes.items() if key.namespace == (namespace or gathered.namespace)]
    found = found or ([*namesakes.values()] if anywhere and not namespace else [])
    if not (workloads_first and found):
        try:
            return find_pod(wanted.removeprefix("Pod/") if wanted.count("/") == 2 else wanted, gathered, anywhere)
        except InputError:
            if not (kind or workloads_first):
                raise
    if len(found) == 1:
        return found[0]
    if namesakes:
        fix = f"; did you mean {some(map(str, namesakes))}?"
    else:
        known = sorted({key.name for key, each in workloads.items() if kind in (None, key.kind) and not each.owner})
        fix = did_you_mean(name, known[:5000]) or (f"; there are {some(known)}" if known else "")
    cause = (
        f"{quoted(wanted)} is ambiguous" if found else f"there is no {kind.kind if kind else 'workload'} {quoted(name)}"
    )
    raise InputError([*gathered.warnings, Diagnostic("error", cause + fix)])
