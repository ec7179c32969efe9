"""Finding kubeconfig files, reading them in every encoding and syntax, and merging them as kubectl does."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kubenear.kube.kubeconfig_entries import Cluster, Context, Origin, Selection, User
from kubenear.manifests.syntax.parsing import parse
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError, Diagnostic, did_you_mean, quoted

T = TypeVar("T")

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_NOUNS = ("cluster", "context", "user")


def find_kubeconfigs(access: ClusterAccess) -> list[Path]:
    """The files to merge. There are none if the service account of the pod that this runs in is to be used."""
    listed = os.environ.get("KUBECONFIG")
    if access.kubeconfig:
        wanted = [access.kubeconfig]
    elif listed:
        wanted = [path for path in listed.split(os.pathsep) if path]
    else:
        wanted = [str(Path("~", ".kube", "config"))]
    # Unlike pathlib's, these two raise nothing for an account without a home, or a directory that it may not enter.
    wanted = [os.path.expanduser(path) for path in wanted]  # noqa: PTH111
    found = [Path(path) for path in wanted if os.path.exists(path)]  # noqa: PTH110
    in_a_pod = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not found and (access.kubeconfig or access.context or listed or not in_a_pod):
        advice = "" if access.kubeconfig else "; give one with --kubeconfig or, to ask about files, the Nodes with -f"
        raise ClusterError(f"there is no kubeconfig at {', '.join(wanted)}{advice}")
    return found


def select(files: Sequence[Path], context_name: str | None) -> Selection:
    """The entries of that context, or of the current one. Mistakes in the other entries do not matter."""
    if not files:
        return _in_cluster()
    merged = _Merged(files)
    context_name = context_name or merged.current_context
    if not context_name:
        raise ClusterError(f"{files[0]}: no context is current; choose one with --context")
    context, _ = merged.entry("context", context_name, Context)
    cluster, cluster_origin = merged.entry("cluster", context.cluster, Cluster)
    # A server over plain HTTP, such as `kubectl proxy`, needs no user.
    if merged.has("user", context.user) or (context.user and cluster.server.startswith("https:")):
        user, user_origin = merged.entry("user", context.user, User)
    else:
        user, user_origin = User(), Origin(f"{files[0]}: the context {quoted(context_name)}", files[0])
    return Selection(context_name, context.namespace or "default", cluster, cluster_origin, user, user_origin)


def read_kubeconfig(file: Path) -> dict[str, Any]:
    """The file's first document, as it is written. An empty file gives an empty mapping."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise _unusable(file, str(error.strerror)) from error
    documents = []
    for each in parse(data, str(file))[0]:
        if isinstance(each, Diagnostic):
            raise _unusable(file, f"line {each.line}: {each.message}" if each.line else each.message)
        documents.append(each.value)
    config = documents[0] if documents else {}
    if not isinstance(config, dict):
        raise _unusable(file, "it lacks the clusters, contexts and users that one has")
    return config


def named_entries(config: dict[str, Any], noun: str, file: Path) -> dict[str, Any]:
    """One file's clusters, contexts or users by name. The values are parts of `config`, not copies."""
    listed = config.get(f"{noun}s") or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise _unusable(file, f"its {noun}s must be a list of entries, each with a name and a {noun}")
    entries: dict[str, Any] = {}
    for each in listed:
        entries.setdefault(str(each.get("name") or ""), each.get(noun) or {})
    return entries


def decoded(written: Any, kind: type[T], origin: Origin) -> T:
    """An entry as a value of its type. An error names the field, and never shows a token or a key."""
    try:
        return msgspec.convert(_without_nulls(written), kind)
    except msgspec.ValidationError as error:
        raise origin.error(f"is not valid: {error}") from None


class _Merged:
    """Several files as one. The first to set `current-context`, or to use a name, wins."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._first_file = files[0]
        self.current_context = ""
        self._entries: dict[str, dict[str, tuple[Any, Path]]] = {noun: {} for noun in _NOUNS}
        for file in files:
            config = read_kubeconfig(file)
            self.current_context = self.current_context or str(config.get("current-context") or "")
            for noun, entries in self._entries.items():
                for name, written in named_entries(config, noun, file).items():
                    entries.setdefault(name, (written, file))

    def has(self, noun: str, name: str) -> bool:
        return name in self._entries[noun]

    def entry(self, noun: str, name: str, kind: type[T]) -> tuple[T, Origin]:
        entries = self._entries[noun]
        if name not in entries:
            raise ClusterError(f"{self._first_file}: there is no {noun} {quoted(name)}{did_you_mean(name, entries)}")
        written, file = entries[name]
        origin = Origin(f"{file}: the {noun} {quoted(name)}", file.absolute(), name)
        return decoded(written, kind, origin), origin


def _without_nulls(written: Any) -> Any:
    """kubectl itself writes `args: null` and the like. An extension is passed on to a plugin, so it stays whole."""
    if isinstance(written, list):
        return [_without_nulls(each) for each in written]
    if not isinstance(written, dict):
        return written
    kept = {}
    for key, value in written.items():
        if value is not None:
            kept[key] = value if key == "extension" else _without_nulls(value)
    return kept


def _in_cluster() -> Selection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT")
    origin = Origin("the pod's service account", _SERVICE_ACCOUNT / "token")
    if not port:
        raise origin.error("cannot be used, since KUBERNETES_SERVICE_PORT is not set")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server=server, certificate_authority="ca.crt")
    return Selection(None, "default", cluster, origin, User(token_file="token"), origin)


def _unusable(file: Path, cause: str) -> ClusterError:
    return ClusterError(f"{file}: cannot be used as a kubeconfig: {cause}")
