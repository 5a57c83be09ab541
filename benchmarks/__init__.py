"""Measurements of speed, memory and methods. Run each through its make target."""
