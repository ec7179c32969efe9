"""YAML as kubectl reads it. PyYAML only parses; its own idea of what a scalar means is different."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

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
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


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


def _build(data: bytes, file: str, first_line: int) -> Iterator[Document]:
    next_event = _Loader(data).get_event
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int, int]] = {}
    written = expanded = 0
    while (kind := type(event := next_event())) is not yaml.StreamEndEvent:
        line, size, height, value = event.start_mark.line + first_line, 1, 0, None
        if kind is yaml.ScalarEvent:
            anchor, value = event.anchor, event.value
            if (not event.style and event.tag is None) or event.tag in _TYPED_TAGS:
                is_key = value == "<<" and stack and type(stack[-1].value) is _Mapping and stack[-1].key is _NO_KEY
                value = _MERGE if is_key else plain_value(value)
            written += 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            _check_depth(len(stack) + 1, line)
            container = _Mapping() if kind is yaml.MappingStartEvent else _Sequence()
            stack.append(_Open(container, event.anchor, line, written + expanded))
            written += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = stack.pop()
            anchor, value, line, size = done.anchor, done.value, done.line, written + expanded - done.size_before
            height = done.height
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _MalformedError(line, f"*{event.anchor} has no finished anchor before it in this document")
            anchor, (value, size, height) = None, anchors[event.anchor]
            _check_depth(len(stack) + height, line)
            expanded += size
            if expanded > ALIAS_ALLOWANCE + ALIAS_FACTOR * written:
                message = f"aliases expand to more than {ALIAS_FACTOR:,} values for each one written"
                raise _MalformedError(line, message, final=True)
        else:
            anchors, written, expanded = {}, 0, 0
            continue
        if anchor is not None and value is not _MERGE:
            anchors[anchor] = value, size, height
        if not stack:
            if value is not None:
                yield YamlDocument(value, file, line)
        elif len(stack) == 2 and stack[0].key == "items" and _is_whole_item(value, stack[1]):
            # A cluster dump is one huge List. Handing its items on keeps it from ever being in memory.
            yield YamlDocument(value, file, line)
        else:
            stack[-1].take(value, line)
            if height >= stack[-1].height:
                stack[-1].height = height + 1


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
            yield from _build(data, file, first_line)
            return
        except _MalformedError as error:
            line, message, final, fix = error.line, str(error), error.final, error.fix
        except yaml.MarkedYAMLError as error:
            line = first_line + (error.problem_mark.line if error.problem_mark else 0)
            message, final = f"not valid YAML: {error.problem}", False
            if error.context_mark and (start := first_line + error.context_mark.line) != line:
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
