"""Finding the pod or the workload that a name on the command line means."""

from kubenear.api.loading import find_pod
from kubenear.inputs import Gathered
from kubenear.manifests.kinds import display
from kubenear.manifests.readers.workloads import Workload
from kubenear.model.diagnostic import Diagnostic, InputError, did_you_mean, quoted, some
from kubenear.model.pod import Pod

_SHORT = {
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "ReplicaSet": "rs",
    "ReplicationController": "rc",
    "Job": "job",
    "CronJob": "cj",
}
_KINDS = {word: kind for kind, short in _SHORT.items() for word in (short, kind.lower(), f"{kind.lower()}s")}


def _parts(wanted: str) -> tuple[str | None, str, str]:
    """The kind, the namespace and the name, from `KIND/NAME`, `KIND/NAMESPACE/NAME` or `NAMESPACE/KIND/NAME`."""
    *before, name = wanted.split("/")
    for index, word in enumerate(before):
        if kind := _KINDS.get(word.lower().partition(".")[0]):
            return kind, "/".join(before[:index] + before[index + 1 :]), name
    return None, "/".join(before), name


def find_subject(wanted: str, gathered: Gathered, anywhere: bool, workloads_first: bool = False) -> Workload | Pod:
    """`job/x` is a pod if a namespace named job has such a pod."""
    assert gathered.sources is not None
    kind, namespace, name = _parts(wanted)
    workloads = gathered.sources.workloads
    namesakes = {key: each for key, each in workloads.items() if key[2] == name and kind in (None, key[0])}
    found = [each for key, each in namesakes.items() if key[1] == (namespace or gathered.namespace)]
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
        fix = f"; did you mean {some(map(display, namesakes))}?"
    else:
        known = sorted({key[2] for key, each in workloads.items() if kind in (None, key[0]) and not each.owner})
        fix = did_you_mean(name, known[:5000]) or (f"; there are {some(known)}" if known else "")
    cause = f"{quoted(wanted)} is ambiguous" if found else f"there is no {kind or 'workload'} {quoted(name)}"
    raise InputError([*gathered.warnings, Diagnostic("error", cause + fix)])
