"""Reading kubeconfig files, in every encoding and syntax that kubectl takes, and merging them as it does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kubernetes_asyncio.config.kube_config import ConfigNode

from kubenear.manifests.syntax.parsing import parse
from kubenear.model.diagnostic import ClusterError, Diagnostic

_SECTIONS = ("clusters", "contexts", "users")


def merged_kubeconfig(paths: Sequence[str]) -> Any:
    """The files as one ConfigNode. The first file to set `current-context`, or to use a name, wins.

    Each entry remembers its own file, since the paths in it are relative to that.
    """
    current_context = None
    sections: dict[str, dict[str, ConfigNode]] = {section: {} for section in _SECTIONS}
    for path in paths:
        file = Path(path).expanduser()
        config = _read(file)
        current_context = current_context or config.get("current-context")
        for section, entries in sections.items():
            for entry in config.get(section) or ():
                if not entry.get("name"):
                    raise _unusable(file, f"one of its {section} has no name")
                entries.setdefault(entry["name"], ConfigNode(f"{file}/{section}", entry, str(file)))
    merged: dict[str, Any] = {section: list(entries.values()) for section, entries in sections.items()}
    merged["current-context"] = current_context or None
    return ConfigNode(paths[0], merged, paths[0])


def _read(file: Path) -> Any:
    """The file's first document. An empty file adds nothing."""
    documents = []
    for each in parse(file.read_bytes(), str(file))[0]:
        if isinstance(each, Diagnostic):
            raise _unusable(file, f"line {each.line}: {each.message}" if each.line else each.message)
        documents.append(each.value)
    return documents[0] if documents else {}


def _unusable(file: Path, cause: str) -> ClusterError:
    return ClusterError(f"{file}: cannot be used as a kubeconfig: {cause}")
