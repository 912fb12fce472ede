"""The tagged format, the agent's loop, and episodes: the only code that writes a loss mask."""
