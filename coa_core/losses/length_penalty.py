"""The penalty on episodes that come close to the token limit."""


def overlong_penalty(length: int, limit: int) -> float:
    """DAPO: 0 up to seven eighths of the limit, then falling to −½ at the limit.

    DAPO's −1 stands beside rewards of ±1. Ours are 0 and 1, so half of it keeps that proportion,
    and a long right episode still ranks above a short wrong one.
    """
    soft = limit * 7 / 8
    return max(-1.0, min(0.0, -(length - soft) / (limit - soft))) / 2
