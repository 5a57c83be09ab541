# @package _global_
defaults:
  - override /adapter: full
  - override /track: mtil
  - override /trainer: zscl

track:
  shots: 5

trainer:
  steps_per_task: 500
