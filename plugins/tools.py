"""Your own tools. Name one in params.yaml:

tools:
  custom:
    days_between: {path: plugins.tools:days_between}
"""

from datetime import date


def days_between(text: str) -> str:
    """Counts the days from one date to another. Give both, as in 2024-02-01 2024-03-01."""
    first, second = map(date.fromisoformat, text.split())  # the model is shown a ValueError
    return str((second - first).days)
