"""A source that names many files, by a folder or a pattern."""

import logging
from collections.abc import Collection
from pathlib import Path

from coa_core.data.files.sources import FileSource, Source
from coa_core.system.errors import UserError

_log = logging.getLogger(__name__)
RECORDS = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv", ".xlsx")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def split_pattern(path: Path) -> tuple[Path, str] | None:
    """The folder and the pattern in it, if the path is a pattern."""
    at = next((n for n, part in enumerate(path.parts) if set("*?[") & set(part)), None)
    if at is None or path.exists():
        return None
    return Path(*path.parts[:at]), "/".join(path.parts[at:])


def parts_of(source: Source, suffixes: Collection[str] = RECORDS) -> dict[str, Source]:
    """Each file by its name in the folder, or under "" a source that is no folder."""
    if not isinstance(source, FileSource):
        return {"": source}
    folder, pattern = split_pattern(source.path) or (source.path, source.pattern)
    if folder == source.path and not folder.is_dir():
        return {"": source}
    parts: dict[str, Source] = {}
    others = []
    for path in sorted(folder.glob(pattern or "**/*")):
        name = path.relative_to(folder)
        if path.is_dir() or any(part.startswith((".", "~$")) for part in name.parts):
            continue
        if pattern or suffix_of(path) in suffixes:
            parts[name.as_posix()] = source.model_copy(update={"path": path})
        else:
            others.append(path)
    if others:
        _log.warning("Files of other types left out: %d. The first is %s.", len(others), others[0])
    if not parts and source.use != "corpus":
        raise UserError(
            f"{folder} holds no file{f' like {pattern}' if pattern else ' of records'}."
        )
    return parts
