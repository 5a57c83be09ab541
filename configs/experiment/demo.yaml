# @package _global_
defaults:
  - override /backbone: lite
  - override /track: mtil
  - override /trainer: mini

adapter:
  image_blocks: 2
  text_blocks: 2

track:
  tasks: [demo_fashion, demo_digits, demo_emoji]
  held_out: [demo_things]

trainer:
  steps_per_task: 30
