"""Digests of files by their content, and of Python modules by what they do."""

import ast
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from coa_core.system.store import Store

_LARGE = 1 << 20  # bytes
_SETTLED_S = 2  # A file's times are too coarse to show a second write within this time.


def digest(value: object) -> bytes:
    """Returns the SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


def sha256_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def digest_of(path: Path, files: Iterable[Path] | None = None) -> str:
    """Hashes a file, or a folder's `files` and their names. The default is all of its files."""
    if files is None:
        inside = (each for each in path.rglob("*") if "__pycache__" not in each.parts)
        files = [path] if path.is_file() else filter(Path.is_file, inside)
    parts = (bytes(each.relative_to(path)) + _content(each) for each in sorted(files))
    return hashlib.sha256(b"".join(parts)).hexdigest()


def stamp(file: Path) -> tuple[int, ...]:
    """Returns a value that changes at every write, even by a copy that keeps the file's times."""
    with suppress(OSError):
        found = file.stat()
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return ()


class Module(NamedTuple):
    digest: str
    imports: list[str]  # A relative one starts with dots, and `from a import b` is `a.b`.


def read_module(file: Path, docstrings: bool) -> Module:
    """Hashes a module without comments and layout, or by its bytes if it does not parse."""
    source = file.read_bytes()

    def parse() -> bytes:
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            return json.dumps([hashlib.sha256(source).hexdigest(), []]).encode()
        imports = sorted(set(_imports(tree)))
        return json.dumps([digest(_shape(tree, docstrings)).hex(), imports]).encode()

    key = hashlib.sha256(_own_source() + bytes([docstrings]) + source).digest()
    return Module(*json.loads(_memoised(key, parse)))


def user_cache() -> Path:
    """The folder for what any workspace of this user can make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "coa")  # noqa: PTH111


def _content(file: Path) -> bytes:
    """Hashes a file. A large one, such as weights, is read again only after it is written."""
    found = file.stat()
    if found.st_size < _LARGE or time.time() - found.st_ctime < _SETTLED_S:
        return sha256_of(file)
    return _memoised(digest([str(file.resolve()), stamp(file)]), lambda: sha256_of(file))


def _shape(node: Any, docstrings: bool) -> Any:
    """Returns a syntax tree without its empty fields, which differ between Python versions."""
    if isinstance(node, list):
        return [_shape(each, docstrings) for each in node if docstrings or not _is_docstring(each)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _shape(value, docstrings)) for name, value in ast.iter_fields(node))
        return [type(node).__name__, {name: value for name, value in fields if value}]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports(node: ast.AST) -> Iterator[str]:
    """Yields imported names, inside functions too, but not those under `TYPE_CHECKING`."""
    match node:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            yield from ("." * level + ".".join(filter(None, (module, a.name))) for a in names)
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            yield name
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in getattr(node, "orelse", ()) if is_for_types else ast.iter_child_nodes(node):
        yield from _imports(child)


def _memoised(key: bytes, compute: Callable[[], bytes]) -> bytes:
    """Memoises `compute` on disk. That only saves time, so an unusable store is skipped."""
    with suppress(OSError):
        if value := _store().get(key):
            return value
    value = compute()
    with suppress(OSError):
        _store().put([(key, value)])
    return value


@cache
def _store() -> Store:
    return Store(user_cache() / "digests.sqlite")


@cache
def _own_source() -> bytes:
    return sha256_of(Path(__file__))
