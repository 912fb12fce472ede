"""Losses, advantages and rewards as pure functions."""
