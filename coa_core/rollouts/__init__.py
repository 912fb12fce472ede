"""The tagged format, and episodes: the only code that writes a loss mask."""
