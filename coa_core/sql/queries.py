"""Queries as text: finding one in a reply, and the little that must be known of its syntax."""

import re

from coa_core.sandbox.fences import fences

_LANGUAGES = ("sql", "sqlite", "sqlite3", "postgres", "postgresql", "pgsql", "psql", "mysql")
_QUOTED = r"""'[^']*+'|"[^"]*+"|`[^`]*+`|\[[^\]\[]*+\]"""
_COMMENT = r"--[^\n]*+|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(rf"{_QUOTED}|{_COMMENT}|\w++|\S", re.S)
_GAP = re.compile(rf"({_QUOTED})|(?:\s|{_COMMENT})++", re.S)
_OPENING = re.compile(r"[( ]*+(?:select\b|values ?\(|with .{1,300}? as (?:\w+ ){0,2}\()", re.I)


def query_in(reply: str) -> str | None:
    """The last `sql` fence. With none, the last plain fence or whole reply that is a query."""
    found = fences(reply)
    if marked := [fence.body for fence in found if fence.language in _LANGUAGES]:
        return marked[-1].strip() or None
    candidates = [reply.strip().strip("`"), *(f.body for f in found if not f.language)]
    return next((text.strip() for text in reversed(candidates) if is_query(text)), None)


def is_query(text: str) -> bool:
    return bool(_OPENING.match(on_one_line(text)))


def on_one_line(query: str) -> str:
    """The same query without its comments, its layout and a closing semicolon."""
    return _GAP.sub(lambda gap: gap[1] or " ", query).strip(" ;")


def words_of(query: str) -> list[str]:
    """Its tokens in lower case, with no comments. A quoted one keeps its quotes."""
    return _TOKEN.findall(on_one_line(query).lower())


def orders_rows(query: str) -> bool:
    """An ORDER BY inside brackets belongs to a subquery or a window, and orders no result."""
    depth, words = 0, words_of(query)
    for at, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if not depth and words[at : at + 2] == ["order", "by"]:
            return True
    return False
