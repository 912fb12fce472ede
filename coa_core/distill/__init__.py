"""Chain-of-Agents distillation: the teacher, the filters, and imported logs."""
