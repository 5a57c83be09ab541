# @package _global_
defaults:
  - override /track: tic

trainer:
  warmup_steps: 200  # the paper gives no length
