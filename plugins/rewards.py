"""Your own rewards. Name one in params.yaml:

rl:
  reward: plugins.rewards:frugal
"""

from coa_core.api import Solution


def frugal(solution: Solution) -> float:
    """A right answer is worth 1, less a twentieth for each tool call."""
    return solution.correct * (1 - 0.05 * solution.tool_calls)
