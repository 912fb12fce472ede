"""Rows and a loss in, one update out. Needs only torch, transformers, peft and accelerate."""
