# @package _global_
# The ConStruct-VL track.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}construct_vl
      seed: ${scale.seeds}
