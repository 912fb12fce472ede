"""Tasks that are made from a database or from documents, with answers known by construction."""
