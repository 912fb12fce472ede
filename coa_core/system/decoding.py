"""The encoding of a user's file or of a web page."""

import codecs

import chardet

_READ = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# These are offered only so that such text is not taken for Windows-1252. It needs to be declared.
_OTHERS = ("cp1251", "cp1253", "cp1256", "cp932", "cp949", "gb18030")


def encoding_of(data: bytes) -> str:
    """Detects Unicode or Windows-1252. Anything else is called UTF-8, so that decoding fails."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=("ascii", *_READ, *_OTHERS)
    )
    name = codecs.lookup(found["encoding"] or "utf-8").name
    return name if name in _READ else "utf-8"
