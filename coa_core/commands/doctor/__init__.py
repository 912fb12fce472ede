"""`coa doctor`: what would fail hours into a run, found in a minute."""
