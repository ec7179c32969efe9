"""Bytes as editors and shells save them, turned into plain UTF-8."""

import codecs

_PIECE_BYTES = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# With no mark, a text that starts in ASCII shows its encoding by which of its first bytes are zero.
_ZEROS = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True, False, True): "utf-16-le",
    (True, False, True, False): "utf-16-be",
}


def encoding_of(start: bytes) -> str:
    marked = next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)
    return marked or _ZEROS.get(tuple(byte == 0 for byte in start[:4]), "utf-8")  # type: ignore[arg-type]


def is_binary(start: bytes) -> bool:
    return encoding_of(start) == "utf-8" and b"\0" in start[:4096]


def _is_utf8(data: bytes) -> bool:
    """Piece by piece, since a large dump takes up to four times its size as one string."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _PIECE_BYTES):
            decoder.decode(data[start : start + _PIECE_BYTES], final=start + _PIECE_BYTES >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def to_utf8(data: bytes) -> bytes:
    """Bytes of a legacy code page become U+FFFD. No field that placement reads may hold any but ASCII."""
    encoding = encoding_of(data)
    if encoding != "utf-8" or not (data.isascii() or _is_utf8(data)):
        data = data.decode(encoding, errors="replace").encode()
    # Joining files leaves their marks in the middle.
    data = data.replace(codecs.BOM_UTF8, b"")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")
