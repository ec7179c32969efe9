"""JSON, one value or many in a row. A List is decoded item by item, and lines are found only when asked for."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from kubenear.manifests.syntax.document import Document, FieldPath
from kubenear.manifests.syntax.limits import MOST_DEPTH
from kubenear.model.diagnostic import Diagnostic

_outline = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode
_decode = msgspec.json.Decoder(float_hook=float).decode
_AT_BYTE = re.compile(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)")
_SPACE = re.compile(rb"\s*")


class NotJsonError(Exception):
    def __init__(self, finding: Diagnostic, final: bool) -> None:
        super().__init__(finding)
        self.finding = finding
        self.final = final
        """True if reading the text as YAML cannot help."""


class _Text:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._offset, self._line = 0, 1

    def line_at(self, offset: int) -> int:
        """Counts from the last answer, since questions come roughly in order."""
        self._line += self.data.count(b"\n", self._offset, offset) - self.data.count(b"\n", offset, self._offset)
        self._offset = offset
        return self._line

    def descend(self, raw: Raw, offset: int, path: FieldPath) -> int:
        """The offset of what `path` leads to, within the value `raw` that starts at `offset`."""
        found = offset
        for part in path:
            if self.data[offset] not in b"{[":
                break
            try:
                outline, position = _outline(raw), offset + 1
            except RecursionError:
                break
            for key, child in outline.items() if isinstance(outline, dict) else enumerate(outline):
                named = self.data.find(msgspec.json.encode(key), position) if isinstance(key, str) else None
                start = self.data.find(bytes(child), position if named is None else named + len(str(key)) + 2)
                if named == -1 or start == -1:
                    return found
                if key == part:
                    raw, offset, found = child, start, start if named is None else named
                    break
                position = start + len(child)
            else:
                break
        return found


class _Series:
    """Values that follow one another in the text."""

    def __init__(self, text: _Text, raws: list[Raw], start: int) -> None:
        self._text, self.raws, self._searched = text, raws, start
        self._offsets: list[int] = []

    def line(self, index: int, path: FieldPath) -> int:
        for raw in self.raws[len(self._offsets) : index + 1]:
            self._offsets.append(self._text.data.find(bytes(raw), self._searched))
            self._searched = self._offsets[-1] + len(raw)
        return self._text.line_at(self._text.descend(self.raws[index], self._offsets[index], path))


class JsonDocument(Document):
    __slots__ = ("_index", "_series")

    def __init__(self, value: Any, file: str, series: _Series, index: int) -> None:
        self.value, self.file, self.object = value, file, None
        self._series, self._index = series, index

    def line(self, path: FieldPath) -> int | None:
        return self._series.line(self._index, path)


class JsonText:
    """The whole text is checked on construction, which raises NotJsonError."""

    def __init__(self, data: bytes, file: str) -> None:
        self._text, self._file = _Text(data), file
        self._series: list[tuple[_Series, dict[str, Any]]] = []
        start = self._skip_space(0)
        try:
            while start < len(data):
                start = self._take_value(start)
        except RecursionError:
            raise NotJsonError(self._error(start, f"nested more than {MOST_DEPTH} levels deep"), final=True) from None
        self.count = sum(len(series.raws) for series, _ in self._series)

    def documents(self) -> Iterator[Document | Diagnostic]:
        for series, inherited in self._series:
            for index, raw in enumerate(series.raws):
                try:
                    value = _decode(raw)
                except (msgspec.DecodeError, RecursionError) as error:
                    yield Diagnostic("error", f"not valid JSON: {error}", self._file, series.line(index, ()))
                    continue
                if inherited and isinstance(value, dict) and "kind" not in value:
                    value.update(inherited)
                yield JsonDocument(value, self._file, series, index)

    def _skip_space(self, offset: int) -> int:
        space = _SPACE.match(self._text.data, offset)
        return space.end() if space else offset

    def _error(self, offset: int, message: str) -> Diagnostic:
        return Diagnostic("error", message, self._file, self._text.line_at(offset))

    def _take_value(self, start: int) -> int:
        """Note the value at `start`, and return where the next one begins."""
        view, end = memoryview(self._text.data), len(self._text.data)
        try:
            outline = _outline(view[start:])
        except msgspec.DecodeError as error:
            found = _AT_BYTE.fullmatch(str(error))
            if not found or found[1] != "trailing characters":
                truncated = "truncated" in str(error)
                cause = "the text ends in the middle of a value" if truncated else found[1] if found else error
                at = len(self._text.data.rstrip()) if truncated else start + int(found[2] if found else 0)
                fix = None
                if self._text.data[at : at + 2] in (b"//", b"/*"):
                    cause, fix = "it has no comments", "remove this one"
                raise NotJsonError(self._error(at, f"not valid JSON: {cause}").with_fix(fix), final=truncated) from None
            end = start + int(found[2]) - 1
            outline = _outline(view[start:end])
        if isinstance(outline, list):
            self._series.append((_Series(self._text, outline, start), {}))
        elif "items" in outline and memoryview(outline["items"])[0] == ord("["):
            header = {key: _decode(outline[key]) for key in ("apiVersion", "kind") if key in outline}
            items = list(_outline(outline["items"]))
            self._series.append((_Series(self._text, items, start), item_header(header)))  # type: ignore[arg-type]
        else:
            self._series.append((_Series(self._text, [Raw(view[start:end])], start), {}))
        return self._skip_space(end)


def item_header(whole: dict[str, Any]) -> dict[str, Any]:
    """The kind and version that the items of a list such as a PodList leave unsaid."""
    kind = whole.get("kind")
    if not isinstance(kind, str) or kind == "List" or not kind.endswith("List"):
        return {}
    return {"kind": kind.removesuffix("List"), "apiVersion": whole.get("apiVersion")}
