"""What the questions share: their keywords, reading the input, and finding the pod that is meant."""

import os
from collections.abc import Hashable, Iterable
from typing import TypedDict, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.engine.queries.missing_levels import missing_level_warnings
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.inputs import Gathered, InputOptions, Purpose, gather
from kubenear.inputs.files import FileReader
from kubenear.manifests.readers.field import Keep
from kubenear.model.diagnostic import Diagnostic, InputError, did_you_mean, quoted, some, suggestion
from kubenear.model.labels import as_int64
from kubenear.model.node_pools import NodesLike
from kubenear.model.pod import Pod
from kubenear.results.placement import Progress

Result = TypeVar("Result", bound=Struct)
StrPath = str | os.PathLike[str]
Files = StrPath | Iterable[StrPath]


class Keywords(TypedDict, total=False):
    """The keyword arguments of `plan` and `explain`. Each but `progress` is the command's option of that name."""

    recursive: bool
    namespace: str | None
    live: bool
    kubeconfig: StrPath | None
    context: str | None
    as_user: str | None
    as_groups: Iterable[str]
    matrix: StrPath | None
    levels: str | Iterable[str] | None
    config: StrPath | None
    kube_version: str | None
    enable_admission_plugins: str | Iterable[str] | None
    disable_admission_plugins: str | Iterable[str] | None
    add_nodes_like: str | Iterable[str] | None
    progress: Progress | None


def prepare(
    files: Files,
    keywords: Keywords,
    purpose: Purpose = Purpose.PLACEMENT,
    keep: Keep | None = None,
    other_namespaces: tuple[str, ...] = (),
    read: FileReader | None = None,
) -> tuple[Gathered, Engine]:
    """Read the input, and build an engine on it. Raises InputError or ClusterError."""
    if unknown := keywords.keys() - Keywords.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

    def path(given: StrPath | None) -> str | None:
        return None if given is None else os.fspath(given)

    as_groups = keywords.get("as_groups", ())
    levels = keywords.get("levels")
    if isinstance(levels, str):
        levels = [level.strip() for level in levels.split(",")]
    options = InputOptions(
        files=tuple(os.fspath(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)),
        recursive=keywords.get("recursive", False),
        namespace=keywords.get("namespace"),
        live=keywords.get("live", False),
        kubeconfig=path(keywords.get("kubeconfig")),
        context=keywords.get("context"),
        as_user=keywords.get("as_user"),
        as_groups=(as_groups,) if isinstance(as_groups, str) else tuple(as_groups),
        matrix=path(keywords.get("matrix")),
        levels=None if levels is None else tuple(levels),
        config=path(keywords.get("config")),
        kube_version=keywords.get("kube_version"),
        enable_admission_plugins=_names(keywords.get("enable_admission_plugins")),
        disable_admission_plugins=_names(keywords.get("disable_admission_plugins")),
        other_namespaces=other_namespaces,
        purpose=purpose,
        keep=keep,
        read=read,
    )
    gathered = gather(options, keywords.get("progress"))
    gathered.inventory.node_sources += tuple(
        _nodes_like(each, gathered) for each in dict.fromkeys(_names(keywords.get("add_nodes_like")))
    )
    return gathered, Engine(Cluster(gathered.inventory, gathered.rules.levels), gathered.rules.profiles)


def _names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given or ()
    return tuple(name.strip() for name in names if name.strip())


def _nodes_like(given: str, gathered: Gathered) -> NodesLike:
    """Read `NODE` or `NODE=COUNT`. Raises InputError."""
    name, has_count, count = given.removeprefix("node/").partition("=")
    known, most = [node.name for node in gathered.inventory.nodes], as_int64(count)
    if has_count and (most is None or most < 0):
        problem = f"{quoted(count)} is not a number of nodes; write NODE or NODE=COUNT"
    elif name not in known:
        problem = f"there is no node {quoted(name)}{did_you_mean(name, known)}"
    else:
        return NodesLike(name, most)
    raise InputError([*gathered.warnings, Diagnostic("error", problem, field="--add-nodes-like")])


def load_context(
    files: Files,
    keywords: Keywords,
    keep: Keep,
    purpose: Purpose = Purpose.PLACEMENT,
    other_namespaces: tuple[str, ...] = (),
    read: FileReader | None = None,
) -> tuple[Gathered, AdviceContext]:
    gathered, engine = prepare(files, keywords, purpose, keep, other_namespaces, read)
    assert gathered.sources is not None
    return gathered, AdviceContext(engine, gathered.inventory.pods, gathered.sources)


def warnings_of(gathered: Gathered, engine: Engine) -> tuple[Diagnostic, ...]:
    ambiguous = engine.cluster.network.warnings() if gathered.inventory.matrix else []
    return (*gathered.warnings, *(Diagnostic("warning", message) for message in ambiguous))


def finished(result: Result, gathered: Gathered, engine: Engine) -> Result:
    """The result with the input's warnings and with the release that was followed."""
    warnings = (*warnings_of(gathered, engine), *missing_level_warnings(engine.cluster, gathered.inventory.pods))
    return replace(result, warnings=warnings, kube_version=engine.cluster.release.name)


def find_pod(wanted: str, gathered: Gathered, anywhere: bool) -> Pod:
    """A bare name that the default namespace lacks may be in one other. kubectl's `pod/NAME` is understood."""
    namespace, _, name = wanted.rpartition("/")
    namesakes = {pod.namespace: pod for pod in gathered.inventory.pods if pod.name == name}
    if namespace in ("pod", "pods", "po") and namespace not in namesakes:
        namespace = ""
    if (namespace or gathered.namespace) in namesakes:
        return namesakes[namespace or gathered.namespace]
    if len(namesakes) == 1 and anywhere and not namespace:
        return namesakes.popitem()[1]
    if namesakes:
        fix: str | None = f"did you mean {some(pod.key for pod in namesakes.values())}?"
    else:
        fix = _pending_pod_hint(f"{namespace or gathered.namespace}/{name}", gathered.inventory.pods)
    raise InputError([*gathered.warnings, Diagnostic("error", f"there is no pod {quoted(wanted)}").with_fix(fix)])


def _pending_pod_hint(key: str, pods: Iterable[Pod]) -> str | None:
    pending = [pod.key for pod in pods if pod.pending]
    if not pending:
        return None
    return suggestion(key, pending[:5000]) or f"the pending ones are {some(pending)}"


def only_pod(gathered: Gathered) -> Pod:
    """The pod that is meant when none is named: the first pending one, if all are replicas of one another.

    The cluster's own pending pods count only if the files have none. Raises InputError.
    """
    pending = [pod for pod in gathered.inventory.pods if pod.pending]
    pending = [pod for pod in pending if pod.key not in gathered.served_pods] or pending
    first_of_each: dict[Hashable, Pod] = {}
    for pod in pending:
        first_of_each.setdefault(_replica_key(pod), pod)
    if len(first_of_each) == 1:
        return pending[0]
    names = some(sorted(pod.key for pod in first_of_each.values()))
    cause = f"the pending pods differ; name one, such as {names}" if pending else "no pod is pending; give one with -f"
    raise InputError([*gathered.warnings, Diagnostic("error", cause)])


def _replica_key(pod: Pod) -> Hashable:
    """Equal for the replicas of one template. It leaves out labels and volumes, which controllers set pod by pod.

    It only tells whether a user has to name a pod. Pods with equal keys may fit different nodes, so no result may be
    cached under it.
    """
    return pod.namespace, pod.network, replace(pod.spec, volumes=None)
