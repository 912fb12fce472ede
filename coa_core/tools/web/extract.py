"""A downloaded page as plain text."""

import re
import warnings

from coa_core.system.decoding import decode
from coa_core.tools.web.fetch import Unreadable

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "SOCKS support")  # for its downloader, which is not used
    import trafilatura

_CHARSET = re.compile(rb"charset\s*=\s*[\"']?([\w-]+)", re.I)


def extract(body: bytes, content_type: str) -> str:
    """The title and main text of HTML, or a text file as it is. Raises `Unreadable`."""
    kind = content_type.partition(";")[0].strip().lower()
    if kind and not (kind.startswith("text/") or kind.endswith(("json", "xml"))):
        raise Unreadable(f"it is not a text page but {kind[:60]}")
    text = _decode(body, content_type)
    if "\0" in text or text.startswith("%PDF"):
        raise Unreadable("it is not a text page")
    if "html" in kind or (not kind and text.lstrip().startswith("<")):
        text = _main_text(text)
    if not text.strip():
        raise Unreadable("it holds no text")
    return text.strip()


def _decode(body: bytes, content_type: str) -> str:
    named = _CHARSET.search(content_type.encode() + b" " + body[:2048])
    declared = named[1].decode() if named else ""
    # Browsers read these as their Windows superset, and authors rely on it.
    is_western = re.fullmatch(r"(?i)|iso-8859-1|latin-?1|(us-)?ascii", declared)
    reading = decode(body) if is_western else decode(body, declared)
    return str(reading) if reading is not None else body.decode(errors="replace")


def _main_text(html: str) -> str:
    tree = trafilatura.load_html(html if re.search("<html", html, re.I) else f"<html><body>{html}")
    if tree is None:
        return ""
    title = " ".join((tree.findtext(".//title") or "").split())
    text = trafilatura.extract(tree, include_comments=False) or ""
    return f"{title}\n{text}" if text and not text.startswith(title) else text
