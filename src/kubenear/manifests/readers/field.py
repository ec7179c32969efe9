"""A cursor over one mapping of an object. A wrong value is reported with its place, and reading goes on."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from kubenear.manifests.readers.known_fields import HOMES, Shape
from kubenear.manifests.release_choice import KnownVersions
from kubenear.manifests.syntax.document import Document, FieldPath, dig
from kubenear.model.diagnostic import Diagnostic, closest, quoted, suggestion
from kubenear.model.identity import GroupKind
from kubenear.model.quantity import parse_millis

T = TypeVar("T")
S = TypeVar("S", bound=str)

Keep = Callable[[GroupKind, Any], bool]
"""Given an object's kind and its model value, whether to keep it as it was written."""

_fingerprint = msgspec.msgpack.Encoder().encode
_MISSING: Any = object()

NEWER_FIELD = "newer-field"
"""The code of a finding about a field or a value that a server has accepted, and that is not known here."""
_TYPO = 0.85
"""A word that is at least this like a known one is taken for a slip, even in an object that a server has accepted."""


class Origin(Enum):
    """Where objects come from, which decides how far they are checked and what a missing field means."""

    FILE = auto()
    """Written by a user and not yet admitted. Fields, labels and names are checked as the API server would check them.

    A Node without a status is a sketch with unlimited resources, and a CronJob is planned as one run.
    """
    SERVER = auto()
    """Accepted by an API server, directly or by way of a snapshot. It may have fields that are not known here.

    A Node without a status has no resources, and a CronJob is between runs.
    """


class Reading:
    """What the objects of one source share: their findings, and the parts already read."""

    def __init__(self, origin: Origin = Origin.FILE, keep: Keep | None = None) -> None:
        self.origin, self.keep = origin, keep
        self.for_advice = keep is not None
        """Only advice keeps objects as written, and only advice needs to know whether a pod is ready."""
        self.findings: list[Diagnostic] = []
        self.errors = 0
        self.remembered: defaultdict[object, dict[Hashable, Any]] = defaultdict(dict)
        """A table for each reader, so that parts that are never alike do not push out those that are."""
        self._most_remembered = 8_000 if origin is Origin.FILE else 1_000
        """A server's objects keep coming for as long as the process lives."""
        self.skipped_fields: set[tuple[Shape, str]] = set()
        self.gated_fields: dict[tuple[Any, str | None], Diagnostic] = {}
        """For a GatedField and a file, the place where that file first uses it."""
        self.versions = KnownVersions()
        self.generated_names: Counter[tuple[str, str]] = Counter()

    def remember(self, reader: object, key: Hashable, value: T) -> T:
        """Put the value in that reader's table, unless the key is there. Returns what the table then holds."""
        table = self.remembered[reader]
        if len(table) >= self._most_remembered:
            table.clear()
        first: T = table.setdefault(key, value)
        return first

    def report(self, finding: Diagnostic) -> None:
        self.findings.append(finding)
        self.errors += finding.severity == "error"


@lru_cache(maxsize=1 << 15)
def shared(text: str) -> str:
    """One copy of a string that many objects hold. Unlike `sys.intern` in Python 3.12, this lets old ones go."""
    return text


def parse_time(text: str) -> float | None:
    """Seconds since 1970. None unless the text is a date and a time with its zone."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else None
    except ValueError:
        return None


def described(value: Any) -> str:
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    if isinstance(value, int | float):
        return f"the number {value}"
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    return "null" if value is None else "a list" if isinstance(value, list) else "a mapping"


class Field(Struct, eq=False, gc=False):
    """Every accessor takes a key of this mapping, and treats null as absent."""

    value: dict[str, Any]
    document: Document
    reading: Reading
    path: FieldPath = ()

    def error(self, message: str, *path: str | int, code: str | None = None, fix: str | None = None) -> None:
        self.reading.report(self.document.finding("error", message, self.path + path, code).with_fix(fix))

    def warn(self, message: str, *path: str | int, code: str | None = None, fix: str | None = None) -> None:
        self.reading.report(self.document.finding("warning", message, self.path + path, code).with_fix(fix))

    def has(self, key: str) -> bool:
        return self.value.get(key) is not None

    @property
    def is_in_dump(self) -> bool:
        """Whether the object has been through an API server, as its uid shows."""
        return bool(dig(self.document.value, ("metadata", "uid")))

    @property
    def is_in_admitted_pod(self) -> bool:
        """Whether the object is a Pod that has been through admission, which gives every pod a priority."""
        return self.is_in_dump and dig(self.document.value, ("spec", "priority")) is not None

    def _is_newer(self, word: str, known: Collection[str]) -> bool:
        return self.reading.origin is Origin.FILE and self.is_in_dump and not closest(word, known, _TYPO)

    def expect(self, shape: Shape) -> "Field":
        """Report the keys that do not belong. One that could hide a constraint is an error."""
        if shape.names.issuperset(self.value) or self.reading.origin is Origin.SERVER:
            return self
        for key in [key for key in self.value if key not in shape.names]:
            if key in HOMES:
                self.error(f"this field belongs {HOMES[key]}", key, code="misplaced-field")
            elif shape.closed and self._is_newer(key, shape.names):
                self.warn(
                    "kubenear does not know this field, which may be of a newer Kubernetes", key, code=NEWER_FIELD
                )
            elif meant := closest(key, shape.names, shape.typo_likeness):
                self.error("unknown field", key, code="unknown-field", fix=f"did you mean {meant}?")
            elif shape.closed:
                fix = f"the fields here are {', '.join(sorted(shape.names))}"
                self.error("unknown field", key, code="unknown-field", fix=fix)
            elif meant := closest(key, shape.names & HOMES.keys(), 0.7):
                self.warn("unknown field, skipped", key, code="unknown-field", fix=f"did you mean {meant}?")
            elif (shape, key) not in self.reading.skipped_fields:
                self.reading.skipped_fields.add((shape, key))
                self.warn("unknown field, skipped here and wherever it recurs", key)
        return self

    def section(self, key: str, shape: Shape | None = None) -> "Field":
        """The mapping under `key`; an empty one if there is none."""
        value = self.value.get(key)
        if not isinstance(value, dict):
            if value is not None:
                fix = "remove the placeholder" if value in ("...", "…") else None
                self.error(f"must be a mapping, not {described(value)}", key, fix=fix)
            value = {}
        child = Field(value, self.document, self.reading, (*self.path, key))
        return child.expect(shape) if shape and value else child

    def sections(self, key: str, shape: Shape | None = None) -> list["Field"]:
        """The mappings listed under `key`. A null item is an empty mapping, as it is to the API server."""
        if key not in self.value:
            return []
        children = []
        for index, value in enumerate(self._list(key)):
            if value is None or isinstance(value, dict):
                child = Field(value or {}, self.document, self.reading, (*self.path, key, index))
                children.append(child.expect(shape) if shape else child)
            else:
                self.error(f"must be a mapping, not {described(value)}", key, index)
        return children

    def text(self, key: str, default: str = "", required: bool = False) -> str:
        value = self.value.get(key)
        if value is None or value == "":
            if required:
                self.error("is required", key)
            return default
        return value if type(value) is str else self._not_text(value, key) or default

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(
            [
                value if type(value) is str else "" if value is None else self._not_text(value, key, index)
                for index, value in enumerate(self._list(key))
            ]
        )

    def choice(self, key: str, options: Collection[S], default: T, required: bool = False) -> S | T:
        value = self.text(key, required=required)
        for option in options:
            if option == value:
                return option
        if value and self._is_newer(value, options):
            message = f"kubenear does not know {quoted(value)}, which may be of a newer Kubernetes"
            self.warn(message, key, code=NEWER_FIELD)
        elif value:
            self.error(f"{quoted(value)} is not one of {', '.join(options)}", key, fix=suggestion(value, options))
        return default

    def integer(self, key: str, default: T, low: int = 0, high: int = (1 << 31) - 1) -> int | T:
        value = self.value.get(key)
        if value is None:
            return default
        if type(value) is not int and not (type(value) is float and value.is_integer()):
            fix = "remove the quotes" if isinstance(value, str) and value.isdecimal() else None
            self.error(f"must be a whole number, not {described(value)}", key, fix=fix)
        elif not low <= value <= high:
            self.error(f"must be from {low:,} to {high:,}, not {value:,}", key)
        else:
            return int(value)
        return default

    def flag(self, key: str) -> bool:
        value = self.value.get(key)
        if value is not None and type(value) is not bool:
            self.error(f"must be true or false, not {described(value)}", key)
        return value is True

    def millis(self, key: str) -> int:
        """A quantity, in thousandths; 0 if it is absent."""
        value = self.value.get(key)
        if value is None:
            return 0
        if not (type(value) is str or type(value) is int or (type(value) is float and math.isfinite(value))):
            self.error(f"must be a quantity, not {described(value)}", key)
            return 0
        try:
            millis = parse_millis(str(value))
        except ValueError as error:
            self.error(f"{quoted(str(value))} is not a quantity", key, fix=str(error))
            return 0
        if millis < 0:
            self.error(f"must not be negative, but is {value}", key)
            return 0
        return millis

    def seconds(self, key: str, default: float) -> float:
        """A timestamp, in seconds since 1970."""
        if text := self.text(key):
            if (seconds := parse_time(text)) is not None:
                return seconds
            self.error(f"{quoted(text)} is not a time such as 2025-03-01T12:00:00Z", key)
        return default

    def once(self, key: str, read: Callable[["Field", str], T], item_fields: tuple[str, ...] = ()) -> T:
        """`read(self, key)`, unless an equal value has been read without a finding. Then the result is shared.

        For a list of mappings, `item_fields` may name all that `read` looks at in each. The rest may then differ.
        """
        reading, value = self.reading, self.value.get(key)
        try:
            if item_fields and isinstance(value, list):
                value = [[*map(each.get, item_fields)] for each in value]
            fingerprint = _fingerprint(value)
        except (AttributeError, OverflowError, RecursionError):
            return read(self, key)
        result: T = reading.remembered[read].get(fingerprint, _MISSING)
        if result is _MISSING:
            before = len(reading.findings)
            result = read(self, key)
            if len(reading.findings) == before:
                reading.remember(read, fingerprint, result)
        return result

    def _list(self, key: str) -> list[Any]:
        value = self.value.get(key)
        if isinstance(value, list):
            return value
        if value is not None:
            self.error(f"must be a list, not {described(value)}", key)
        return []

    def _not_text(self, value: Any, *path: str | int) -> str:
        """Report a value that should have been a string, and return the empty string to stand in for it."""
        message = f"must be a string, not {described(value)}"
        if isinstance(value, dict | list):
            self.error(message, *path)
            return ""
        fix = "put it in quotes"
        if isinstance(value, bool):
            fix += " (in YAML, y, n, yes, no, on and off are booleans too)"
        self.error(message, *path, code="unquoted-value", fix=fix)
        return ""
