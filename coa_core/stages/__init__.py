"""The nodes of the graph. Heavy imports wait inside `run`, so that params are checked at once."""
