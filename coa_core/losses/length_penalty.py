"""The penalty on episodes that come close to the token limit."""


def overlong_penalty(length: int, limit: int) -> float:
    """DAPO: 0 up to seven eighths of the limit, then falling to −1 at the limit."""
    soft = limit * 7 / 8
    return max(-1.0, min(0.0, -(length - soft) / (limit - soft)))
