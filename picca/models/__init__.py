"""open_clip backbones, adapters, and the encoder that wraps both."""
