"""One object as it was parsed, and the way back from any of its fields to a line."""

from collections.abc import Iterable
from typing import Any

from kubenear.model.diagnostic import Diagnostic, Severity

FieldPath = tuple[str | int, ...]


def field_name(path: FieldPath) -> str | None:
    parts = (f".{part}" if isinstance(part, str) and part.isidentifier() else f"[{part}]" for part in path)
    return "".join(parts).removeprefix(".") or None


def dig(value: Any, path: FieldPath) -> Any:
    """What is written at `path`, or None."""
    for part in path:
        if isinstance(value, dict):
            value = value.get(part)
        else:
            value = value[part] if isinstance(value, list) and isinstance(part, int) and part < len(value) else None
    return value


def listed(value: Any, *path: str | int) -> list[tuple[FieldPath, Any]]:
    """The items of the list at `path`, each with its own path."""
    items = dig(value, path)
    return [((*path, index), item) for index, item in enumerate(items)] if isinstance(items, list) else []


class Document:
    """An object that came from a server, and so has no lines. The parsers' subclasses have them."""

    __slots__ = ("file", "object", "value")

    def __init__(self, value: Any, file: str | None = None) -> None:
        self.value, self.file = value, file
        self.object: str | None = None
        """`Kind/NAMESPACE/NAME`, once it is known."""

    def line(self, path: FieldPath) -> int | None:
        """The line of that field, or of the nearest thing around it that was written."""
        return None

    def release(self, keep: Iterable[FieldPath] = ()) -> None:
        """Drop the value to save memory. The lines of the object and of these paths can still be had."""
        self.value = None

    def finding(self, severity: Severity, message: str, path: FieldPath = (), code: str | None = None) -> Diagnostic:
        return Diagnostic(severity, message, self.file, self.line(path), self.object, field_name(path), code)


class Part(Document):
    """An object inside another, such as an item of a nested List."""

    __slots__ = ("_path", "_whole")

    def __init__(self, value: Any, whole: Document, path: FieldPath) -> None:
        super().__init__(value, whole.file)
        self._whole, self._path = whole, path

    def line(self, path: FieldPath) -> int | None:
        return self._whole.line(self._path + path)
