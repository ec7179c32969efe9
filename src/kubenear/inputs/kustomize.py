"""What a repository's kustomizations say of its files: which are patches, and what may change in the others."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from kubenear.manifests.syntax.document import dig, listed

_FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_INCLUDES = ("resources", "bases", "components")
_PATCHES = ("patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers")
_OTHER_INPUTS = ("configurations", "generators", "configMapGenerator", "secretGenerator", "helmCharts", "crds")
_FIELDS_SET_BY = {
    "commonLabels": {"labels", "selector"},
    "labels": {"labels", "selector"},
    "replicas": {"replicas"},
    "namespace": {"namespace"},
    "namePrefix": {"namePrefix"},
    "nameSuffix": {"namePrefix"},
}
_WORD = re.compile(r"[A-Za-z]+")


class Kustomizations:
    """All paths are resolved. `values_in` returns the parsed documents of a file, and none if it cannot be read."""

    def __init__(self, directories: Iterable[Path], values_in: Callable[[Path], list[Any]]) -> None:
        self._values_in = values_in
        self._includes: dict[Path, set[Path]] = {}
        self._own_changes: dict[Path, set[str]] = {}
        self._patches: set[Path] = set()
        for directory in directories:
            self._read(directory)
        self._resources = set[Path]().union(*self._includes.values())
        self._changes: dict[Path, set[str]] = defaultdict(set)
        for directory in self._includes:
            self._spread_changes(directory)

    def is_patch(self, path: Path) -> bool:
        """Whether a kustomization uses the file, and none as a resource."""
        return path in self._patches and path not in self._resources

    def is_resource(self, path: Path) -> bool:
        return path in self._resources

    def changed_fields(self, path: Path) -> set[str]:
        """The names of the fields that some overlay may change, in this file or in one that is built with it."""
        return self._changes.get(path, set())

    def _read(self, directory: Path) -> None:
        if directory in self._includes:
            return
        values = [value for name in _FILE_NAMES for value in self._values_in(directory / name)]
        if not (values and isinstance(written := values[0], dict)):
            return
        included = {path for key in _INCLUDES for path in _named_paths(directory, written.get(key))}
        patches = {path for key in _PATCHES for path in _named_paths(directory, written.get(key))}
        self._includes[directory] = included
        self._patches |= patches | {path for key in _OTHER_INPUTS for path in _named_paths(directory, written.get(key))}
        changes = {field for key, fields in _FIELDS_SET_BY.items() if written.get(key) for field in fields}
        inline = [dig(item, ("patch",)) or item for key in _PATCHES for _, item in listed(written, key)]
        for patch in (*inline, *(value for path in patches for value in self._values_in(path))):
            changes.update(_WORD.findall(str(patch)))
        self._own_changes[directory] = changes
        for path in included:
            self._read(path)

    def _spread_changes(self, top: Path) -> None:
        """A component changes what is built beside it, so all changes within one build count for all its files."""
        reached, waiting = {top}, [top]
        while waiting:
            new = self._includes.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        changes = set[str]().union(*(self._own_changes.get(each, ()) for each in reached))
        for path in reached:
            self._changes[path] |= changes


def _named_paths(directory: Path, value: Any) -> Iterator[Path]:
    """What each string in the value would name. A generator's file may be written as KEY=PATH."""
    if isinstance(value, str):
        name = value.rpartition("=")[2]
        if name and name.isprintable():
            yield Path(os.path.realpath(directory / name))
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _named_paths(directory, each)
