"""Decides what is stale. A fingerprint is all that defines a result: its settings, our code, and
the content of the user's code, files and weights.

The graph's first node writes each stage's fingerprint into a file on which the stage depends, so
DVC reruns a stage exactly when that or its input has changed. Resume folders and cached episodes
are kept under the same value, or parts of it.
"""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from coa_core.data.files.sources import FileSource, HubSource, split_pattern
from coa_core.models.folders import base_of, model_files
from coa_core.runtime import paths
from coa_core.runtime.user_code import files_named, files_written, matching, modules_of
from coa_core.sql.catalogue import Catalogue, DatabaseSettings
from coa_core.system.digests import Module, digest, digest_of, read_module, stamp
from coa_core.system.settings import Settings, result_settings, sections
from coa_core.tools.settings import McpServerSettings, ToolSettings

_ROOT = Path(__file__).parents[2]
_WITHOUT_EFFECT = re.compile(r"coa_core/(__init__\.py|tracking\b.*)")  # the version, and MLflow
# These start or read other files of their packages, which no import shows.
_USES_ITS_PACKAGE = ("graders/by_kind.py", "sandbox/runner.py", "report/page.py")
_CHANGES_SHOWN = 5


@dataclass(frozen=True)
class Fingerprint:
    settings: dict[str, Any]  # by dotted key
    code: dict[str, str]  # by package
    files: dict[str, str]  # by path

    @classmethod
    def of(cls, params: Settings) -> Self:
        """The fingerprint of the stage whose `Params` these are."""
        code = code_digests(type(params).__module__)
        return cls(dict(_dotted(result_settings(params))), code, UserFiles(params).digests())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, path: Path) -> None:
        if self.read(path) != self:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".partial")
            draft.write_text(json.dumps(vars(self), indent=2) + "\n")
            draft.replace(path)

    @property
    def key(self) -> str:
        return digest(vars(self)).hex()[:20]

    def changed(self, since: Self) -> list[str]:
        """The names of the settings, packages and files that differ."""
        then, now = since._entries, self._entries
        return [name for name in sorted(now | then) if then.get(name, ...) != now.get(name, ...)]

    def explain(self, since: Self) -> str:
        """Says what differs. It quotes only numbers, since a text could be a secret."""
        reasons = []
        for name in self.changed(since):
            old, new = since._entries.get(name, ""), self._entries.get(name, "")
            if all(isinstance(value, int | float | None) for value in (old, new)):
                reasons.append(f"{name} was {json.dumps(old)} and is now {json.dumps(new)}")
            else:
                reasons.append(f"{name} has changed")
        if (more := len(reasons) - _CHANGES_SHOWN) > 0:
            reasons[_CHANGES_SHOWN:] = [f"{more} more things have changed"]
        return "; ".join(reasons)

    @property
    def _entries(self) -> dict[str, Any]:
        return self.files | self.settings | self.code


@cache
def code_digests(*roots: str) -> dict[str, str]:
    """Returns, by package, a digest of the code in `roots` and of all that it imports."""
    found: dict[str, str] = {}
    places = (_ROOT.joinpath(*name.split(".")) for name in roots)
    waiting = [f for p in places for f in (p.with_suffix(".py"), *p.rglob("*.py")) if f.is_file()]
    seen = set[str]()
    while waiting:
        name = (file := waiting.pop()).relative_to(_ROOT).as_posix()
        if name in found or _WITHOUT_EFFECT.fullmatch(name):
            continue
        if file.suffix != ".py":
            found[name] = digest_of(file)
            continue
        found[name], imports = _own_module(file)
        if name.endswith(_USES_ITS_PACKAGE):
            waiting += filter(Path.is_file, file.parent.glob("[!.]*[!~]"))
        for parts in (each.split(".") for each in imports if each.startswith("coa_core.")):
            for module in {"/".join(parts[:end]) for end in range(2, len(parts) + 1)} - seen:
                seen.add(module)
                files = (_ROOT / f"{module}.py", _ROOT / module / "__init__.py")
                waiting += filter(Path.is_file, files)
    packages: dict[str, list[tuple[str, str]]] = {}
    for name, own in sorted(found.items()):
        packages.setdefault("/".join(name.split("/")[:2]), []).append((name, own))
    return {package: digest(modules).hex()[:20] for package, modules in packages.items()}


@cache
def _own_module(file: Path) -> Module:
    return read_module(file, docstrings=False)


class UserFiles:
    """The data, databases, model folders, plug-ins and tools' files that some settings name."""

    def __init__(self, settings: Settings, models: bool = True) -> None:
        self._modules: dict[str, Path] = {}
        self._folders: dict[Path, list[Path]] = {}  # each with the files that count
        self._databases: dict[str, Catalogue] = {}
        self._read: set[Path] = set(filter(Path.is_file, getattr(settings, "reads", ())))
        tools = set[Path]()
        ignored = set[Path]()
        for section, key, value in sections(settings):
            match section, value:
                case DatabaseSettings() as own, _:
                    self._databases[str(Catalogue(own))] = Catalogue(own)
                case FileSource(pattern=pattern), Path():
                    self._add_data(*split_pattern(value) or (value, pattern))
                case HubSource(), str() if key == "dataset" and Path(value).is_dir():
                    self._add_data(Path(value), None)
                case McpServerSettings(command=command), str() if key == "command":
                    tools |= self._add_argument(value, [w for w in command if isinstance(w, str)])
                case _, Path():
                    self._read.add(value)
                case _, str() if key in ("path", "reward") and ":" in value:
                    options = getattr(section, "options", {})
                    tools |= self._add_module(value.partition(":")[0], Path.cwd(), options)
                case _, str() if models and model_files(value):
                    for source in filter(model_files, {value, base_of(value)}):
                        self._folders[model_files(source)[0].parent] = model_files(source)
        own_tools = getattr(settings, "tools", settings)
        if isinstance(own_tools, ToolSettings) and "tools" not in settings.idle_keys():
            has_code = own_tools.custom or own_tools.mcp or own_tools.environment
            kept = matching(str(paths.TOOL_FILES)) if has_code else set()
            tools |= kept - files_written(list(self._modules.values()))
            for pattern in own_tools.files:
                (ignored if pattern.startswith("!") else self._read).update(_listed(pattern))
        self._read = (self._read | tools) - ignored - set(self._modules.values())
        self._read |= {log for file in self._read if (log := _write_ahead_log(file))}
        self._stamps = self._stamped()

    def digests(self) -> dict[str, str]:
        """A docstring counts in the user's code, since it may be a tool's description."""
        found = {str(folder): digest_of(folder, files) for folder, files in self._folders.items()}
        found |= {name: digest(each.digests).hex() for name, each in self._databases.items()}
        for name, file in (self._modules | {str(file): file for file in self._read}).items():
            if file.is_file():
                is_code = file.suffix == ".py"
                found[name] = (
                    read_module(file, docstrings=True).digest if is_code else digest_of(file)
                )
        return dict(sorted(found.items()))

    @property
    def untouched(self) -> bool:
        """Whether no file that a tool may read at any time has been written since."""
        return self._stamped() == self._stamps

    def _stamped(self) -> list[tuple[int, ...]]:
        databases = (file for each in self._databases.values() for file in each.files)
        return [stamp(file) for file in (*self._read, *databases)]

    def _add_data(self, path: Path, pattern: str | None) -> None:
        inside = (file for file in path.glob(pattern or "**/*") if file.is_file())
        shown = [f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)]
        self._folders[path] = [path] if path.is_file() else [*self._folders.get(path, ()), *shown]

    def _add_module(self, name: str, root: Path, options: Mapping[str, Any]) -> set[Path]:
        modules, here = modules_of(name, [root, Path.cwd()]), Path.cwd()
        for module, file in modules.items():
            is_here = file.is_relative_to(here) and "site-packages" not in file.parts
            self._modules[str(file.relative_to(here)) if is_here else module] = file
        return files_named(list(modules.values()), options)

    def _add_argument(self, argument: str, command: list[str]) -> set[Path]:
        """It may name a script, perhaps in a folder that another names, a module, or data."""
        found = set[Path]()
        roots = [Path(), *map(Path, filter(os.path.isdir, command))]
        for word in {argument, *re.split(r"[\s=]+|(?<=\.py):", argument)}:
            if word.endswith(".py"):
                for script in filter(Path.is_file, ((root / word).absolute() for root in roots)):
                    found |= self._add_module(script.stem, script.parent, {})
            elif re.fullmatch(r"\w+(\.\w+)*", word) and any(Path().glob(f"{word.split('.')[0]}*")):
                found |= self._add_module(f"{word}.__main__", Path.cwd(), {})
            if not (word.endswith(".py") or "/bin/" in word):
                found |= matching(glob.escape(word))
        return found


def _listed(pattern: str) -> Iterator[Path]:
    """What the user lists counts wherever it lies, hidden or not."""
    for match in map(Path, glob.glob(pattern.removeprefix("!"), recursive=True)):  # noqa: PTH207
        inside = (file for file in match.rglob("*") if "__pycache__" not in file.parts)
        yield from filter(Path.is_file, [match, *inside])


def _write_ahead_log(file: Path) -> Path | None:
    """SQLite keeps its latest writes there."""
    log = file.with_name(f"{file.name}-wal")
    return log if log.is_file() and log.stat().st_size else None


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def stale_stages(params: Mapping[str, Settings]) -> set[str]:
    """The stages whose fingerprint or input has changed since they ran, and all after them.

    Unlike `dvc status`, this sees every edit at once, and works while a stage is running.
    """
    if not Path("dvc.lock").is_file():
        return set()
    from dvc.repo import Repo

    def is_edited(stage: str) -> bool:
        written = Fingerprint.read(paths.settings(stage))
        return stage in params and written not in (None, Fingerprint.of(params[stage]))

    with Repo() as repo:
        nodes = {node: node.name for node in repo.index.stages if node.name != "settings"}
        stale = {
            n for n, name in nodes.items() if is_edited(name) or any(d.status() for d in n.deps)
        }
        for _ in nodes:  # No path in the graph is longer.
            stale |= {node for node in nodes if stale & set(repo.index.graph.successors(node))}
        return {nodes[node] for node in stale}
