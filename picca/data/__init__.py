"""Prepared data sets, their prompts, and batches of both."""
