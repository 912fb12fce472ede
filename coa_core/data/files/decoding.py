"""Reads a file as text, and handles gzip, encodings and size limits."""

import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from coa_core.data.files import limits
from coa_core.system.decoding import encoding_of
from coa_core.system.errors import UserError

_log = logging.getLogger(__name__)
BLOCK_CHARS = 1 << 16
_SAMPLE_BYTES = 4 * limits.MB
_MOJIBAKE = re.compile("[ÂÃ][\xa0-\xbf]|â€")  # UTF-8 that was read as Windows-1252
_UNDECODED = re.compile("[\udc80-\udcff\x00]")


@contextmanager
def open_bytes(path: Path, max_bytes: int | None) -> Iterator[io.BufferedReader]:
    """Opens the file's content, and decompresses it if it is gzipped."""
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a file. Only a corpus can be a folder.")
        with path.open("rb") as packed:
            yield io.BufferedReader(_LimitedReader(path, packed, max_bytes), 1 << 16)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path} is a damaged or incomplete gzip file. Copy it again.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: Path, encoding: str | None, max_bytes: int | None) -> Iterator[str]:
    """Yields the text in blocks of any length. Every line ends in a bare newline."""
    declared, line = bool(encoding), 1
    with open_bytes(path, max_bytes) as stream:
        encoding = encoding or encoding_of(stream.read(_SAMPLE_BYTES))
    if is_guess := encoding == "cp1252" and not declared:
        _log.warning("%s is not UTF-8; reading it as cp1252. If it is not, set `encoding`.", path)
    with open_bytes(path, max_bytes) as stream:
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        try:
            while block := text.read(BLOCK_CHARS):
                if (not block.isascii() or "\0" in block) and (bad := _UNDECODED.search(block)):
                    line += block.count("\n", 0, bad.start())
                    if bad[0] == "\0":
                        raise UserError(
                            f"{path}, line {line}: a NUL byte, so this is not text. Remove it, or "
                            "save the file as UTF-8 text, Parquet or xlsx."
                        )
                    raise UnicodeError
                if is_guess and _MOJIBAKE.search(block):
                    raise UserError(
                        f"{path} mixes UTF-8 with other bytes, so its accents cannot be read. "
                        "Save it as UTF-8 again."
                    )
                line += block.count("\n")
                # Files that were joined end to end keep their byte-order marks.
                yield block.replace("\ufeff", "")
        except UnicodeError:
            raise UserError(
                f"{path}, line {line}: this is not {encoding} text. "
                "Save the file as UTF-8, or set `encoding`."
            ) from None


def split_lines(path: Path, blocks: Iterable[str]) -> Iterator[str]:
    pending: list[str] = []
    line, size = 1, 0
    for block in blocks:
        *ended, rest = block.split("\n")
        for part in ended:
            yield "".join((*pending, part, "\n"))
            pending, line, size = [], line + 1, 0
        pending.append(rest)
        if (size := size + len(rest)) > limits.ROW_CHARS:
            raise too_long(f"{path}, line {line}")
    if size:
        yield "".join(pending)


def too_long(where: str) -> UserError:
    return UserError(
        f"{where}: this row is over the limit of {limits.ROW_CHARS // limits.MB} MB. "
        "Write one task or document a row."
    )


class _LimitedReader(io.RawIOBase):
    def __init__(self, path: Path, packed: BinaryIO, max_bytes: int | None) -> None:
        self._path, self._packed, self._max_bytes = path, packed, max_bytes
        zipped = packed.read(2) == b"\x1f\x8b"
        packed.seek(0)
        self._stream = gzip.GzipFile(fileobj=packed) if zipped else packed
        self._count = 0
        self._check(path.stat().st_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self._count += len(data)
        self._check(self._count)
        if limits.is_bomb(self._count, self._packed.tell()):
            raise UserError(
                f"{self._path} unpacks to over 200 times its size. If it is sound, gunzip it first."
            )
        return len(data)

    def _check(self, size: int) -> None:
        if self._max_bytes and size > self._max_bytes:
            raise UserError(
                f"{self._path} is over the limit of {self._max_bytes // limits.MB:,} MB. Split it."
            )
