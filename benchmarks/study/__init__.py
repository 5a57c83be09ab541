"""The comparison of methods on the mini experiments: `make study`."""
