"""Runs in the sandbox: a solution, then its checks, then the marker that says they ended.

The solution shares an interpreter with the checks, so they are rewritten to trust neither its
comparison methods nor its idea of `abs`. Standard library only.
"""

from __future__ import annotations

import _ast as ast  # `ast` itself takes several times as long to import
import builtins
import os
import sys
from collections import Counter, OrderedDict, UserDict, UserList, deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCALARS = (bool, int, float, complex, str, bytes, type(None))
_OPERATORS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__sub__", "__rsub__")
_LIBRARIES = tuple(path for path in sys.path if path)
_BUILTINS = dict(vars(builtins))
globals()["__builtins__"] = _BUILTINS  # the functions below use the copy too


class _Opaque:
    """An object whose operators the solution wrote. They apply only between two such objects."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(self.value)

    def __contains__(self, item: Any) -> bool:
        return (item.value if type(item) is _Opaque else item) in self.value


def _between_opaque(name: str) -> Any:
    return lambda a, b: getattr(a.value, name)(b.value) if type(b) is _Opaque else NotImplemented


for _name in _OPERATORS:
    setattr(_Opaque, _name, _between_opaque(_name))


def _plain(value: Any) -> Any:
    """Returns the same data in types whose comparisons the solution cannot have overridden."""
    kind = type(value)
    if type(kind) is type and kind in _SCALARS:
        return value
    base: Any
    for base in (int, float, complex, str, bytes):
        if issubclass(kind, base):
            return base(*base.__getnewargs__(value))
    for base in (list, tuple, set, frozenset, deque):
        if issubclass(kind, base):
            return base([_plain(item) for item in base.__iter__(value)])
    for base in (OrderedDict, Counter, dict):
        if issubclass(kind, base):
            return base({_plain(key): _plain(item) for key, item in base.items(value)})
    if issubclass(kind, UserList | UserDict):
        return _plain(value.data)
    if kind.__module__ == "numpy" and getattr(value, "dtype", None) == "O":
        return _plain(value.tolist())
    methods = [vars(c)[name] for c in kind.__mro__ for name in _OPERATORS if name in vars(c)]
    return value if all(map(_from_library, methods)) else _Opaque(value)


def _from_library(method: Any) -> bool:
    if type(method) is type(object.__eq__):
        return bool(method.__name__ in _OPERATORS)
    file = method.__code__.co_filename if type(method) is type(_plain) else ""
    return file.startswith(_LIBRARIES) and not file.endswith("mock.py")


def _nodes(node: Any) -> list[Any]:
    found = [node]
    for parent in found:
        for field in parent._fields:
            child = getattr(parent, field, None)
            found += [
                c for c in (child if type(child) is list else [child]) if isinstance(c, ast.AST)
            ]
    return found


def _guarded(checks: str, own_names: list[str], namespace: dict[str, Any]) -> Any:
    """Compiles the checks. `own_names` are those that the solution is meant to define."""
    tree: Any = compile(checks, "<checks>", "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    nodes, prefix = _nodes(tree), f"_{os.urandom(4).hex()}_"
    bound = {n.id for n in nodes if type(n) is ast.Name and type(n.ctx) is not ast.Load}
    bound |= {getattr(n, field, "") for n in nodes for field in ("name", "asname", "arg")}
    trusted = _BUILTINS.keys() - bound - {*own_names, "super", "__name__", "__debug__"}

    def plain(node: Any) -> Any:
        at = {"lineno": node.lineno, "col_offset": node.col_offset}
        return ast.Call(ast.Name(prefix, ast.Load(), **at), [node], [], **at)

    for node in nodes:
        if type(node) is ast.Compare and not {ast.Is, ast.IsNot} & set(map(type, node.ops)):
            node.left, node.comparators = plain(node.left), list(map(plain, node.comparators))
        elif type(node) is ast.BinOp and type(node.op) is ast.Sub:  # abs(result - 0.5) < 1e-6
            node.left, node.right = plain(node.left), plain(node.right)
        elif type(node) is ast.Name and node.id in trusted:
            namespace[prefix + node.id] = _BUILTINS[node.id]
            node.id = prefix + node.id
    namespace[prefix] = _plain
    return compile(tree, "<checks>", "exec", dont_inherit=True)


def _forbid_tracing(event: str, _: object) -> None:
    if event in ("sys.settrace", "sys.setprofile"):  # a tracer can jump over an assertion
        raise RuntimeError("tracing is not allowed")


def main(sources: list[str], checks: str, own_names: list[str]) -> None:
    """Runs the solution and the checks, then echoes the marker read from standard input."""
    module = sys.modules["solution"] = type(sys)("solution")  # so a __main__ block does not run
    namespace = vars(module)
    namespace["__builtins__"] = builtins
    programs = [compile(source, "<solution>", "exec", dont_inherit=True) for source in sources]
    report = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.settrace = lambda _: None  # doctest calls it
    sys.addaudithook(_forbid_tracing)

    def solve() -> None:
        os.ftruncate(0, 0)
        for program in programs:
            exec(program, namespace)

    # One expression: while the solution runs, the marker and the checks exist only on this frame's
    # value stack, which Python code cannot inspect. Arguments are evaluated from left to right.
    os.write(
        report,
        (os.read(0, 64), exec(_guarded(checks, own_names, namespace), namespace, solve()))[0],  # type: ignore[func-returns-value]
    )
    os._exit(0)
