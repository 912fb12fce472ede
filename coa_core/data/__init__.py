"""Tasks and passages: the built-in world, users' files, splits and stored tables."""
