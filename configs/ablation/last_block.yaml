# @package _global_
defaults:
  - override /adapter: last_block

label: last_block
adapter:
  image_blocks: null
  text_blocks: null
