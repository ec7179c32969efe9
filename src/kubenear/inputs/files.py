"""Finding and reading the files that options name. The path `-` is standard input."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from typing import BinaryIO

from kubenear.manifests.syntax.encoding import is_binary, to_utf8
from kubenear.manifests.syntax.limits import MOST_BYTES
from kubenear.model.diagnostic import Diagnostic, InputError

FileReader = Callable[[str, list[Diagnostic]], bytes | None]
"""Returns the bytes at a path, or adds an error to the list and returns None."""

_SUFFIXES = (".json", ".yaml", ".yml")
_CHUNK_BYTES = 16 << 20


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def manifest_paths(
    given: Iterable[str], recursive: bool, excluded: Iterable[str], findings: list[Diagnostic]
) -> Iterator[str]:
    """Each file once. A directory gives the files that kubectl would take, apart from the excluded ones."""
    seen: set[Path] = set()
    skipped = {Path(each).resolve() for each in excluded}
    for name in given:
        paths = [name]
        if name not in ("-", "") and Path(name).is_dir():
            paths = [str(each) for each in _manifests_in(name, recursive, findings) if each.resolve() not in skipped]
        for path in paths:
            resolved = Path(path).resolve()
            if resolved not in seen:
                seen.add(resolved)
                yield path


def _manifests_in(directory: str, recursive: bool, findings: list[Diagnostic]) -> list[Path]:
    inside = sorted(Path(directory).glob("**/*" if recursive else "*"))
    visible = [each for each in inside if not any(part.startswith(".") for part in each.relative_to(directory).parts)]
    if not recursive and any(each.is_dir() for each in visible):
        findings.append(Diagnostic("note", "its subdirectories are not read; add --recursive for them", directory))
    return [each for each in visible if each.suffix.lower() in _SUFFIXES and not each.is_dir()]


def is_regular_file(path: str | Path) -> bool:
    return path != "-" and os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises for a name that is too long)


def matches_glob(name: str, pattern: str, given: Iterable[str]) -> bool:
    """Whether the pattern names a file or a directory above it. `*` crosses a slash, and `**/` may stand for nothing.

    The pattern may start at the working directory, or anywhere below the one among `given` where the file was found.
    """
    path, pattern = Path(name), os.path.normpath(pattern)
    below = [f"/{path.relative_to(each)}" for each in given if Path(each) in path.parents] or [f"/{path.name}"]
    for form in {pattern, pattern.replace("**/", "")}:
        tries = [(each, f"*/{form.removeprefix('*/')}") for each in below]
        if "/" in form or not form.startswith("*"):
            tries.append((os.path.normpath(path.absolute()), os.path.normpath(Path(escape(str(Path.cwd())), form))))
        if any(fnmatchcase(text, glob) or fnmatchcase(text, f"{glob}/*") for text, glob in tries):
            return True
    return False


def read_bytes(path: str, findings: list[Diagnostic]) -> bytes | None:
    """A FileReader. Of a file that is not text, it returns only the beginning."""
    data = None
    try:
        if path == "-" and sys.stdin is None:
            raise OSError(errno.EBADF, "it is closed")
        if path == "-" or Path(path).stat().st_size <= MOST_BYTES:
            with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
                data = _read_within_limit(stream)
    except OSError as error:
        fix = "download it first" if "://" in path else None
        findings.append(Diagnostic("error", f"cannot be read: {error.strerror or error}", path or '""').with_fix(fix))
        return None
    if data is None:
        findings.append(Diagnostic("error", f"is larger than {MOST_BYTES >> 30} GiB", display_name(path)))
    return data


def _read_within_limit(stream: BinaryIO) -> bytes | None:
    """None if the stream is longer than MOST_BYTES."""
    chunk = stream.read(_CHUNK_BYTES)
    if is_binary(chunk):
        return chunk
    # Joining a list of chunks would hold the file twice.
    buffer = io.BytesIO()
    while chunk:
        buffer.write(chunk)
        if buffer.tell() > MOST_BYTES:
            return None
        chunk = stream.read(_CHUNK_BYTES)
    return buffer.getvalue()


def remembering_reader() -> FileReader:
    """A FileReader that reads each path only once, since standard input and pipes cannot be read again."""
    kept: dict[str, bytes | None] = {}

    def read(path: str, findings: list[Diagnostic]) -> bytes | None:
        if path not in kept:
            kept[path] = read_bytes(path, findings)
        return kept[path]

    return read


def stream_remembering_reader() -> FileReader:
    """As `remembering_reader`, but a regular file is read again, so that a large snapshot is not held twice."""
    remembering = remembering_reader()

    def read(path: str, findings: list[Diagnostic]) -> bytes | None:
        reader = read_bytes if is_regular_file(path) else remembering
        return reader(path, findings)

    return read


def read_text(path: str) -> tuple[str, str]:
    """The text of a file or of standard input, and what to call it. Raises InputError."""
    findings: list[Diagnostic] = []
    data, name = read_bytes(path, findings), display_name(path)
    if data is None:
        raise InputError(findings)
    if is_binary(data):
        raise InputError([Diagnostic("error", "this is not a text file; save a spreadsheet as CSV", name)])
    text = to_utf8(data).decode()
    if not text.strip():
        raise InputError([Diagnostic("error", "is empty", name)])
    return text, name
