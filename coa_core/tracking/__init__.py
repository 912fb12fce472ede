"""MLflow, at arm's length: stages write events to disk, and another process delivers them."""
