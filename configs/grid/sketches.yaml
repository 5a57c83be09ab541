# @package _global_
# Table 6: sketch type and seed.
defaults:
  - override /scale: full

hydra:
  sweeper:
    params:
      experiment: ${scale.prefix}mtil,${scale.prefix}vlcl
      tuned: none
      method.sketch: gaussian,srht
      method.sketch_seed: ${scale.sketch_seeds}
      seed: 0
