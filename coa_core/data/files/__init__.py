"""Readers for the task files and corpora that users already have."""
