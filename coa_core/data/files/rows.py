"""The rows of any source. A file's content decides its format, since names often mislead."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from coa_core.data.files import limits
from coa_core.data.files.decoding import open_bytes, read_text, split_lines, too_long
from coa_core.data.files.json_records import json_records
from coa_core.data.files.record import NAMES, Record, plain_name
from coa_core.data.files.sources import FileSource, HubSource, Source
from coa_core.data.files.tables import delimited_rows, table_records
from coa_core.system.errors import UserError

_Record = tuple[str, dict[str, Any]]
_FIELDS_BY_USE = {
    "corpus": ("id", "title", "text"),
    "trajectories": (),  # Their reader gives the names.
}
_UNREADABLE = {
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull`",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx or CSV",
    b"%PDF": "a PDF. Save its content as text",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"BZh91AY": "packed with bzip2. Unpack it, or use gzip",
    b"<!DOCTYPE": "a web page. Download the raw file",
}


def read_rows(source: Source, known: Collection[str] = ()) -> Iterator[Record]:
    """Yields the rows. `known` replaces the column names by which a header is recognised."""
    if isinstance(source, HubSource):
        return (Record(*record, source.columns) for record in _hub_records(source))
    return _file_rows(source, known or known_names(source))


def known_names(source: Source) -> set[str]:
    """Returns the column names by which a header or a record of this source is recognised."""
    fields = _FIELDS_BY_USE.get(
        source.use, ("id", "question", "answer", "paragraphs", "qas", "qa_pairs")
    )
    names = {name for field in fields for name in NAMES.get(field, (field,))}
    for name in filter(None, source.columns.values()):
        names |= {plain_name(name), plain_name(name.split(".")[0])}
    return names


def _file_rows(source: FileSource, known: Collection[str]) -> Iterator[Record]:
    path = source.path
    max_bytes = None if source.use in _FIELDS_BY_USE else limits.TASK_FILE_BYTES
    with open_bytes(path, max_bytes) as stream:
        head = stream.read(32)
    for mark, cause in _UNREADABLE.items():
        if head.startswith(mark):
            raise UserError(f"{path} is {cause}.")
    if head.startswith(b"PAR1"):
        with _seekable(path, max_bytes) as file:
            for record in _parquet_records(path, file, max_bytes):
                yield Record(*record, source.columns)
    elif head.startswith(b"PK\x03\x04"):
        from coa_core.data.files.workbooks import workbook_rows

        with _seekable(path, limits.WORKBOOK_BYTES) as file:
            cells = workbook_rows(path, file, source.sheet, known)
            for record in table_records(cells, known, delimited=False):
                yield Record(*record, source.columns, flat=True)
    else:
        yield from _text_rows(source, read_text(path, source.encoding, max_bytes), known)


def _text_rows(
    source: FileSource, blocks: Iterator[str], known: Collection[str]
) -> Iterator[Record]:
    first = next(blocks, "")
    blocks = chain([first], blocks)
    named_json = {".json", ".jsonl", ".ndjson"} & {s.lower() for s in source.path.suffixes[-2:]}
    if named_json or re.match(r'\s*(\[\s*)?\{\s*"', first):
        for record in json_records(source.path, blocks, known):
            yield from (Record(*each, source.columns) for each in _questions(source, *record))
    else:
        cells = delimited_rows(source.path, split_lines(source.path, blocks), known)
        for record in table_records(cells, known, delimited=True):
            yield Record(*record, source.columns, flat=True)


def _questions(source: Source, where: str, values: dict[str, Any]) -> Iterator[_Record]:
    """SQuAD, MRQA and DROP list a passage's questions. Each becomes a row, with its paragraph."""
    for key, unit in (("paragraphs", "paragraph"), ("qas", "question"), ("qa_pairs", "question")):
        inner = (
            values.get(key)
            if source.use not in _FIELDS_BY_USE and "question" not in values
            else None
        )
        if isinstance(inner, list) and inner and all(isinstance(item, dict) for item in inner):
            if key == "paragraphs" and "qas" not in inner[0]:
                break
            shared = {name: value for name, value in values.items() if name != key}
            for number, item in enumerate(inner, 1):
                yield from _questions(source, f"{where}, {unit} {number}", shared | item)
            return
    if values.get("qas") != [] or source.use in _FIELDS_BY_USE:
        yield where, values


@contextmanager
def _seekable(path: Path, max_bytes: int | None) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            yield file
            return
    with tempfile.TemporaryFile() as copy:
        with open_bytes(path, max_bytes) as stream:
            shutil.copyfileobj(stream, copy)
        yield copy


def _parquet_records(path: Path, file: IO[bytes], max_bytes: int | None) -> Iterator[_Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
        sizes = [group.total_byte_size for group in groups]
        _check_unpacked(path, sum(sizes), max_bytes)
        if any(
            group.total_byte_size > limits.ROW_CHARS * (group.num_rows or 1) for group in groups
        ):
            raise too_long(str(path))
        # Stated sizes count a repeated value once, so any row may be as large as its group.
        batch_size = min(256, 1 + limits.TASK_FILE_BYTES // max([1, *sizes]) // 2)
        number = decoded = 0
        for batch in table.iter_batches(batch_size, use_threads=False):
            decoded += batch.nbytes
            _check_unpacked(path, decoded, max_bytes)
            for values in batch.to_pylist(maps_as_pydicts="lossy"):
                number += 1
                yield f"{path}, row {number}", values
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(f"{path} is a damaged Parquet file ({error}). Copy it again.") from None


def _check_unpacked(path: Path, size: int, max_bytes: int | None) -> None:
    if max_bytes and size > max_bytes:
        raise UserError(
            f"{path} unpacks to over the limit of {max_bytes // limits.MB:,} MB. Split it."
        )


def _hub_records(source: HubSource) -> Iterator[_Record]:
    import datasets

    split = source.split or ("test" if source.use == "test" else "train")
    folder = Path(source.dataset)
    try:
        if (folder / "dataset_dict.json").is_file():
            rows = datasets.load_from_disk(source.dataset)[split]
        elif (folder / "state.json").is_file():
            rows = datasets.load_from_disk(source.dataset)
        else:
            rows = datasets.load_dataset(
                source.dataset,
                source.subset,
                split=split,
                revision=source.revision,
                streaming=source.use == "corpus",
            )
        for number, values in enumerate(rows, 1):
            yield f"{source}, split {split!r}, row {number}", values
    except Exception as error:  # the library and its backends share no base class
        raise UserError(
            f"{source}, split {split!r}, cannot be loaded ({type(error).__name__}: {error}). "
            "Check `dataset`, `subset`, `split` and `revision`; a gated set needs HF_TOKEN."
        ) from None
