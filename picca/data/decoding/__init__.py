"""From an image file to the picture that a viewer shows. Nothing here imports torch."""
