# @package _global_
defaults:
  - override /backbone: lite
  - override /track: mtil
  - override /trainer: demo

adapter:
  image_blocks: 2
  text_blocks: 2

track:
  tasks: [demo_fashion, demo_digits, demo_emoji]
  held_out: [demo_things]
