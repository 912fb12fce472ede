"""The two failures that are not bugs."""


class UserError(Exception):
    """A mistake in params or input. The message names the file, row or key, and the fix."""


class Outage(Exception):
    """A tool, judge or endpoint failed through no fault of the model. Never scored as wrong."""
