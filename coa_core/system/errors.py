"""The failures that are not bugs."""


class UserError(Exception):
    """A mistake in params or input. The message names the file, row or key, and the fix."""


class BadQuestion(UserError):
    """The asker made a mistake. This is the only error that a server may show its caller."""


class Outage(Exception):
    """A tool, judge or endpoint failed through no fault of the model. Never scored as wrong."""

    transient = False  # whether the same request may succeed later
