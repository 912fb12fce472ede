"""Bytes to text, for users' files and for web pages."""

from charset_normalizer import CharsetMatch, from_bytes

_USUAL = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252")


def decode(data: bytes, *declared: str) -> CharsetMatch | None:
    """The best reading as UTF-8, UTF-16, Windows-1252 or a `declared` encoding, if there is one.

    `str()` of the result is the text, and its `encoding` is the codec's name.
    """
    return from_bytes(data, cp_isolation=[*declared, *_USUAL], preemptive_behaviour=False).best()
