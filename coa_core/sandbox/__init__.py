"""Confined runs of Python that a model wrote."""
