"""A trained agent or a saved team as an assistant, and its HTTP endpoint."""
