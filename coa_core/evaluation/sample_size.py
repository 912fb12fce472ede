"""When there are too few tasks for a figure to be shown."""

FEWEST_TASKS = 30  # On fewer, a score's 95% interval is wider than ±18 points.


def is_enough(tasks: int) -> bool:
    return tasks >= FEWEST_TASKS


def too_few(tasks: int, what: str = "tasks") -> str:
    counted = f"1 {what.removesuffix('s')} is" if tasks == 1 else f"{tasks:,} {what} are"
    return (
        f"{counted} too few to mean anything. {FEWEST_TASKS} would give a score to "
        "within 18 points, and 400 to within 5."
    )
