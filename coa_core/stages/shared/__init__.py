"""What stages have in common. Stages never import each other."""
