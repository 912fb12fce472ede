"""What each `coa` command does."""
