"""CoMAS: the discussion, its reviews and rewards, the training loop, and the audit."""
