"""The public Python interface: docs/python-api.md. Every other module is internal."""

from coa_core.serving.assistant import Answer, Assistant, open_assistant
from coa_core.system.errors import Outage, UserError
from coa_core.types import Solution
from coa_core.xmas.team import Team

__all__ = ["Answer", "Assistant", "Outage", "Solution", "Team", "UserError", "open_assistant"]
