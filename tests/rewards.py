import zlib


def arbitrary(solution):
    """Differs between episodes that are all wrong, so that RL has something to learn."""
    return solution.correct + zlib.crc32(solution.transcript.encode()) / 2**32
