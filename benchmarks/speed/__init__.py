"""picca beside ordinary open_clip and peft code: `make bench`."""
