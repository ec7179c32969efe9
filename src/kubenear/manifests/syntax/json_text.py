"""JSON, one value or many in a row. A List is decoded item by item, and lines are found only when asked for."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from kubenear.manifests.syntax.document import Document, FieldPath
from kubenear.manifests.syntax.limits import MOST_DEPTH
from kubenear.model.diagnostic import Diagnostic

_outline = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_decode = msgspec.json.Decoder(float_hook=float).decode
_skip_value = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len).raw_decode
"""Finds where a value ends, or where it is malformed, which msgspec does not tell. The hooks keep nothing of it."""
_UNFINISHED_TOKEN = re.compile(rb'\s*+(?:"(?:[^"\\]++|\\.)*+\\?|[\w.+\\-]*+)\s*')
_SPACE = re.compile(rb"\s*")


class NotJsonError(Exception):
    def __init__(self, finding: Diagnostic, final: bool) -> None:
        super().__init__(finding)
        self.finding = finding
        self.final = final
        """True if reading the text as YAML cannot help."""
        self.first_value_end = 0
        """If the text starts with a valid array or object, the offset after that."""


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
            child = self._child(raw, offset, part)
            if child is None:
                break
            raw, offset, found = child
        return found

    def _child(self, raw: Raw, offset: int, part: str | int) -> tuple[Raw, int, int] | None:
        """The member or item `part` of a value, with its offset and that of its key. None if it cannot be found."""
        if self.data[offset] not in b"{[":
            return None
        try:
            outline = _outline(raw)
        except RecursionError:
            return None
        position = offset + 1
        for key, child in outline.items() if isinstance(outline, dict) else enumerate(outline):
            key_offset = None
            if isinstance(key, str):
                key_offset = self.data.find(msgspec.json.encode(key), position)
                position = key_offset + len(key) + 2
            start = self.data.find(bytes(child), position)
            if key_offset == -1 or start == -1:
                return None
            if key == part:
                return child, start, start if key_offset is None else key_offset
            position = start + len(child)
        return None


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
        self._first_value_end = 0
        try:
            self._add_value(self._skip_space(0), len(data))
        except (msgspec.DecodeError, RecursionError):
            try:
                self._add_values_one_by_one()
            except NotJsonError as error:
                error.first_value_end = self._first_value_end
                raise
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

    def _add_values_one_by_one(self) -> None:
        """For a text that is not one valid value."""
        # JSON's syntax is all ASCII, and in Latin-1 the index of a character is the offset of its byte.
        text = self._text.data.decode("latin-1")
        start = self._skip_space(0)
        while start < len(text):
            try:
                _, end = _skip_value(text, start)
                self._add_value(start, end)
            except json.JSONDecodeError as error:
                raise self._malformed(start, error) from None
            except msgspec.DecodeError as error:
                raise NotJsonError(self._error(start, f"not valid JSON: {error}"), final=False) from None
            except RecursionError:
                finding = self._error(start, f"nested more than {MOST_DEPTH} levels deep")
                raise NotJsonError(finding, final=True) from None
            self._first_value_end = self._first_value_end or end
            start = self._skip_space(end)

    def _malformed(self, start: int, error: json.JSONDecodeError) -> NotJsonError:
        """`start` is the offset of the top-level value that has the error."""
        data = self._text.data
        if error.pos > start and _UNFINISHED_TOKEN.fullmatch(data, error.pos):
            finding = self._error(len(data.rstrip()), "not valid JSON: the text ends in the middle of a value")
            return NotJsonError(finding, final=True)
        if data.startswith((b"//", b"/*"), error.pos):
            finding = self._error(error.pos, "not valid JSON: it has no comments").with_fix("remove this one")
        else:
            cause = error.msg.removesuffix(" at")
            finding = self._error(error.pos, f"not valid JSON: {cause[0].lower()}{cause[1:]}")
        return NotJsonError(finding, final=False)

    def _add_value(self, start: int, end: int) -> None:
        """Note the array or object between these offsets. Raises msgspec.DecodeError if there is anything else."""
        view = memoryview(self._text.data)[start:end]
        outline = _outline(view)
        if isinstance(outline, list):
            self._series.append((_Series(self._text, outline, start), {}))
        elif "items" in outline and memoryview(outline["items"])[0] == ord("["):
            header: dict[str, Any] = {key: _decode(outline[key]) for key in ("apiVersion", "kind") if key in outline}
            self._series.append((_Series(self._text, _items(outline["items"]), start), item_header(header)))
        else:
            self._series.append((_Series(self._text, [Raw(view)], start), {}))


def item_header(whole: dict[str, Any]) -> dict[str, Any]:
    """The kind and version that the items of a list such as a PodList leave unsaid."""
    kind = whole.get("kind")
    if not isinstance(kind, str) or kind == "List" or not kind.endswith("List"):
        return {}
    return {"kind": kind.removesuffix("List"), "apiVersion": whole.get("apiVersion")}
