"""`coa doctor` finds in a minute what would otherwise fail hours into a run."""
