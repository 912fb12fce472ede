"""Times of day and ratios. The parser would read every colon as a division."""

import re

MERIDIEM = r"@[ap]m"  # as `notation` writes a.m. and p.m.
_CLOCK = re.compile(r"(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)?(?:@([ap])m)?")
_RATIO = re.compile(r"ratio|odds|proportion|scale|verhältnis|rapport|razón|比|비율", re.I)


def same_time(gold: str, offered: str, question: str) -> bool | None:
    """None if these are not times. An a.m. or p.m. that only one of them has is not held to it."""
    clocks = [_CLOCK.fullmatch(text.replace(" ", "")) for text in (gold, offered)]
    timed = [clock for clock in clocks if clock and (clock[2] or clock[4])]
    if not timed or (_RATIO.search(question) and not any(clock[4] for clock in timed)):
        return None
    first, second = clocks
    if not (first and second):
        return False
    return bool(_times(first) & _times(second)) and (
        not (first[4] and second[4]) or first[4] == second[4]
    )


def _times(clock: re.Match[str]) -> set[tuple[int, int, int]]:
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    hours = {hour, hour % 12 + 12 * (clock[4] == "p")} if clock[4] else {hour}
    return {(each, minute, second) for each in hours}


def without_ratio(latex: str) -> str:
    """a:b:c as the tuple (1, b/a, c/a). A ratio of two terms is left to be a fraction."""
    first, *others = re.sub(MERIDIEM, "", latex).split(":")
    if len(others) < 2:
        return ":".join((first, *others))
    return "(1, " + ", ".join(rf"\frac{{{term}}}{{{first}}}" for term in others) + ")"
