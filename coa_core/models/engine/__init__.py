"""The in-process sampler: continuous batching over a prefix-sharing KV cache."""
