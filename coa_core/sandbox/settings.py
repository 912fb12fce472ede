"""Limits on one run of a program."""

from pydantic import Field

from coa_core.system.settings import Settings


class SandboxSettings(Settings):
    timeout_s: float = Field(default=6.0, gt=0)
    """A program is stopped after this many seconds. Waiting for a free core is not counted."""
    memory_mb: int = Field(default=1024, ge=64)
    """Each process of a program may have this many megabytes of address space."""
    max_processes: int = Field(default=16, ge=1)
    """A program may have this many processes and threads at once."""
    max_output_bytes: int = Field(default=4 * 2**20, ge=1)
    """A program is stopped if its standard output and error together exceed this many bytes."""
    require_isolation: bool = False
    """With `true`, a missing or broken bubblewrap is an error, and Landlock is not used instead."""

    # The limits define a result, since a program that exceeds one is graded as wrong.
    execution_only = ("require_isolation",)
