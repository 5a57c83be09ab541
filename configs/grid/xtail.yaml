# @package _global_
# The X-TAIL track.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}xtail
      seed: ${scale.seeds}
