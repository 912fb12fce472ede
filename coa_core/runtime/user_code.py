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
# What the pipeline, DVC, MLflow and git write into a workspace.
_OUTPUTS = re.compile(r"artifacts|metrics|reports|mlruns|mlflow\.db.*|dvc\.lock|params\.yaml")
_JOINS = {"Path", "PurePath", "join", "joinpath", "glob", "iglob", "listdir", "scandir", "walk"}
_SAME = {"resolve", "absolute", "abspath", "realpath", "normpath", "expanduser", "str", "fspath"}
_WRITES = re.compile(r"write_(text|bytes)|touch|unlink|\w*FileHandler|basicConfig|to_\w+|write_\w+")
_ANY = "*"  # in the place of a part that is known only when the code runs


def modules_of(name: str, roots: list[Path]) -> dict[str, Path]:
    """By name: the module and all that it imports, but for libraries that are installed."""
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
    given = {key: value for key, value in options.items() if isinstance(value, str)}
    sources = []
    for module in modules:
        with suppress(SyntaxError, ValueError):
            sources.append(_Source(module, given))
    read = {file for source in sources for file in source.read()}
    read.update(file for text in _texts(options) for file in matching(glob.escape(text)))
    return read - {file for source in sources for file in source.written()}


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
    is_ours = bool(_OUTPUTS.fullmatch(file.parts[0])) or file.is_relative_to(sys.prefix)
    return not (is_hidden or is_ours) and file.is_file() and os.access(file, os.R_OK)


class _Source:
    """Reads a module's expressions as glob patterns."""

    def __init__(self, file: Path, options: Mapping[str, str]) -> None:
        self._file, self._tree = file, ast.parse(file.read_bytes())
        self._values: dict[str, ast.expr] = {}  # by the name of a variable or an attribute
        for node in ast.walk(self._tree):
            match node:
                case (
                    ast.Assign(targets=[target], value=value)
                    | ast.AnnAssign(target=target, value=ast.expr() as value)
                ) if _name(target) != _name(value):
                    self._values.setdefault(_name(target), value)
                case ast.arguments(args=names, defaults=defaults):
                    pairs = zip(reversed(names), reversed(defaults), strict=False)
                    self._values = {name.arg: value for name, value in pairs} | self._values
        self._values.pop("", None)
        self._values |= {name: ast.Constant(value) for name, value in options.items()}
        loads = (n for n in ast.walk(self._tree) if isinstance(getattr(n, "ctx", None), ast.Load))
        self._used = set(map(_name, loads))

    def read(self) -> Iterator[Path]:
        waiting: list[tuple[ast.AST, bool]] = [(self._tree, True)]
        while waiting:
            node, whole = waiting.pop()
            if (pattern := self._pattern(node)).strip("*/"):
                # A bare word such as "data" is seldom meant as a folder.
                is_path = "/" in pattern and pattern.rstrip("/.") != glob.escape(
                    str(self._file.parent)
                )
                files = self._matching(pattern, folders=whole and is_path)
                yield from (f for f in files if f.suffix != ".py" or f.parent != self._folder)
                if not isinstance(node, ast.Constant) and "/" in pattern:
                    continue
            # A folder in a variable counts only as far as the variable's uses reach into it.
            target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", 0)
            whole = not (_name(target) and _name(target) in self._used)
            waiting += ((child, whole) for child in ast.iter_child_nodes(node))

    def written(self) -> Iterator[Path]:
        for call in (node for node in ast.walk(self._tree) if isinstance(node, ast.Call)):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            modes = (each for each in given if re.fullmatch("[wax][bt+]*", self._pattern(each)))
            name = _name(call.func)
            if _WRITES.fullmatch(name) or (name == "open" and any(modes)):
                for each in [getattr(call.func, "value", None), *given]:
                    if (pattern := self._pattern(each)).strip("*/"):
                        yield from self._matching(pattern, folders=False)

    @property
    def _folder(self) -> Path:
        folder = self._file.parent
        return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder

    def _matching(self, pattern: str, folders: bool) -> set[Path]:
        """A path that starts with an unknown part may start here or beside the module."""
        pattern = pattern.removeprefix(f"{_ANY}/")
        beside = os.path.join(glob.escape(str(self._file.parent)), pattern)  # noqa: PTH118
        return matching(pattern, folders) | matching(beside, folders)

    def _pattern(self, node: object, depth: int = 0) -> str:
        def of(each: object) -> str:
            return _ANY if depth > 16 else self._pattern(each, depth + 1)

        def joined(*parts: str) -> str:
            return os.path.join(".", *parts).replace(f"./{_ANY}", _ANY, 1)  # noqa: PTH118

        match node:
            case ast.Constant(value=str(text)) if len(text) < 256 and "\n" not in text:
                return re.sub(r"^(sqlite:///|file:)|\?.*", "", text)
            case ast.Name(id="__file__"):
                return glob.escape(str(self._file))
            case ast.Attribute(value=inner, attr="parent"):
                return joined(of(inner), "..")
            case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(levels))):
                return joined(of(inner), *[".."] * (min(levels, 16) + 1))
            case ast.Name() | ast.Attribute() if _name(node) in self._values:
                return of(self._values[_name(node)])
            case ast.BinOp(left, ast.Div(), right):
                return joined(of(left), of(right))
            case ast.BinOp(left, ast.Add(), right):
                return (of(left) + of(right)).replace("**", _ANY)
            case ast.FormattedValue(value=inner):
                return of(inner)
            case ast.JoinedStr(values=parts):
                return "".join(map(of, parts)).replace("**", _ANY)
            case ast.Call(func=function, args=given):
                owner = of(getattr(function, "value", None))
                parts_ = [owner] * (owner != _ANY) + [of(each) for each in given]
                match _name(function):
                    case name if name in _JOINS | _SAME and parts_:
                        return parts_[0] if name in _SAME else joined(*parts_)
                    case "dirname" | "with_name" if parts_:
                        return joined(parts_[0], "..", *parts_[1:])
                    case "rglob" if parts_[1:]:
                        return joined(parts_[0], "**", parts_[1])
        return _ANY


def _name(node: object) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
