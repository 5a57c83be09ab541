"""The loop, the distributed step, and checkpoints."""
