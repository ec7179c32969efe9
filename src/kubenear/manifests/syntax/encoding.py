"""Bytes as editors and shells save them, turned into plain UTF-8."""

import codecs
import json
from collections.abc import Iterator

_PIECE_BYTES = 1 << 20


def _decoded(data: bytes) -> Iterator[str]:
    """The text in pieces, since a large dump takes up to four times its size as one string.

    JSON and YAML tell UTF-8, UTF-16 and UTF-32 apart by the same rule. Bytes of a legacy code page become U+FFFD, which
    does no harm: no field that placement reads may hold anything but ASCII.
    """
    pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    return codecs.iterdecode(pieces, json.detect_encoding(data), errors="replace")


def is_binary(data: bytes) -> bool:
    return any("\0" in text for text in _decoded(data[:4096]))


def to_utf8(data: bytes) -> bytes:
    """The same text with line feeds as line ends, and without byte-order marks or DOS's end-of-file mark."""
    # Plain ASCII is UTF-8 already, and a large dump is then not held twice.
    if not data.isascii() or b"\0" in data[:4]:
        data = b"".join(text.encode() for text in _decoded(data))
        # Joining files leaves their marks in the middle.
        data = data.replace(codecs.BOM_UTF8, b"")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")
