"""Accuracy, intervals, the X-MAS grid and the report."""
