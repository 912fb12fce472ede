"""Us and a peer on the same work: `python -m benchmarks NAME`."""
