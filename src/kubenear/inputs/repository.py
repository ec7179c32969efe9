"""Which files of a repository are manifests, and which of them can be applied together."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from kubenear.inputs.environments import directory_sets
from kubenear.inputs.files import FileReader, is_regular_file, manifest_paths, matches_glob
from kubenear.inputs.kustomize import Kustomizations
from kubenear.manifests.controllers.registry import CONTROLLERS
from kubenear.manifests.kinds import find_kind
from kubenear.manifests.syntax.document import Document, dig
from kubenear.manifests.syntax.encoding import is_binary, to_utf8
from kubenear.manifests.syntax.parsing import parse
from kubenear.model.diagnostic import Diagnostic, counted, quoted, some
from kubenear.model.identity import Identity

_ENVELOPE = re.compile(rb"""\b(kind|apiVersion)["']?\s*:""")
_BARE_TAG = re.compile(rb"(^|[:-] )[ \t]*\{[{%]", re.MULTILINE)
_PLACEHOLDER = re.compile(rb"\$\{|\$\(|\{\{")
_PATCH_WORD = re.compile(r"(?<![a-z])patch(es)?(?![a-z])", re.IGNORECASE)
_WORKLOAD_KINDS = {controller.kind for controller in CONTROLLERS if not controller.has_roles}


class _Skipped(Enum):
    """Why a file is no manifest. The value is what such a file is called, and what to do about it."""

    CHART = "chart source", "lint the output of `helm template`"
    PATCH = "Kustomize patch", "lint the output of `kubectl kustomize`"
    TEMPLATE = "template", "render it first"
    OTHER = "file", "there is no Kubernetes object in such a file"


class Environment(NamedTuple):
    """Files that define no object twice from one directory to another."""

    files: tuple[str, ...]
    shared: frozenset[str]
    """Those of `files` that are there for the others' sake, and whose findings an earlier environment gives."""


class _File:
    """A regular file, read and parsed only if that is needed."""

    def __init__(self, name: str, read: FileReader) -> None:
        self.name, self.path, self._read = name, Path(os.path.realpath(name)), read

    @cached_property
    def text(self) -> bytes | None:
        data = self._read(self.name, [])
        return data if data is None or is_binary(data) else to_utf8(data)

    @cached_property
    def _parsed(self) -> list[Document | Diagnostic]:
        return list(parse(self.text, self.name)[0]) if self.text is not None else []

    @cached_property
    def values(self) -> list[Any] | None:
        """Its documents, or None if it cannot be parsed."""
        documents = [each.value for each in self._parsed if isinstance(each, Document)]
        return documents if len(documents) == len(self._parsed) else None

    @property
    def is_template(self) -> bool:
        """Whether it cannot be parsed, and template tags are the likely cause. Those in an alert's text are not."""
        errors = [each.line or 0 for each in self._parsed if isinstance(each, Diagnostic)]
        return bool(errors) and bool(_BARE_TAG.search(self.text or b"") or b"{{" in self.line(errors[0]))

    def line(self, number: int) -> bytes:
        lines = (self.text or b"").splitlines()
        return lines[number - 1] if 0 < number <= len(lines) else b""


class Repository:
    """The files that the options name, without those that are excluded or are not manifests as they stand.

    `not_manifests` are files that other options name. What is left out is told in `notes`.
    """

    def __init__(
        self,
        given: Sequence[str],
        recursive: bool,
        patterns: Sequence[str],
        not_manifests: Iterable[str],
        namespace: str,
        read: FileReader,
    ) -> None:
        self.notes: list[Diagnostic] = []
        self._given, self._namespace = set(given), namespace
        found = list(manifest_paths(given, recursive, not_manifests, self.notes))
        self._names = self._without_excluded(found, patterns)
        self._files = {name: _File(name, read) for name in self._names if is_regular_file(name)}
        self._read = read
        directories = {parent for file in self._files.values() for parent in file.path.parents}
        self._charts = {each for each in directories if is_regular_file(each / "Chart.yaml")}
        self._kustomizations = Kustomizations(sorted(directories), self._values_in)
        reasons = {name: why for name, file in self._files.items() if (why := self._why_skipped(file))}
        self._files = {name: file for name, file in self._files.items() if name not in reasons}
        self._skip(reasons | dict.fromkeys(self._unlisted_patches(), _Skipped.PATCH))

    def changed_fields(self, name: str) -> set[str]:
        """The names of the fields that Kustomize may change before the file is applied."""
        return self._kustomizations.changed_fields(self._files[name].path) if name in self._files else set()

    def has_placeholder(self, name: str, line: int) -> bool:
        """Whether a line has a variable, as Flux and envsubst fill in. A file that is named outright is final."""
        if name not in self._files or name in self._given:
            return False
        return bool(_PLACEHOLDER.search(self._files[name].line(line).partition(b" #")[0]))

    def environments(self) -> list[Environment]:
        """One, unless directories define the same object. Files that are named outright are in every one."""
        if not self._names:
            return []
        objects: dict[Path, set[Identity]] = defaultdict(set)
        directory_of, bear_on_others = {}, set()
        for file in self._found_in_directories():
            directory_of[file.name] = file.path.parent
            identities = set(filter(None, map(self._identity, file.values or ())))
            objects[file.path.parent] |= identities
            if identities:
                bear_on_others.add(file.name)
        environments: list[Environment] = []
        for own, borrowed in directory_sets(objects):
            lent = {name for name in bear_on_others if directory_of[name] in borrowed}
            left_out = {name for name, directory in directory_of.items() if directory not in own} - lent
            files = [name for name in self._names if name not in left_out]
            shared = [name for name in files if environments and directory_of.get(name) not in own]
            environments.append(Environment(tuple(files), frozenset(shared)))
        if len(environments) > 1:
            message = f"some directories define the same objects, so they are linted apart, in {len(environments)} sets"
            self.notes.append(Diagnostic("note", message))
        return environments

    def _found_in_directories(self) -> list[_File]:
        return [file for name, file in self._files.items() if name not in self._given]

    def _without_excluded(self, names: list[str], patterns: Sequence[str]) -> list[str]:
        excluded: set[str] = set()
        for pattern in patterns:
            matching = [name for name in names if name != "-" and matches_glob(name, pattern, self._given)]
            if not matching:
                self.notes.append(Diagnostic("note", f"{quoted(pattern)} matches no file", field="--exclude"))
            excluded.update(matching)
        for name in sorted(excluded & self._given):
            self.notes.append(Diagnostic("note", "is left out by --exclude", name))
        return [name for name in names if name not in excluded]

    def _values_in(self, path: Path) -> list[Any]:
        return (_File(str(path), self._read).values or []) if is_regular_file(path) else []

    def _why_skipped(self, file: _File) -> _Skipped | None:
        path = file.path
        for chart in self._charts.intersection(path.parents):
            is_source = path.relative_to(chart).parts[0] in ("Chart.yaml", "values.yaml", "templates", "charts")
            if not self._kustomizations.is_resource(path) and (is_source or not _has_objects(file)):
                return _Skipped.CHART
        if self._kustomizations.is_patch(path):
            return _Skipped.PATCH if _has_objects(file) or _is_json_patch(file) else _Skipped.OTHER
        if file.name in self._given or file.text is None:
            return None
        if not file.text.strip():
            # That is what a failed export leaves, and the answer would look fine without it.
            self.notes.append(Diagnostic("warning", "is empty", file.name))
        if file.is_template:
            return _Skipped.TEMPLATE
        if _is_json_patch(file):
            return _Skipped.PATCH
        return None if _has_objects(file) else _Skipped.OTHER

    def _unlisted_patches(self) -> list[str]:
        """Patches that no kustomization here names: parts of workloads that another file has whole."""
        files = [each for each in self._found_in_directories() if not self._kustomizations.is_resource(each.path)]
        whole = {
            (dig(value, ("kind",)), dig(value, ("metadata", "name")))
            for file in self._found_in_directories()
            for value in file.values or ()
            if self._identity(value) and not _is_partial_workload(value)
        }

        def is_patch(file: _File, value: Any) -> bool:
            if self._identity(value) is None:
                return False
            has_namesake = (value["kind"], value["metadata"]["name"]) in whole
            is_called_one = any(_PATCH_WORD.search(part) for part in file.path.parts[-2:])
            return (has_namesake or is_called_one) and _is_partial_workload(value)

        return [file.name for file in files if any(is_patch(file, value) for value in file.values or ())]

    def _skip(self, reasons: dict[str, _Skipped]) -> None:
        self._names = [name for name in self._names if name not in reasons]
        self._files = {name: file for name, file in self._files.items() if name not in reasons}
        for why in _Skipped:
            if names := [name for name in reasons if reasons[name] is why]:
                noun, fix = why.value
                message = f"skipped {counted(len(names), noun)}: {some(names)}"
                self.notes.append(Diagnostic("note", message).with_fix(fix))

    def _identity(self, value: Any) -> Identity | None:
        """None unless the value is a named object of a kind that bears on placement."""
        kind, version, name = (dig(value, path) for path in (("kind",), ("apiVersion",), ("metadata", "name")))
        known = find_kind(kind, str(version or "")) if isinstance(kind, str) else None
        if known is None or not isinstance(name, str):
            return None
        namespace = str(dig(value, ("metadata", "namespace")) or self._namespace) if known.namespaced else ""
        identity = Identity(known.group_kind, namespace, name)
        return identity if known.only in (None, identity) else None


def _has_objects(file: _File) -> bool:
    """Whether the file holds a Kubernetes object or, if it cannot be parsed, was meant to."""
    if file.values is None:
        return len(set(_ENVELOPE.findall(file.text or b""))) == 2 or is_binary(file.text or b"")
    keys = [each.keys() & {"apiVersion", "kind", "metadata"} for each in file.values if isinstance(each, dict)]
    return any(len(each) >= 2 for each in keys)


def _is_json_patch(file: _File) -> bool:
    return bool(file.values) and all(dig(each, ("op",)) and dig(each, ("path",)) for each in file.values or ())


def _is_partial_workload(value: Any) -> bool:
    """Whether it lacks what every whole one has: images, and a selector or, in a Job, a restart policy."""
    kind = find_kind(value["kind"], str(value.get("apiVersion") or ""))
    if kind is None or kind.group_kind not in _WORKLOAD_KINDS or dig(value, ("spec", "workloadRef")):
        return False
    spec = dig(value, ("spec", "jobTemplate", "spec")) or dig(value, ("spec",))
    containers = dig(spec, ("template", "spec", "containers"))
    if not (isinstance(containers, list) and all(dig(each, ("image",)) for each in containers)):
        return True
    needed = ("template", "spec", "restartPolicy") if kind.group_kind.group == "batch" else ("selector",)
    return not dig(spec, needed)
