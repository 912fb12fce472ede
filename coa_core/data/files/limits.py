"""Size limits. A corpus is streamed, so only its rows are limited."""

MB = 1_000_000
TASK_FILE_BYTES = 2000 * MB  # after unpacking
ROW_CHARS = 64 * MB
WORKBOOK_BYTES = 500 * MB  # after unpacking


def is_bomb(unpacked: int, packed: int) -> bool:
    """Detects a decompression bomb: text shrinks 3 to 30 times, and only filler 200 times."""
    return unpacked > 16 * MB and unpacked > 200 * packed
