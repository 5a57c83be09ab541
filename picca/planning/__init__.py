"""What the grids will need, worked out from their configs alone."""
