"""Loading, chat rendering and samplers."""
