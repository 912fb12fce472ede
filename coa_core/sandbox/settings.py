"""Limits on one run of a program."""

from pydantic import Field

from coa_core.system.settings import Settings


class SandboxSettings(Settings):
    timeout_s: float = Field(default=6.0, gt=0)
    """Of one program. Waiting for a free core is not counted."""
    memory_mb: int = Field(default=1024, ge=64)
    """The address space of each process."""
    max_processes: int = Field(default=16, ge=1)
    """Threads count too."""
    max_output_bytes: int = Field(default=4 * 2**20, ge=1)
    """Standard output and error together."""
    require_isolation: bool = False
    """Refuses to run code without bubblewrap."""
