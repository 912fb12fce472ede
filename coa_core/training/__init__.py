"""The learner, and the SFT, RL and CoMAS loops over it."""
