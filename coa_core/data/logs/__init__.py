"""Logs of another agent, as conversations to train on and as decisions to score."""
