# @package _global_
defaults:
  - override /adapter: full

label: all_weights
adapter:
  image_blocks: null
  text_blocks: null
