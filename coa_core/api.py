"""The public Python interface: docs/python-api.md. Every other module is internal."""

from coa_core.commands.assistant import Answer, Assistant, open_assistant
from coa_core.errors import Outage, UserError
from coa_core.programs.team import Team
from coa_core.types import Solution

__all__ = ["Answer", "Assistant", "Outage", "Solution", "Team", "UserError", "open_assistant"]
