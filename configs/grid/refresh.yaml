# @package _global_
# Figure 8: the five refresh strategies.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil
      tuned: none
      ablation: glob(refresh_*,exclude=refresh_gradient)
      seed: ${scale.seeds}
