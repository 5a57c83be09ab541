# @package _global_
# The VLCL track.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}vlcl
      seed: ${scale.seeds}
