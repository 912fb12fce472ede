"""Tracks runs in MLflow: stages write events to disk, and another process delivers them."""
