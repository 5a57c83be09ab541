"""The two commands, `picca-train` and `picca`. Hydra stops here."""
