"""From the bytes of a file to its objects, whichever of the two syntaxes they are in."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from kubenear.manifests.syntax.cluster_dump import has_logs, note_on_dump, without_logs
from kubenear.manifests.syntax.document import Document, Part
from kubenear.manifests.syntax.encoding import is_binary, to_utf8
from kubenear.manifests.syntax.json_text import JsonText, NotJsonError, item_header
from kubenear.manifests.syntax.limits import MOST_LIST_DEPTH
from kubenear.model.diagnostic import Diagnostic

_JSON_START = re.compile(rb"\s*(?:[\[{]|/[/*])")
"""A comment in C's style counts, so that it is reported as one."""
_QUOTED_KEY = re.compile(rb'[\s\[]*(?:\{\s*"|\{?\s*/)')

Parsed = Iterable[Document | Diagnostic]


def parse(data: bytes, file: str) -> tuple[Parsed, int]:
    """The objects, with syntax errors in their places among them, and their number if that is known."""
    if is_binary(data):
        return [Diagnostic("error", "this is not a text file", file).with_fix("give YAML or JSON, uncompressed")], 0
    data = to_utf8(data)
    if has_logs(data):
        parsed, count = _parse_text(without_logs(data), file)
        return chain(parsed, [note_on_dump(file)]), count
    return _parse_text(data, file)


def _parse_text(data: bytes, file: str) -> tuple[Parsed, int]:
    if not _JSON_START.match(data):
        return _unpacked(_yaml(data, file)), 0
    try:
        text = JsonText(data, file)
    except NotJsonError as error:
        if error.final:
            return [error.finding], 0
        # YAML takes JSON with comments or trailing commas, and JSON documents divided by "---".
        end = error.first_value_end
        parsed = _yaml_after(data, end, file) if end else list(_yaml(data, file))
        if _QUOTED_KEY.match(data) and b"\n---" not in data and any(isinstance(each, Diagnostic) for each in parsed):
            return [error.finding], 0
        first = JsonText(data[:end], file).documents() if end else ()
        return _unpacked(chain(first, parsed)), 0
    return _unpacked(text.documents()), text.count


def _yaml(data: bytes, file: str) -> Parsed:
    from kubenear.manifests.syntax.yaml_text import yaml_documents  # JSON input need not wait for PyYAML to load

    return yaml_documents(data, file)


def _yaml_after(data: bytes, end: int, file: str) -> list[Document | Diagnostic]:
    """What follows the JSON value that ends at `end`. That may be a whole dump, which YAML is too slow to go through.

    An empty mapping on the value's last line stands in for it.
    """
    parsed = list(_yaml(b"\n" * data.count(b"\n", 0, end) + b"{}" + data[end:], file))
    return parsed[1:] if isinstance(parsed[0], Document) else parsed


def _unpacked(parsed: Parsed, depth: int = 0) -> Iterator[Document | Diagnostic]:
    """With each list replaced by its items."""
    for each in parsed:
        if isinstance(each, Diagnostic) or (isinstance(each.value, dict) and "items" not in each.value):
            yield each
        elif depth > MOST_LIST_DEPTH:
            yield each.finding("error", f"lists of objects are nested more than {MOST_LIST_DEPTH} levels deep")
        else:
            yield from _unpacked_value(each, depth)


def _unpacked_value(document: Document, depth: int) -> Iterator[Document | Diagnostic]:
    """The items of an array or of a List. Any other value stands for itself, and null for nothing."""
    value = document.value
    if isinstance(value, list):
        yield from _unpacked((Part(item, document, (index,)) for index, item in enumerate(value)), depth + 1)
    elif isinstance(value, dict) and isinstance(value["items"] or [], list):
        header = item_header(value)
        for index, item in enumerate(value["items"] or []):
            if isinstance(item, dict):
                for key, inherited in header.items():
                    item.setdefault(key, inherited)
            yield from _unpacked([Part(item, document, ("items", index))], depth + 1)
    elif value is not None:
        yield document
