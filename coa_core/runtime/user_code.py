"""Finds the modules that a plug-in or a script imports, and the files that they name.

Nothing is run. A path counts if the source spells it out, in one piece or in parts, as in
`Path(__file__).parent / "data" / f"{name}.csv"`. A file that the code writes to does not count.
"""

import ast
import glob
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from coa_core.system.digests import read_module

_PACKAGE = Path(__file__).parents[1]
# What the pipeline, DVC, MLflow and git write into a workspace, and any log.
_OUTPUTS = re.compile(
    r"(artifacts|mlruns)/.*|metrics/\w+\.json|reports/index\.html|mlflow\.db.*|dvc\.lock|params\.yaml|.*\.log"
)
_JOINS = {"Path", "PurePath", "join", "joinpath", "glob", "iglob", "listdir", "scandir", "walk"}
_SAME = {"resolve", "absolute", "abspath", "realpath", "normpath", "expanduser", "str", "format"}
_LOADS = re.compile(r"(?i)load|open|^read_|^from_|persist|directory")  # These may take a folder.
_WRITES = re.compile(
    r"write_\w+|touch|unlink|\w*FileHandler|basicConfig|save\w*|dump|to_(csv|json|parquet|excel|pickle)"
)
_ANY = "*"  # in the place of a part that is known only when the code runs


def modules_of(name: str, roots: list[Path]) -> dict[str, Path]:
    """Returns the files of the module and all that it imports, but for installed libraries."""
    found: dict[str, Path] = {}
    waiting, own = [name], name.partition(".")[0]
    while waiting:
        for module, file in _located(waiting.pop(), roots):
            is_library = _is_installed(file) and module.partition(".")[0] != own
            if module in found or is_library or file.is_relative_to(_PACKAGE):
                continue
            found[module] = file
            roots = roots if _is_installed(file) else [*roots, file.parent]
            package = module if file.stem == "__init__" else module.rpartition(".")[0]
            for each in read_module(file, docstrings=True).imports:
                with suppress(ImportError):
                    waiting.append(importlib.util.resolve_name(each, package))
    return found


def _located(name: str, roots: list[Path]) -> Iterator[tuple[str, Path]]:
    """The file of each package on the way to a name, and of the module itself."""
    top, *rest = name.split(".")
    places = [
        root / top for root in roots if (root / top).is_dir() or (root / f"{top}.py").exists()
    ]
    with suppress(ImportError, ValueError):
        if not places and (spec := importlib.util.find_spec(top)):
            found = spec.submodule_search_locations or [spec.origin or ""]
            places = [Path(each.removesuffix(".py")) for each in found if os.sep in each]
    for place in dict.fromkeys(places):
        for depth in range(len(rest) + 1):
            path = place.joinpath(*rest[:depth])
            for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
                if file.is_file():
                    yield ".".join([top, *rest[:depth]]), file.absolute()


def _is_installed(file: Path) -> bool:
    standard = Path(os.__file__).parent
    return file.is_relative_to(standard) or bool({"site-packages", "dist-packages"} & {*file.parts})


def files_named(modules: list[Path], options: Mapping[str, object]) -> set[Path]:
    """`options` are the keyword arguments that params give the code."""
    sources = _sources(modules, options)
    read = [pair for source in sources for pair in source.read()]
    read += ((file, True) for text in _texts(options) for file in matching(glob.escape(text)))
    written = [pair for source in sources for pair in source.written()]
    # A write to `data/{name}.json` says nothing of a file that is read under its whole name.
    surely, perhaps = {f for f, is_exact in written if is_exact}, {f for f, _ in written}
    return {file for file, is_exact in read if file not in (surely if is_exact else perhaps)}


def files_written(modules: list[Path]) -> set[Path]:
    return {file for source in _sources(modules, {}) for file, _ in source.written()}


def _sources(modules: list[Path], options: Mapping[str, object]) -> list["_Source"]:
    """A name that one module leaves open may be defined in another."""
    given = {key: value for key, value in options.items() if isinstance(value, str)}
    sources, shared = [], dict[str, str]()
    for module in modules:
        with suppress(SyntaxError, ValueError):
            sources.append(_Source(module, given, shared))
    for source in reversed(sources):
        shared.update(source.constants())
    return sources


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value


def matching(pattern: str, folders: bool = True) -> set[Path]:
    """The files that match, and all those in a matching folder inside the workspace.

    Hidden files do not count, since they hold keys and caches, and nor do the pipeline's outputs.
    """
    here, found = Path.cwd(), set[Path]()
    with suppress(OSError, ValueError):  # The text need not be a possible path.
        path = Path(os.path.normpath(here / os.path.expanduser(pattern)))  # noqa: PTH111
        if path.is_relative_to(here):
            path = path.relative_to(here)
            if path.parts[:1] in ((), (_ANY,), ("**",)):
                return found
        elif path.parts[1:2] in (("dev",), ("proc",), ("sys",)) or _ANY in "".join(path.parts[:3]):
            return found
        for match in map(Path, glob.glob(str(path), recursive=True)):  # noqa: PTH207
            inside = folders and not match.is_absolute() and match.is_dir()
            found.update(match.rglob("*") if inside else [match])
    return set(filter(_counts, found))


def _counts(file: Path) -> bool:
    parts = file.parts[-1:] if file.is_absolute() else file.parts
    is_hidden = any(part.startswith(".") or part == "__pycache__" for part in parts)
    is_ours = bool(_OUTPUTS.fullmatch(file.as_posix())) or file.is_relative_to(sys.prefix)
    return not (is_hidden or is_ours) and file.is_file() and os.access(file, os.R_OK)


class _Source:
    """Reads a module's expressions as glob patterns. Each file comes with whether its pattern is
    its whole name."""

    def __init__(self, file: Path, options: Mapping[str, str], shared: Mapping[str, str]) -> None:
        self._file, self._tree = file, ast.parse(file.read_bytes())
        self._options, self._shared = options, shared
        self._values: dict[str, list[ast.expr]] = {}  # by the name of a variable or an attribute
        for node in ast.walk(self._tree):
            if (name := _assigned(node)) and name != _name(value := getattr(node, "value", None)):
                self._values.setdefault(name, []).extend(filter(None, [value]))
            elif isinstance(node, ast.arguments):
                for each, default in zip(
                    reversed(node.args), reversed(node.defaults), strict=False
                ):
                    self._values.setdefault(each.arg, []).append(default)
        loads = (n for n in ast.walk(self._tree) if isinstance(getattr(n, "ctx", None), ast.Load))
        self._used = set(map(_name, loads))

    def constants(self) -> dict[str, str]:
        found = ((_assigned(node), getattr(node, "value", None)) for node in self._tree.body)
        return {name: self._pattern(value) for name, value in found if name}

    def read(self) -> Iterator[tuple[Path, bool]]:
        own_folder = os.path.normpath(glob.escape(str(self._file.parent)))
        waiting: list[tuple[ast.AST, ast.AST | None]] = [(self._tree, None)]
        while waiting:
            node, parent = waiting.pop()
            if (pattern := self._pattern(node)).strip("*/"):
                # A bare word such as "data" is seldom meant as a folder, and a folder in a
                # variable counts only as far as the variable's uses reach into it.
                is_path = ("/" in pattern or _takes_a_folder(parent)) and pattern[0] != _ANY
                is_path &= os.path.normpath(pattern) != own_folder
                files = self._matching(
                    pattern, is_path and _assigned(parent) not in self._used - {""}
                )
                beside = (
                    f
                    for f in files
                    if f.suffix == ".py" and f.absolute().parent == self._file.parent
                )
                yield from ((file, _ANY not in pattern) for file in files.difference(beside))
                if not isinstance(node, ast.Constant) and "/" in pattern:
                    continue
            holder = parent if isinstance(node, ast.keyword) else node
            waiting += ((child, holder) for child in ast.iter_child_nodes(node))

    def written(self) -> Iterator[tuple[Path, bool]]:
        """What a module writes only as a script, such as its own data, does not count."""
        body = (
            n for n in self._tree.body if "__main__" not in ast.dump(getattr(n, "test", ast.Pass()))
        )
        for call in (node for top in body for node in ast.walk(top) if isinstance(node, ast.Call)):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            modes = (each for each in given if re.fullmatch("[wax][bt+]*", self._pattern(each)))
            name = _name(call.func)
            if _WRITES.fullmatch(name) or (name == "open" and any(modes)):
                for each in [getattr(call.func, "value", None), *given]:
                    if (pattern := self._pattern(each)).strip("*/"):
                        yield from (
                            (f, _ANY not in pattern) for f in self._matching(pattern, False)
                        )

    def _matching(self, pattern: str, folders: bool) -> set[Path]:
        """A path that starts with an unknown part may start here or beside the module."""
        pattern = pattern.removeprefix(f"{_ANY}/")
        beside = os.path.join(glob.escape(str(self._file.parent)), pattern)  # noqa: PTH118
        return matching(pattern, folders) | matching(beside, folders)

    def _pattern(self, node: object, depth: int = 0) -> str:
        def of(each: object) -> str:
            return _ANY if depth > 16 else self._pattern(each, depth + 1)

        match node:
            case ast.Constant(value=str(text)) if len(text) < 256 and "\n" not in text:
                return re.sub(r"\{\w*\}|%[sd]", _ANY, re.sub(r"^(sqlite:///|file:)|\?.*", "", text))
            case ast.Name(id="__file__"):
                return glob.escape(str(self._file))
            case ast.Attribute(value=inner, attr="parent"):
                return _joined(of(inner), "..")
            case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(levels))):
                return _joined(of(inner), *[".."] * (min(levels, 16) + 1))
            case ast.Name(lineno=line) | ast.Attribute(lineno=line):
                if (name := _name(node)) in self._options or not self._values.get(name):
                    return self._options.get(name) or self._shared.get(name, _ANY)
                # The nearest assignment above, or else the nearest below.
                return of(
                    min(self._values[name], key=lambda v: (v.lineno >= line, abs(line - v.lineno)))
                )
            case ast.BinOp(left, ast.Div(), right):
                return _joined(of(left), of(right))
            case ast.BinOp(left, ast.Add(), right):
                return (of(left) + of(right)).replace("**", _ANY)
            case ast.FormattedValue(value=inner) | ast.BinOp(inner, ast.Mod()):
                return of(inner)
            case ast.JoinedStr(values=parts):
                return "".join(map(of, parts)).replace("**", _ANY)
            case ast.Call(func=function, args=given):
                owner = getattr(function, "value", None)
                name = "getenv" if _name(owner) == "environ" else _name(function)
                if name in _JOINS | _SAME | {"getenv", "dirname", "with_name", "rglob"}:
                    known = [first] if (first := of(owner)) != _ANY else []
                    return _called(name, [*known, *map(of, given)])
        return _ANY


def _called(function: str, parts: list[str]) -> str:
    """The pattern that a function of paths makes of its owner's and its arguments' patterns."""
    match function, parts:
        case "getenv", [name, *default]:
            return os.environ.get(name) or "".join(default[:1]) or _ANY
        case "dirname" | "with_name", [first, *rest]:
            return _joined(first, "..", *rest)
        case "rglob", [folder, name]:
            return _joined(folder, "**", name)
        case _, [first, *_]:
            return first if function in _SAME else _joined(*parts)
    return _ANY


def _joined(*parts: str) -> str:
    return re.sub(r"^\./\*", _ANY, os.path.join(".", *parts))  # noqa: PTH118


def _takes_a_folder(node: object) -> bool:
    function = node.func if isinstance(node, ast.Call) else None
    return bool(_LOADS.search(_name(function))) or _name(getattr(function, "value", None)) == "path"


def _assigned(node: object) -> str:
    """The name of the variable or attribute that a statement sets, if it sets one."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return _name(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return ""


def _name(node: object) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
