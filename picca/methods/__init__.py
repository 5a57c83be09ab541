"""One file per method. `base` says what a method is."""
