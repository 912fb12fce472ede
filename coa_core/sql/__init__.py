"""Read-only access to the user's databases, for the `sql` tool and for its grader."""
