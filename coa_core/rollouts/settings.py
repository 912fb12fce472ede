"""`agent` in params.yaml."""

from pydantic import PositiveInt

from coa_core.system.settings import Settings


class AgentSettings(Settings):
    max_tool_calls: PositiveInt = 8
    """The student may call tools this many times in one episode."""
    max_tokens: PositiveInt = 1024
    """The student may write this many tokens in one episode. Tool output does not count."""
