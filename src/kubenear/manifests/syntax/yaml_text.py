"""YAML as kubectl reads it. PyYAML only parses; its own idea of what a scalar means is different."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from kubenear.manifests.syntax.document import Document, FieldPath
from kubenear.manifests.syntax.limits import ALIAS_ALLOWANCE, ALIAS_FACTOR, MOST_DEPTH
from kubenear.model.diagnostic import Diagnostic

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_WORDS: dict[str, Any] = {
    form: meaning
    for words, meaning in (
        ("y yes on true", True),
        ("n no off false", False),
        ("~ null", None),
        (".inf +.inf", float("inf")),
        ("-.inf", float("-inf")),
        (".nan", float("nan")),
    )
    for word in words.split()
    for form in (word, word.title(), word.upper())
} | {"": None, ".NaN": float("nan")}
_INTEGER = re.compile(r"[-+]?(?:(?P<octal>0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "int", "null")}
_NEXT_DOCUMENT = re.compile(rb"^---", re.MULTILINE)
_NO_KEY, _MERGE = object(), object()


@lru_cache(maxsize=16384)
def plain_value(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > 300:
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer["octal"] else 0)
    if not _FLOAT.fullmatch(digits) or math.isinf(float(digits)):
        return text
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) < 1e21 else number


class _Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class _Sequence(list[Any]):
    __slots__ = ("lines",)
    lines: dict[int, int]


class YamlDocument(Document):
    __slots__ = ("_kept", "_line")

    def __init__(self, value: Any, file: str, line: int) -> None:
        super().__init__(value, file)
        self._line = line
        self._kept: dict[FieldPath, int] | None = None

    def line(self, path: FieldPath) -> int:
        if self._kept and path in self._kept:
            return self._kept[path]
        value, line = self.value, self._line
        for part in path:
            if part not in getattr(value, "lines", ()):
                break
            line, value = value.lines[part], value[part]
        return line

    def release(self, keep: Iterable[FieldPath] = ()) -> None:
        self._kept = {path: self.line(path) for path in keep} or None
        self.value = None


class _MalformedError(Exception):
    def __init__(self, line: int, message: str, final: bool = False, fix: str | None = None) -> None:
        super().__init__(message)
        self.line, self.final, self.fix = line, final, fix


class _Open:
    """A mapping or sequence whose end has not come yet."""

    __slots__ = ("anchor", "height", "key", "key_line", "line", "size_before", "value")

    def __init__(self, value: Any, anchor: str | None, line: int, size_before: int) -> None:
        value.lines = {}
        self.value, self.anchor, self.line, self.size_before = value, anchor, line, size_before
        self.key: Any = _NO_KEY
        self.key_line = line
        self.height = 1

    def take(self, value: Any, line: int) -> None:
        container = self.value
        if type(container) is _Sequence:
            container.lines[len(container)] = line
            container.append(value)
        elif self.key is _NO_KEY:
            self.key, self.key_line = value if type(value) is str else _key_text(value, line), line
        elif self.key is _MERGE:
            # Of several mappings the first wins. Against the mapping's own keys, whichever comes later does.
            for merged in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(merged, _Mapping):
                    raise _MalformedError(line, "<< needs a mapping, or a list of mappings")
                container.update(merged)
                container.lines.update(merged.lines)
            self.key = _NO_KEY
        else:
            container[self.key], container.lines[self.key] = value, self.key_line
            self.key = _NO_KEY


def _key_text(value: Any, line: int) -> Any:
    if isinstance(value, dict):
        raise _MalformedError(line, "a key must be text", fix="if this is a {{ template }}, render it first")
    if isinstance(value, list) or value is None:
        raise _MalformedError(line, "a key must be text")
    return value if value is _MERGE else str(value).lower()


class _Anchored(NamedTuple):
    value: Any
    size: int
    """How many values it holds, with itself and with its aliases expanded."""
    height: int


class _Builder:
    """Builds values from the parser's events. It needs no recursion, and stops aliases that expand without bound."""

    def __init__(self, file: str, first_line: int) -> None:
        self._file, self._first_line = file, first_line
        self._stack: list[_Open] = []
        self._anchors: dict[str, _Anchored] = {}
        self._written = self._expanded = 0
        """How many values this document has so far: in its text, and through its aliases."""

    def documents(self, data: bytes) -> Iterator[Document]:
        for event in iter(_Loader(data).get_event, None):
            kind, line, document = type(event), event.start_mark.line + self._first_line, None
            if kind is yaml.ScalarEvent:
                document = self._scalar(event, line)
            elif kind is yaml.MappingStartEvent:
                self._open(_Mapping(), event.anchor, line)
            elif kind is yaml.SequenceStartEvent:
                self._open(_Sequence(), event.anchor, line)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                document = self._close()
            elif kind is yaml.AliasEvent:
                document = self._alias(event.anchor, line)
            else:
                self._anchors, self._written, self._expanded = {}, 0, 0
            if document is not None:
                yield document

    def _scalar(self, event: Any, line: int) -> Document | None:
        value, stack = event.value, self._stack
        if (not event.style and event.tag is None) or event.tag in _TYPED_TAGS:
            is_merge_key = value == "<<" and stack and type(stack[-1].value) is _Mapping and stack[-1].key is _NO_KEY
            value = _MERGE if is_merge_key else plain_value(value)
        self._written += 1
        if event.anchor is not None and value is not _MERGE:
            self._anchors[event.anchor] = _Anchored(value, 1, 0)
        if stack:
            stack[-1].take(value, line)
            return None
        return self._place(value, line, 0)

    def _open(self, container: _Mapping | _Sequence, anchor: str | None, line: int) -> None:
        _check_depth(len(self._stack) + 1, line)
        self._stack.append(_Open(container, anchor, line, self._written + self._expanded))
        self._written += 1

    def _close(self) -> Document | None:
        done = self._stack.pop()
        if done.anchor is not None:
            size = self._written + self._expanded - done.size_before
            self._anchors[done.anchor] = _Anchored(done.value, size, done.height)
        return self._place(done.value, done.line, done.height)

    def _alias(self, anchor: str, line: int) -> Document | None:
        if anchor not in self._anchors:
            raise _MalformedError(line, f"*{anchor} has no finished anchor before it in this document")
        value, size, height = self._anchors[anchor]
        _check_depth(len(self._stack) + height, line)
        self._expanded += size
        if self._expanded > ALIAS_ALLOWANCE + ALIAS_FACTOR * self._written:
            message = f"aliases expand to more than {ALIAS_FACTOR:,} values for each one written"
            raise _MalformedError(line, message, final=True)
        return self._place(value, line, height)

    def _place(self, value: Any, line: int, height: int) -> Document | None:
        """Put a finished value in its container, or return it if it is an object of its own."""
        stack = self._stack
        if not stack:
            return None if value is None else YamlDocument(value, self._file, line)
        if len(stack) == 2 and stack[0].key == "items" and _is_whole_item(value, stack[1]):
            # A cluster dump is one huge List. Handing its items on keeps it from ever being in memory.
            return YamlDocument(value, self._file, line)
        parent = stack[-1]
        parent.take(value, line)
        if height >= parent.height:
            parent.height = height + 1
        return None


def _check_depth(depth: int, line: int) -> None:
    if depth > MOST_DEPTH:
        raise _MalformedError(line, f"nested more than {MOST_DEPTH} levels deep", final=True)


def _is_whole_item(value: Any, items: _Open) -> bool:
    return type(items.value) is _Sequence and not items.value and isinstance(value, dict) and "kind" in value


def yaml_documents(data: bytes, file: str) -> Iterator[Document | Diagnostic]:
    """After a syntax error, reading goes on at the next document."""
    first_line = 1
    for _ in range(100):
        fix = None
        try:
            yield from _Builder(file, first_line).documents(data)
            return
        except _MalformedError as error:
            line, message, final, fix = error.line, str(error), error.final, error.fix
        except yaml.MarkedYAMLError as error:
            line = first_line + (error.problem_mark.line if error.problem_mark else 0)
            message, final = f"not valid YAML: {error.problem}", False
            start = first_line + error.context_mark.line if error.context_mark else line
            if start != line:
                message += f" ({error.context} from line {start})"
        except yaml.reader.ReaderError as error:
            line = first_line + data.count(b"\n", 0, error.position)
            message, final = f"not valid YAML: {error.reason}", True
        *before, rest = data.split(b"\n", line - first_line)
        fix = fix or _hint(b"".join(before[-1:]), rest.partition(b"\n")[0])
        yield Diagnostic("error", message, file, line).with_fix(fix)
        following = _NEXT_DOCUMENT.search(rest, 1)
        if final or following is None:
            return
        data, first_line = rest[following.start() :], line + rest.count(b"\n", 0, following.start())


def _hint(previous: bytes, line: bytes) -> str | None:
    if line.startswith(b"```"):
        return "remove the Markdown fence"
    if line.lstrip(b" ").startswith(b"\t"):
        return "indent with spaces, not tabs"
    if "\u00a0".encode() in previous + line:
        return "this line or the one before has a no-break space, where a plain one may be meant"
    return None
