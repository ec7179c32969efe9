"""Where SARIF shows a finding. GitHub rejects a whole upload if one result has no file, so each is given one."""

import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from kubenear.manifests.syntax.encoding import to_utf8
from kubenear.results.lint import LintFinding


class _File(NamedTuple):
    uri: str
    line_lengths: list[int]


class Locator:
    """Names files from the root of the Git checkout around the working directory, or else from that directory.

    A finding that is in no regular file goes on the first line of `fallback_file`. Without one, its path is made up:
    `stdin` for a pipe, and `cluster/KIND/NAMESPACE/NAME` for an object of a cluster or a snapshot.
    """

    def __init__(self, fallback_file: str | None) -> None:
        self._root = _checkout_root()
        self._files: dict[str, _File | None] = {}
        self._fallback = self._file(fallback_file) if fallback_file else None

    def physical_location(self, finding: LintFinding) -> dict[str, Any]:
        line = finding.line or 1
        own = self._file(finding.file) if finding.file else None
        if own:
            return _whole_line(own, line)
        if self._fallback:
            return _whole_line(self._fallback, 1)
        if finding.file:
            return _whole_line(_File("stdin", []), line)
        return _whole_line(_File(quote(f"cluster/{finding.object or 'object'}"), []), 1)

    def _file(self, name: str) -> _File | None:
        if name not in self._files:
            # GitHub cannot show a result whose path leads through a symbolic link.
            self._files[name] = self._read(Path(name).resolve())
        return self._files[name]

    def _read(self, path: Path) -> _File | None:
        """None for a pipe, or for a file that has gone since it was linted."""
        try:
            if not path.is_file():
                return None
            lines = to_utf8(path.read_bytes()).splitlines()
        except OSError:
            return None
        if path.is_relative_to(self._root):
            uri = quote(os.fsencode(path.relative_to(self._root).as_posix()))
        else:
            uri = path.as_uri()
        return _File(uri, [len(line.decode()) for line in lines])


def _checkout_root() -> Path:
    here = Path.cwd()
    for directory in (here, *here.parents):
        if (directory / ".git").exists():
            return directory
    return here


def _whole_line(file: _File, line: int) -> dict[str, Any]:
    length = file.line_lengths[line - 1] if line <= len(file.line_lengths) else 0
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": length + 1}
    return {"artifactLocation": {"uri": file.uri}, "region": region}
