"""What a run leaves behind and shows: its folder, results, tables and W&B."""
