"""The three kinds of task, and the five tracks that string them together."""
