"""`agent` in params.yaml. A stage reads only the part of it that its result depends on."""

from pydantic import PositiveInt

from coa_core.rollouts.formats import FormatName
from coa_core.system.settings import Settings


class Instructions(Settings, extra="ignore"):
    system: str = ""
    """Your own instructions. The teacher, the student and the baselines all get them, and an
    export keeps them."""


class AgentPrompt(Instructions):
    format: FormatName = "tags"
    """Calls and results are spelt in the paper's `tags`, or by the model's own chat template
    (`native`), which other programs can serve."""


class AgentSettings(AgentPrompt, extra="forbid"):
    max_tool_calls: PositiveInt = 8
    """The student may call tools this many times in one episode."""
    max_tokens: PositiveInt = 1024
    """The student may write this many tokens in one episode. Tool output does not count."""
