# @package _global_
# The MTIL track.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil
      seed: ${scale.seeds}
