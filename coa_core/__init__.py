"""Chain-of-Agents, CoMAS and X-MAS as one pipeline."""

__version__ = "0.4.0"
