# @package _global_
# The TiC track.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}tic
      seed: ${scale.seeds}
