"""Graders take a task and a response, and find it right, wrong or ungraded."""
