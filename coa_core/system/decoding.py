"""Bytes to text, for users' files and for web pages."""

from charset_normalizer import CharsetMatch, from_bytes

_UNICODE = ["utf_8", "utf_16", "utf_32"]  # the last two only with a byte-order mark


def decode(data: bytes, *declared: str) -> CharsetMatch | None:
    """The reading as UTF-8 or UTF-16, or else as what is `declared`, by default Windows-1252.

    `str()` of it is the text, and its `encoding` is the codec's name. None if nothing fits.
    """
    # Offered both at once, the library takes short UTF-8 that is rich in symbols for Windows-1252.
    wide = ["utf_16_le", "utf_16_be"] if b"\0" in data else []
    for among in (_UNICODE + wide, list(declared) or ["cp1252"]):
        if readings := from_bytes(data, cp_isolation=among, preemptive_behaviour=False):
            return readings.best()
        if not declared and _is_damaged_utf_8(data):
            break
    return None


def _is_damaged_utf_8(data: bytes) -> bool:
    """One stray byte must not turn every é of a file into Ã©."""
    text = data.decode(errors="replace")
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
