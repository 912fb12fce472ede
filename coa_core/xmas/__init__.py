"""X-MAS: the pool, the grid, the teams, role assignment, and the verdicts."""
