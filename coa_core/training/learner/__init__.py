"""Updates weights from rows and a loss. Needs only torch, transformers, peft and accelerate."""
